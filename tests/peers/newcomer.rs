//! The README's path, from a fresh machine to a pull request and a second machine, and the commands
//! around a run. Gitea and Claude Code are real.

use serde_json::json;

use crate::cli::Cli;
use crate::gitea::Gitea;
use crate::model_server::{ModelServer, Reply, Turn};
use crate::support::{Machine, Repo, assert_has, ticket};

fn model(turn: &Turn) -> Reply {
    let role = turn.prompt.split_whitespace().nth(2).unwrap_or_default();
    let seen = turn.tool_results.first().map(|result| result.text.as_str());
    let answer = match (role, seen) {
        ("planning", _) => json!({ "design": "Write it down." }),
        ("sorting", _) if turn.prompt.contains("Buy") => {
            json!({ "verdict": "human", "reason": "A purchase." })
        }
        ("sorting", _) => json!({ "verdict": "ready", "reason": "It is clear." }),
        ("compiling", _) => json!({ "tickets": [ticket("tax", &[]), ticket("cart", &["tax"])] }),
        ("reviewing", None) if turn.prompt.contains("lens: security") => {
            return Reply::Read("README.md");
        }
        ("reviewing", Some(text)) if text.contains("password") => {
            json!({ "findings": [{ "severity": "critical", "file": "README.md", "claim": "A password." }] })
        }
        ("reviewing" | "reading" | "checking" | "looking", _) => json!({ "findings": [] }),
        (_, None) if turn.prompt.contains("# Ticket") => {
            return Reply::Write("TAX.md".into(), "8%\n".into());
        }
        _ => json!("Done."),
    };
    Reply::Text(answer.to_string())
}

/// Makes a machine with Claude Code and no agb.toml. Its own `git` is all that its gate needs.
fn fresh(model: &ModelServer) -> Machine {
    let machine = Cli::Claude.with_subscription(model, "");
    machine.add_sandbox();
    std::fs::remove_file(machine.dir.join("agb/agb.toml")).unwrap();
    machine
}

#[test]
fn two_commands_lead_to_a_pull_request_and_two_more_to_a_second_machine() {
    let gitea = Gitea::start();
    let model = ModelServer::start(model);
    let mut laptop = fresh(&model);
    laptop.env.insert("GITEA_TOKEN", gitea.token().into());
    laptop.install("make", &crate::support::find_tool("make"));
    let repo = Repo::create(&laptop, "shop");
    repo.commit("Makefile", "test:\n\tcat README.md\n");
    gitea.create_repo("shop", &repo.path);
    repo.git(&format!("remote add origin {}", gitea.api_url().replace("api/v1", "bot/shop.git")));

    let said = laptop.run_in(&repo, "init --labels");
    assert!(!said.exits(0).stdout.contains("WARN"), "{}", said.stdout);
    // The machine that runs these tests may be small.
    let guards = "[guards]\nmin_disk_gb = 0\njob_memory_gb = 0.01\nmax_agent_processes = 1000\n";
    laptop.write("agb/agb.toml", laptop.read("agb/agb.toml") + guards);
    let issue = gitea.create_issue("shop", "Note the tax", "In TAX.md.", &["ready-for-agent"]);
    laptop.run_in(&repo, "burn --repo bot/shop").exits(0);
    assert_has(gitea.pulls("shop")[0]["body"].as_str().unwrap(), &format!("Closes #{issue}"));

    let invite = laptop.start("join-token --listen 127.0.0.1:19433 --wait");
    let tower = fresh(&model);
    tower.install("make", &crate::support::find_tool("make"));
    invite.await_stderr("On the other machine");
    let _agent = tower.start_agent_with(&format!("--join {} --name tower", invite.stdout()));
    invite.finish().exits(0);
    let checked = laptop.doctor("--gates", 0);
    for line in [
        "pass token",
        "pass labels",
        "tower pass claude: 2.",
        "tower pass sandbox",
        "pass test gate on tower",
        "pass quota of claude: 100%",
    ] {
        assert_has(&checked, line);
    }
    assert_eq!(gitea.pulls("shop").len(), 1);
}

#[test]
fn doctor_finds_each_right_that_a_token_lacks() {
    let gitea = Gitea::start();
    let (mut machine, repo) = Machine::with_builder("");
    gitea.serve(&mut machine, &repo, "projects.shop.gate.test = 'true'");
    for (scopes, why) in [
        ("read:repository,write:issue", "it may not push"),
        ("write:repository,read:issue", "it may not label"),
    ] {
        machine.env.insert("SHOP_TOKEN", gitea.token_with(scopes).into());
        assert_has(machine.doctor("", 1), &format!("fail token: {why}"));
    }
    machine.env.insert("SHOP_TOKEN", gitea.token_with("write:repository,write:issue").into());
    assert_has(machine.doctor("", 0), "warn labels");
}

#[test]
fn claude_triages_compiles_and_reviews() {
    let gitea = Gitea::start();
    let model = ModelServer::start(model);
    let mut machine = Cli::Claude.with_subscription(&model, "");
    machine.add_sandbox();
    let repo = Repo::create(&machine, "shop");
    gitea.serve(&mut machine, &repo, "pools.flash.provider = 'claude'");
    let issues =
        ["Note the tax", "Buy a domain"].map(|title| gitea.create_issue("shop", title, "", &[]));
    machine.run("triage --apply").exits(0);
    assert_eq!(
        issues.map(|number| gitea.labels("shop", number)),
        [["ready-for-agent"], ["ready-for-human"]]
    );
    let label = gitea.label_id("shop", "ready-for-human");
    gitea.act("bot", &format!("DELETE shop/issues/2/labels/{label}"), json!({}));
    assert_has(&machine.run("triage --apply").exits(0).stdout, "a person has set its labels");

    machine.write("spec.md", "Add tax.");
    assert_eq!(machine.run("plan spec.md shop --gate true --json").json(0)["drafts"], 1);
    machine.run("preflight plan.json").exits(0);

    repo.write("README.md", "The password is in here.\n");
    assert_eq!(machine.run("review shop").json(2)["findings"][0]["lenses"], json!(["security"]));
}
