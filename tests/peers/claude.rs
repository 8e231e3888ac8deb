//! The real Claude Code builds and reviews a plan on a real crate, in the sandbox.

use serde_json::{Value, json};

use crate::cli::Cli;
use crate::model_server::{ModelServer, Reply, Turn};
use crate::provided;
use crate::support::{Repo, assert_has, wait_until};

fn write(path: &str, content: &str) -> Reply {
    Reply::Write(path.to_owned(), content.to_owned())
}

fn done() -> Reply {
    Reply::Text("Done.".to_owned())
}

const GATE: &str = "cargo test --offline";

/// Adds a function to the crate, tests it from outside, and documents it. The test is wrong at
/// first.
fn build_on_strsim(turn: &Turn) -> Reply {
    let is_about = |id| turn.prompt.contains(&format!("# Ticket {id}:"));
    match turn.step {
        _ if turn.prompt.starts_with("You are reviewing") => {
            Reply::Tool("StructuredOutput", json!({ "findings": [] }))
        }
        0 if is_about("alike") => {
            let old = "/// Calculates the Jaro similarity between two strings.";
            let new = format!(
                "/// Whether one edit is enough.\npub fn alike(a: &str, b: &str) -> bool {{\n    levenshtein(a, b) <= 1\n}}\n\n{old}"
            );
            Reply::Tool(
                "Edit",
                json!({ "file_path": "src/lib.rs", "old_string": old, "new_string": new }),
            )
        }
        0 if is_about("test") => {
            let other = if turn.prompt.contains("assertion failed") { "cut" } else { "dog" };
            write(
                "tests/alike.rs",
                &format!(
                    "#[test]\nfn near() {{\n    assert!(strsim::alike(\"cat\", \"{other}\"));\n}}\n"
                ),
            )
        }
        0 => write("ALIKE.md", "`alike` allows one edit.\n"),
        1 if is_about("alike") => Reply::Shell(GATE.to_owned()),
        2 if !turn.tool_results[1].text.contains("test result: ok") => {
            Reply::Text(format!("TICKET-BLOCKED: {:?}", turn.tool_results[1].text))
        }
        _ => done(),
    }
}

fn builds_three_tickets_on_a_real_crate(with_daemons: bool) {
    let model = ModelServer::start(build_on_strsim);
    let machine = Cli::Claude.with_key(&model, "");
    machine.add_rust();
    machine.add_sandbox();
    let repo = Repo::create(&machine, "shop");
    assert!(
        machine
            .command("/bin/cp")
            .arg("-R")
            .arg(provided("AGB_TEST_CRATE").join("."))
            .arg(&repo.path)
            .status()
            .unwrap()
            .success()
    );
    repo.commit(".gitignore", "target\nCargo.lock\n");
    let entry = |id: &str, scope: &str, needs: &[&str]| json!({ "id": id, "title": id, "body": "See the title.", "scope": [scope], "needs": needs });
    machine.plan(
        GATE,
        [
            entry("alike", "src/", &[]),
            entry("test", "tests/", &["alike"]),
            entry("manual", "*.md", &["alike"]),
        ],
    );

    let _daemons = with_daemons.then(|| (machine.start_coordinator(), machine.start_agent()));
    let watch = machine.start("leases --watch --json");
    assert_eq!(machine.run("run plan.json").json(0)["requests"], json!({ "claude": 6 }));
    assert_eq!((repo.landed().len(), repo.git("rev-list --count main").as_str()), (3, "5"));
    assert_has(repo.read("tests/alike.rs"), "cut");
    repo.assert_clean();
    assert_eq!(machine.why("alike")["outputTokens"], 200);

    wait_until("a build and a check of each ticket", || watch.json_lines().len() == 12);
    for id in ["alike", "test", "manual"] {
        let events = watch.json_lines().into_iter().filter(|event| event["ticket"] == id);
        assert_eq!(
            events.map(|event| event["event"].clone()).collect::<Value>(),
            json!(["granted", "released"].repeat(2))
        );
    }
}

#[test]
fn claude_builds_a_plan_embedded() {
    builds_three_tickets_on_a_real_crate(false);
}

#[test]
fn claude_builds_a_plan_under_daemons() {
    builds_three_tickets_on_a_real_crate(true);
}
