//! The real Claude Code, on a scripted model.

use std::fs;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::model_server::{ModelServer, Reply, Turn};
use crate::provided;
use crate::support::{Machine, Repo, assert_has, find_tool, ticket, wait_until};

fn machine_with_claude(model: &ModelServer) -> Machine {
    let mut machine = Machine::new();
    machine.install("claude", &provided("AGB_TEST_CLAUDE"));
    machine.install("bash", &find_tool("bash"));
    machine.write(
        "agb/agb.toml",
        "agent.name = 'mini'\nguards.min_disk_gb = 0\nguards.job_memory_gb = 0.1\nguards.work_on_battery = true",
    );
    machine.env.extend([
        ("ANTHROPIC_BASE_URL", model.url().into()),
        ("ANTHROPIC_API_KEY", "dummy".into()),
        ("CLAUDE_CODE_MAX_RETRIES", "1".into()),
        ("CLAUDE_CODE_TMPDIR", machine.dir.join("tmp").into()),
    ]);
    machine
}

fn write(path: &str, content: &str) -> Reply {
    Reply::Tool("Write", json!({ "file_path": path, "content": content }))
}

fn done() -> Reply {
    Reply::Text("Done.".to_owned())
}

const GATE: &str = "cargo test --offline";

/// Adds a function to the crate, tests it from outside, and documents it. The test is wrong at first.
fn build_on_strsim(turn: &Turn) -> Reply {
    let is_about = |id| turn.prompt.contains(&format!("# Ticket {id}:"));
    match turn.step {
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
        1 if is_about("alike") => Reply::Tool("Bash", json!({ "command": GATE })),
        2 if !turn.tool_results[1].text.contains("test result: ok") => {
            Reply::Text(format!("TICKET-BLOCKED: {:?}", turn.tool_results[1].text))
        }
        _ => done(),
    }
}

fn builds_three_tickets_on_a_real_crate(with_daemons: bool) {
    let model = ModelServer::start(build_on_strsim);
    let machine = machine_with_claude(&model);
    for tool in ["cargo", "rustc", "rustdoc"] {
        machine.install(tool, &provided("AGB_TEST_CARGO_BIN").join(tool));
    }
    ["cc", "ld"].iter().for_each(|tool| machine.install(tool, &find_tool(tool)));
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
    assert_eq!(machine.run("run plan.json").json(0)["requests"], json!({ "claude": 4 }));
    assert_eq!((repo.landed().len(), repo.git("rev-list --count main").as_str()), (3, "5"));
    assert_has(repo.read("tests/alike.rs"), "cut");
    repo.assert_clean();
    assert_eq!(machine.why("alike")["outputTokens"], 150);

    wait_until("a build and a check of each ticket", || watch.json_lines().len() == 12);
    for id in ["alike", "test", "manual"] {
        let events = watch.json_lines().into_iter().filter(|it| it["ticket"] == id);
        assert_eq!(
            events.map(|it| it["event"].clone()).collect::<Value>(),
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

#[test]
fn claude_may_read_and_search_but_not_write_in_the_owners_checkout() {
    let (checkout, refusals) =
        (Arc::new(Mutex::new(String::new())), Arc::new(Mutex::new(Vec::new())));
    let model = ModelServer::start({
        let (checkout, refusals) = (checkout.clone(), refusals.clone());
        move |turn| {
            let checkout = checkout.lock().unwrap();
            let bash = |command: String| Reply::Tool("Bash", json!({ "command": command }));
            match turn.step {
                0 => write(&format!("{checkout}/stray.txt"), "x"),
                1 => bash(format!("echo x > '{checkout}/stray.txt'")),
                2 => bash(format!("rm '{checkout}/README.md'")),
                3 => Reply::Tool("Read", json!({ "file_path": "README.md" })),
                4 => Reply::Tool("Grep", json!({ "pattern": "shop" })),
                5 => bash("git log && git diff && cat README.md".to_owned()),
                6 => write("tax.txt", "tax"),
                _ => {
                    *refusals.lock().unwrap() =
                        turn.tool_results.iter().map(|it| (it.is_error, it.text.clone())).collect();
                    done()
                }
            }
        }
    });
    let machine = machine_with_claude(&model);
    let repo = Repo::create(&machine, "shop");
    *checkout.lock().unwrap() = repo.path.display().to_string();
    machine.plan("true", [ticket("tax", &[])]);
    let mut settings = fs::read_to_string(machine.dir.join("agb/agb.toml")).unwrap();
    settings += "\npipeline.landing_timeout = '1s'";
    machine.write("agb/agb.toml", settings);
    machine.run("run plan.json").exits(0);
    let results: Vec<(bool, String)> = refusals.lock().unwrap().clone();
    let refused: Vec<_> = results.iter().map(|(is_error, _)| *is_error).collect();
    assert_eq!(refused, [true, true, true, false, false, false, false], "{results:#?}");
    repo.assert_clean();
}

#[test]
fn a_refused_key_stops_the_run_with_no_strike() {
    let model = ModelServer::start(|_| Reply::Error(401));
    let machine = machine_with_claude(&model);
    let _repo = Repo::create(&machine, "shop");
    machine.plan("true", [ticket("tax", &[])]);
    let report = machine.run("run plan.json").json(2);
    assert_has(report["stopped"].as_str().unwrap(), "claude: ");
    assert_eq!((&report["failed"], &machine.why("tax")["strikes"]), (&json!({}), &json!(0)));
}
