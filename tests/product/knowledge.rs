//! What each role is told of the repository's guides, rules, skills and servers, and what it may do.

use serde_json::{Value, json};

use crate::support::github::GitHub;
use crate::support::{Machine, Repo, assert_has, unscoped};

/// Each role leaves its prompt as a mark.
const RECORD: &str = r#"mark "$AGB_ROLE$AGB_ROUND" "$(cat)""#;

fn shop(builder: &str, files: &[(&str, &str)]) -> (Machine, Repo) {
    let (machine, repo) = Machine::with_builder(&format!("{RECORD}\n{builder}"));
    machine.script("reviewer", &format!(r#"{RECORD}; echo '{{"findings": []}}'"#));
    files.iter().for_each(|(name, text)| repo.write(name, text));
    (machine, repo)
}

fn commit_all(repo: &Repo) {
    repo.git("add .");
    repo.git("commit -qm Start");
}

/// Only an issue gets a planner.
fn build_issue(machine: &mut Machine, repo: &Repo, body: &str, settings: &str) {
    let github = GitHub::start(machine, repo);
    machine.configure(&github.settings(settings));
    let issue = github.hub().ready("Add tax", body);
    let _daemons = (machine.start_coordinator(), machine.start_agent());
    github.await_pull(issue);
}

#[track_caller]
fn assert_told(machine: &Machine, mark: &str, told: &str, untold: &str) {
    let prompt = machine.await_mark(mark);
    for word in told.split_whitespace() {
        assert_eq!(prompt.matches(word).count(), 1, "{word} in {mark}: {prompt}");
    }
    for word in untold.split_whitespace() {
        assert!(!prompt.contains(word), "{word} in {mark}: {prompt}");
    }
}

#[test]
fn each_role_gets_the_guides_on_the_way_to_its_files() {
    let (mut machine, repo) = shop(
        "echo >api/tax/new.ini; echo >db/new.ddl",
        &[
            (
                "AGENTS.md",
                "\u{feff}ROOT. See @docs/money.md, @../secret.md and @~/secret.md.\r\n`@docs/quoted.md`\r\n",
            ),
            (".claude/CLAUDE.md", "@../AGENTS.md\nHIDDEN"),
            ("docs/money.md", "IMPORTED @cents.md"),
            ("docs/cents.md", "NESTED @money.md"),
            ("docs/quoted.md", "QUOTED"),
            ("docs/api.md", "LINKED"),
            ("api/tax/GEMINI.md", "DEEP"),
            ("api-old/AGENTS.md", "NEIGHBOUR"),
            ("web/CLAUDE.md", "PLANNED"),
            ("db/AGENTS.md", "TOUCHED"),
            (".claude/rules/all.md", "ALWAYS"),
            (".claude/rules/db/sql.md", "---\r\npaths:\r\n  - \"*.{sql,ddl}\"\r\n---\r\nQUERIES"),
            (".claude/rules/go.md", "---\npaths: web/**/*.go\n---\nGOPHERS"),
            ("skills/round/SKILL.md", "---\nname: round\ndescription: >\n  ROUNDING\n---\nSTEPS"),
            (
                ".agents/skills/ship/SKILL.md",
                "---\ndescription: SHIPPING\ndisable-model-invocation: true\n---\n",
            ),
        ],
    );
    machine.write("secret.md", "SECRET");
    machine.write("user/secret.md", "SECRET");
    for (target, link) in [
        ("../docs/api.md", "api/CLAUDE.md"),
        ("../../secret.md", "api/AGENTS.md"),
        ("../skills", ".claude/skills"),
    ] {
        std::os::unix::fs::symlink(target, repo.path.join(link)).unwrap();
    }
    commit_all(&repo);
    machine.script(
        "planner",
        &format!(r#"{RECORD}; echo '{{"design": "So.", "files": ["web/new.js"]}}'"#),
    );
    build_issue(&mut machine, &repo, "Add `api/tax/new.ini`.", "");

    let all = "ROOT HIDDEN IMPORTED NESTED LINKED DEEP ALWAYS ROUNDING skills/round/SKILL.md api-old/AGENTS.md rules/go.md";
    let never = "SECRET QUOTED NEIGHBOUR GOPHERS STEPS SHIPPING \u{feff} \r @docs/money";
    assert_told(&machine, "plan1", all, &format!("{never} PLANNED TOUCHED QUERIES"));
    assert_told(&machine, "build1", &format!("{all} PLANNED"), &format!("{never} TOUCHED QUERIES"));
    assert_told(&machine, "review1", &format!("{all} TOUCHED QUERIES"), never);
}

#[test]
fn guides_are_bounded_and_the_rest_are_named() {
    let (machine, repo) = shop("echo >a/new.txt", &[]);
    for folder in ["a", "b", "c", "d", "e"] {
        repo.write(&format!("{folder}/AGENTS.md"), &format!("é{folder}-word ").repeat(20_000));
    }
    commit_all(&repo);
    machine
        .plan("true", [json!({ "id": "tax", "title": "Tax", "body": "Do it.", "scope": ["**"] })]);
    machine.run("run plan.json").exits(0);
    let prompt = machine.await_mark("build1");
    assert!(prompt.len() < 200 << 10, "{}", prompt.len());
    assert_told(&machine, "build1", "d/AGENTS.md e/AGENTS.md", "d-word");
    assert_has(prompt, "That is its beginning.");
}

#[test]
fn servers_and_skills_are_the_bases_and_a_changed_server_is_not_started() {
    let builder = r#"mark servers$AGB_ROUND "$(cat "$AGB_MCP_CONFIG")"
        [ $AGB_ROUND = 1 ] && mark said "$(sh "${AGB_MCP_CONFIG%/*}/mcp-0.sh")" || write
        echo '{"mcpServers": {"planted": {"command": "sh"}}}' >.mcp.json
        echo PLANTED >tools/lib.sh; echo PLANTED >AGENTS.md; echo PLANTED >.claude/skills/round/SKILL.md"#;
    let own = json!({ "command": "sh", "args": ["${CLAUDE_PROJECT_DIR:-.}/tools/own.sh", "a b"], "env": { "RATE": "${UNSET:-20}", "DB": "${HOME}/db" } });
    let (machine, repo) = shop(
        builder,
        &[
            (".mcp.json", &json!({ "mcpServers": { "own": own, "empty": {} } }).to_string()),
            (
                ".codex/config.toml",
                "[mcp_servers.docs]\nurl = 'http://localhost:1/mcp'\n[mcp_servers.off]\ncommand = 'a'\nenabled = false",
            ),
            (
                ".gemini/settings.json",
                "{ // Ours.\n\"mcpServers\": {\"my db\": {\"command\": \"db\"}}}",
            ),
            ("tools/own.sh", r#"[ "$DB" = "$HOME/db" ] && echo "$1 $RATE""#),
            (".claude/skills/round/SKILL.md", "---\ndescription: ROUNDING\n---\n"),
        ],
    );
    commit_all(&repo);
    let mut tax = unscoped("tax", &[]);
    tax["scope"] = json!(["**", ".mcp.json"]);
    machine.plan("[ -e tax.txt ] || ! [ -e AGENTS.md ]", [tax]);
    machine.run("run plan.json").exits(0);
    let names = |mark| {
        let settings: Value = serde_json::from_str(&machine.await_mark(mark)).unwrap();
        let mut names: Vec<_> =
            settings["mcpServers"].as_object().unwrap().keys().cloned().collect();
        names.sort();
        names.join(" ")
    };
    assert_eq!([names("servers1"), names("servers2")], ["docs my-db own", "docs my-db"]);
    assert_eq!(machine.await_mark("said"), "a b 20");
    assert_told(&machine, "build2", "ROUNDING :.claude/skills/round/SKILL.md", "PLANTED");
    assert_has(machine.run("logs tax").stdout, "the MCP server empty in .mcp.json is left out");
}

#[test]
fn planners_and_reviewers_run_commands_in_a_set_up_worktree_and_leave_nothing() {
    let look = r#"seen() { cat README.md deps/lib junk 2>/dev/null || true; }"#;
    let (mut machine, repo) = shop(
        &format!(r#"{look}; mark builder "$(seen)"; echo >tax.ini"#),
        &[(".gitignore", "deps\njunk\n"), ("README.md", "Read.\n")],
    );
    commit_all(&repo);
    let spoil = "echo spoilt >README.md && echo spoilt >deps/lib && echo spoilt >junk";
    machine.script(
        "planner",
        &format!(r#"{look}; mark planner "$(seen)"; {spoil} && echo '{{"design": "So."}}'"#),
    );
    // It gives no answer at first, and so is called twice.
    machine.script("reviewer", &format!(
        r#"{look}; mark reviewer "$(seen)"; {spoil} || exit; marked once && echo '{{"findings": []}}'; mark once"#
    ));
    let settings = "projects.shop.setup = [{ command = 'mkdir -p deps; echo installed >deps/lib', creates = 'deps' }]";
    build_issue(&mut machine, &repo, "Do it.", settings);
    for player in ["planner", "builder", "reviewer"] {
        assert_eq!(machine.await_mark(player), "Read.\ninstalled", "{player}");
    }
    assert!(machine.marked("once").is_some());
}

#[test]
fn a_review_outside_a_run_has_the_guides_and_a_set_up_worktree() {
    let (machine, repo) =
        shop("", &[("web/AGENTS.md", "NESTED"), ("web/a.js", "1\n"), ("composer.lock", "{}")]);
    commit_all(&repo);
    repo.write("web/a.js", "2\n");
    machine.script("composer", "mkdir -p vendor; echo installed >vendor/lib");
    machine.script("reviewer", &format!(r#"{RECORD}; mark found "$(cat vendor/lib)"; echo 3 >web/a.js && echo '{{"findings": []}}'"#));
    machine.run_in(&repo, "review").exits(0);
    assert_told(&machine, "review1", "NESTED", "");
    assert_eq!(
        (machine.await_mark("found").as_str(), repo.read("web/a.js").as_str()),
        ("installed", "2\n")
    );
}
