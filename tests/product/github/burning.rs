//! `agbctl burn`.

use serde_json::json;

use super::Shop;
use crate::support::github::{OWNER, READY};
use crate::support::{Running, assert_has};

const NO_SCANS: &str = "projects.shop.dispatch = false\n";

#[test]
fn it_takes_its_seat_only_in_a_primary_checkout_on_the_default_branch() {
    let shop = Shop::new("write", NO_SCANS);
    let Shop { machine, checkout, .. } = &shop;
    let burn_in = |dir: &str, line| {
        Running::start(machine.agbctl(line).current_dir(machine.dir.join(dir))).finish()
    };
    checkout.git("remote add origin git@example.invalid:acme/shop.git");
    burn_in("shop", "burn").exits(0);
    checkout.git("symbolic-ref refs/remotes/origin/HEAD refs/remotes/origin/trunk");
    burn_in("shop", "burn").refuses("is on main, and the default branch is trunk");
    checkout.git("worktree add -b trunk ../linked");
    burn_in("linked", "burn").refuses("is a linked worktree");
    checkout.git("switch --detach");
    burn_in("shop", "burn").refuses("has a detached HEAD");
    burn_in("shop", "burn --repo acme/shop").exits(0);

    checkout.git("switch --ignore-other-worktrees trunk");
    let said = burn_in("shop", "burn").exits(0).stderr.clone();
    ["mode: subtree", "labels written: none"].iter().for_each(|part| assert_has(&said, part));
}

