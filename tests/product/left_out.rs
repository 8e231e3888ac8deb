//! Which parts of a builder's work are not committed, and who is told.

use serde_json::json;

use crate::support::{
    Machine, ONE_CHANCE, assert_has, assert_outcomes, builder_of, find_tool, ticket, unscoped,
};

#[test]
fn the_owners_ignore_list_plays_no_part_and_each_file_that_is_left_out_is_named() {
    let (machine, repo) = Machine::with_builder(
        "mkdir -p logs __pycache__ src/node_modules; echo x >src/node_modules/a
        for file in schema.sql .env.production .env.local logs/a __pycache__/a; do echo x >$file; done",
    );
    machine.write("user/.config/git/ignore", "*.sql\n");
    repo.commit(".gitignore", "logs\n");
    let mut tax = ticket("tax", &[]);
    tax["scope"] = json!(["schema.sql", ".env.production"]);
    machine.plan("true", [tax]);
    let report = machine.run("run plan.json").json(0);
    assert_eq!(repo.git("show --name-only --format="), ".env.production\nschema.sql");
    assert_eq!(report["leftOut"], json!({ "tax": [".env.local", "logs/a", "src/node_modules/a"] }));
    assert_has(&machine.run("why tax").stdout, ".env.local, logs/a");
}

#[test]
fn a_builder_whose_only_file_is_left_out_is_told_so() {
    let rows = [["tax", "echo x >tax.log", "changed nothing that is committed; left out: tax.log"]];
    let (machine, repo) = Machine::with_builder(&builder_of(&rows));
    machine.configure(ONE_CHANCE);
    repo.commit(".gitignore", "*.log\n");
    machine.plan("true", [unscoped("tax", &[])]);
    assert_outcomes(&machine.run("run plan.json").json(2), &rows);
}

#[test]
fn a_file_under_a_filter_that_does_not_work_here_is_in_no_commit() {
    let why = "cannot apply the git filter git-crypt, so it has not committed vault/";
    let rows = [
        ["adds", "write; echo clear >vault/new", why],
        ["edits", "echo clear >vault/old", why],
        ["unlists", ": >.gitattributes; echo clear >vault/new", why],
        ["fails", "echo clear >a.bad", "the git filter bad, so it has not committed a.bad"],
        ["tracks", "echo '*.psd filter=lfs' >>.gitattributes; echo clear >a.psd", "filter lfs"],
        ["local", "echo clear >a.key", "the git filter sops"],
        ["works", "echo clear >a.up", ""],
        ["beside", "write", ""],
    ];
    let (machine, repo) = Machine::with_builder(&builder_of(&rows));
    machine.configure("pipeline.holds = false\npipeline.review = false");
    machine.install("tr", &find_tool("tr"));
    for (filter, command) in [("up", "'tr a-z A-Z'"), ("bad", "false"), ("lfs", "cat")] {
        repo.git(&format!("config --global filter.{filter}.clean {command}"));
    }
    repo.write(".git/info/attributes", "*.key filter=sops\n");
    repo.write("vault/old", "sealed\n");
    repo.commit(".gitattributes", "vault/** filter=git-crypt\n*.up filter=up\n*.bad filter=bad\n");
    machine.plan("true", rows.map(|[id, ..]| unscoped(id, &[])));
    let report = machine.run("run plan.json").json(2);
    assert_outcomes(&report, &rows);
    assert_eq!(report["requests"]["flash"], rows.len(), "no builder can cure it");
    assert_eq!(repo.git("show main:a.up"), "CLEAR");

    for mirror in std::fs::read_dir(machine.dir.join("agb/coordinator/mirrors")).unwrap() {
        let git_dir = mirror.unwrap().path();
        let history = repo.git(&format!("--git-dir '{}' log --all --patch", git_dir.display()));
        assert!(history.contains("+adds") && !history.contains("clear"), "{history}");
    }
}

#[test]
fn a_change_may_add_only_so_much_unless_its_project_raises_that() {
    let rows = [
        [
            "dumps",
            "yes | head -c 6000000 >a.txt; yes n | head -c 6000000 >b.txt",
            "it adds 12 MB, and `max_added_mb` allows 10",
        ],
        ["moves", "mv big.txt large.txt", ""],
    ];
    let (machine, repo) = Machine::with_builder(&builder_of(&rows));
    machine.configure(ONE_CHANCE);
    machine.install("mv", &find_tool("mv"));
    repo.commit("big.txt", &" ".repeat(11_000_000));
    machine.plan("true", rows.map(|[id, ..]| unscoped(id, &[])));
    assert_outcomes(&machine.run("run plan.json").json(2), &rows);
    machine.configure("pipeline.max_added_mb = 12");
    machine.run("run plan.json").exits(0);
}