#[test]
fn clumps_slices_and_blocked_tickets_all_merge_and_the_findings_become_one_issue() {
    let shop = Shop::new("write", NO_SCANS);
    let Shop { github, machine, .. } = &shop;
    shop.push("AGENTS.md", "## Include closure\nNone");
    machine.script("builder", r#"mark prompt-$AGB_TICKET "$(cat)"; echo $AGB_TICKET >>$MARKS/order; echo >$AGB_TICKET.css"#);
    let finding = r#"{"findings": [{"severity": "low", "file": "a.css", "claim": "Ask @owner."}]}"#;
    machine.script("reviewer", &format!("echo '{finding}'"));
    let mut hub = github.hub();
    let bodies = [
        "Files: a.css",
        "Files: ./a.css",
        "Files: notes.md\n\nBlocked by #2",
        "Money is in cents.",
        "",
        "",
    ];
    let [.., spec, second, first] = bodies.map(|body| hub.ready("Work", body));
    hub.label(OWNER, spec, "spec");
    [first, second].iter().for_each(|slice| hub.adopt(spec, *slice));
    drop(hub);
    let clumps = machine.run("clumps --json").json(0);
    assert_eq!(
        (&clumps["mode"], &clumps["clumps"][0]),
        (&json!("no-include-graph"), &json!({ "tickets": [1, 2], "files": ["a.css"] }))
    );

    let done = machine.run("burn --merge --slots 1");
    let report = done.json(0);
    assert_has(&done.stderr, "labels written: documentation on #3");
    assert_eq!((report["merged"].as_array().unwrap().len(), &report["waiting"]), (5, &json!({})));
    assert_eq!(report["specs"], json!([{ "id": "4", "slices": ["6", "5"] }]));
    assert_eq!(machine.marked("order").unwrap().replace("\n3", ""), "1\n6\n5");
    assert_has(machine.await_mark("prompt-1"), "# Ticket 2: Work");
    assert_has(machine.await_mark("prompt-5"), "Money is in cents.");

    let hub = github.hub();
    assert!(hub.issue(hub.pull_for(1).unwrap()).body.starts_with("Closes #1\nCloses #2\n"));
    assert_eq!([1, 2, 3, 4].map(|number| hub.issue(number).is_closed), [true, true, true, false]);
    assert!(report["leftovers"].as_str().unwrap().ends_with("/issues/11"));
    assert_eq!(hub.issue(11).title, "4 findings left by review");
    assert_has(&hub.issue(11).body, "## `a.css`\n\n- low, from #1: `Ask @owner.`");
}

#[test]
fn a_late_ticket_is_built_only_if_it_is_admitted_and_wait_stays_for_approval() {
    let shop = Shop::new("write", NO_SCANS);
    let Shop { github, machine, .. } = &shop;
    let needed = github.hub().open(OWNER, "Needed", "");
    github.hub().ready("Work", "Blocked by #1");
    github.hub().ready("Other", "");
    let report = machine.run("burn").json(0);
    assert_eq!(report["waiting"], json!({ "2": "waits for #1" }));
    assert_eq!(report["unmerged"], json!({ "3": "waits for approval" }));
    machine.run("admit 1 --unblocks 2").refuses("no unfinished part of a running burn");

    let burn = machine.start("burn --wait");
    burn.await_stderr("labels written");
    machine.run("admit 1 --unblocks 2").refuses("label it first");
    github.hub().label(OWNER, needed, READY);
    let late = github.hub().ready("Late", "");
    machine.run("admit 1").refuses("--unblocks");
    machine.run("admit api#1 --unblocks 2").refuses("is not an issue of acme/shop");
    machine.run("admit shop#1 --unblocks 2").exits(0);
    for issue in [1, 2, 3] {
        let pull = github.await_pull(issue);
        github.hub().review(OWNER, pull, "APPROVED", "");
    }
    assert_eq!(burn.finish().json(0)["merged"], json!(["1", "2", "3"]));
    assert_eq!(machine.marked(&format!("prompt-{late}")), None);
}

#[test]
fn a_question_keeps_its_work_and_its_files_until_it_is_answered() {
    let builder = r#"echo $AGB_TICKET.$AGB_ATTEMPT >>shared.txt
        [ $AGB_TICKET = 2 ] || [ $AGB_ATTEMPT = 3 ] || echo "TICKET-QUESTION: Which rate?""#;
    let shop = Shop::new(builder, NO_SCANS);
    let Shop { github, machine, .. } = &shop;
    ["Files: shared.txt, a.txt", "Files: shared.txt"]
        .iter()
        .for_each(|body| _ = github.hub().ready("Work", body));
    let report = machine.run("burn --merge").json(2);
    assert_eq!(report["waiting"], json!({ "2": "shared.txt is held by #1, which is parked" }));
    assert_eq!(report["parked"], json!(["1"]));
    assert_has(github.hub().status_of(1), "Answer in a comment");

    github.hub().comment("outsider", 1, "Zero.");
    github.hub().comment("triager", 1, "Eight.");
    assert_eq!(machine.run("burn --merge").json(2)["parked"], json!(["1"]));
    assert_has(machine.await_mark("prompt-1"), "<answer>\nEight.\n</answer>");

    machine.run("answer 2 Nine").refuses("not parked on a question");
    assert_has(
        &machine.run("answer 1 Nine, then").exits(0).stdout,
        "1 goes on, with the next burn",
    );
    assert_eq!(machine.run("burn --merge").json(0)["merged"], json!(["1", "2"]));
    assert_eq!(github.repo.git("show trunk:shared.txt"), "1.1\n1.2\n1.3\n2.1");
}

#[test]
fn a_saved_list_is_clumped_by_the_includes_of_the_checkout() {
    let shop = Shop::new("", "");
    let Shop { machine, checkout, .. } = &shop;
    let issue = |(number, files)| json!({ "number": number, "labels": [READY], "body": format!("Files: {files}") });
    let issues =
        [(43, "css/b.scss"), (42, "css/a.scss"), (41, "`css/a.scss`"), (44, "none")].map(issue);
    machine.write("issues.json", json!(issues).to_string());
    let clumps = |flag| {
        let mut command = machine.agbctl(&format!("clumps --issues ../../issues.json {flag}"));
        Running::start(command.current_dir(checkout.path.join("css"))).finish()
    };
    checkout.write("css/site.scss", "@use \"css/a\";\r\n@use \"css/b\";\r\n");
    checkout.write("css/a.scss", "");
    checkout.commit("css/b.scss", "");
    assert_eq!(clumps("--json").json(0)["mode"], "subtree");

    // Each of these guides takes precedence over the one before it.
    for (guide, section, mode) in [
        (".claude/CLAUDE.md", "None", "no-include-graph"),
        ("GEMINI.md", "Directive: python imports", "closure"),
        ("CLAUDE.md", "None", "no-include-graph"),
    ] {
        checkout.commit(guide, &format!("## Include closure\n{section}"));
        assert_eq!(clumps("--json").json(0)["mode"], mode, "{guide}");
    }

    // A link is followed, and one that leads nowhere or out of the repository is passed over.
    for (link, target) in [("AGENTS.md", "docs/guide.md"), ("CLAUDE.local.md", "../elsewhere.md")] {
        std::os::unix::fs::symlink(target, checkout.path.join(link)).unwrap();
    }
    checkout.commit("docs/other.md", "");
    assert_eq!(clumps("--json").json(0)["mode"], "no-include-graph");
    checkout.commit("docs/guide.md", "## Include closure\nDirective: python imports");
    assert_eq!(clumps("--json").json(0)["mode"], "closure");
    std::fs::remove_file(checkout.path.join("AGENTS.md")).unwrap();

    checkout.commit("AGENTS.md", "## Include closure\r\n\r\n- **Directive**: `@use \"<path>\"`\r\n- **Paths**: repo-root\r\n");
    let expected = json!([
        { "tickets": [41, 42], "files": ["css/a.scss", "css/site.scss"] },
        { "tickets": [43], "files": ["css/b.scss", "css/site.scss"] },
        { "tickets": [44], "files": null },
    ]);
    assert_eq!(
        clumps("--json").json(0),
        json!({ "mode": "closure", "clumps": expected, "hubs": ["css/site.scss"] })
    );
    assert_has(&clumps("").exits(0).stdout, "Hubs: css/site.scss");

    checkout.commit("AGENTS.md", "## Include closure\nDirective: `@use`");
    clumps("").refuses("AGENTS.md is unclear");
    assert_eq!(shop.github.hub().log.len(), 0);
}
