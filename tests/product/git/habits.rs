//! However the owner has set git up or cloned the project, the same change lands.

use serde_json::json;

use crate::support::github::GitHub;
use crate::support::{Machine, ONE_CHANCE, Repo, find_tool, ticket, unscoped};

const HABITS: &str = r#"
[safe]
    bareRepository = explicit
[core]
    autocrlf = true
    safecrlf = true
    fileMode = false
    symlinks = false
    ignoreStat = true
    untrackedCache = true
    splitIndex = true
    sparseCheckout = true
    hooksPath = ~/hooks
[feature]
    manyFiles = true
[init]
    defaultObjectFormat = sha256
    defaultRefFormat = reftable
    templateDir = ~/template
[diff]
    noprefix = true
    external = false
[merge]
    default = union
[apply]
    whitespace = error
[color]
    ui = always
[commit]
    gpgSign = true
[push]
    gpgSign = true
    pushOption = ci.skip
[fetch]
    prune = true
    pruneTags = true
[protocol]
    version = 0
[protocol "file"]
    allow = never
[http]
    extraHeader = Authorization: Bearer another
[url "/nowhere/"]
    insteadOf = http://127.0.0.1
    pushInsteadOf = http://127.0.0.1
"#;

/// The builder adds a program, a link and a file with CRLF, and the gate wants them as they were written.
fn with_habits() -> (Machine, Repo) {
    let (machine, repo) = Machine::with_builder(
        r#"[ "$(cat README.md)" = 'A shop.' ] || exit 1
        printf 'a\r\n' >dos.txt; printf 'b \n' >run; chmod +x run; ln -s run link"#,
    );
    machine.install("chmod", &find_tool("chmod"));
    machine
        .script("gate", r#"[ ! -e run ] || { [ -x run -a -L link ] && [ "$(cat run)" = 'b ' ]; }"#);
    (machine, repo)
}

fn take_up_habits(machine: &mut Machine) {
    // The settings go in a file of their own, which the test's own git and the fake forge's do not
    // read.
    let settings = machine.write("user/habits", machine.read("user/.gitconfig") + HABITS);
    machine.env.insert("GIT_CONFIG_GLOBAL", settings.into());
    machine.write("user/.config/git/attributes", "* text eol=crlf -diff\n");
    machine.write("user/template/info/exclude", "*\n");
    machine.env.insert("GIT_ICASE_PATHSPECS", "1".into());
    machine.env.insert("GIT_DEFAULT_HASH", "sha256".into());
}

fn assert_is_as_written(repo: &Repo, commit: &str) {
    let entries =
        repo.git(&format!("ls-tree '--format=%(objectmode) %(objectsize) %(path)' {commit}"));
    assert_eq!(entries, "100644 8 README.md\n100644 3 dos.txt\n120000 3 link\n100755 3 run");
}

#[test]
fn a_plan_lands_the_same_whatever_the_owners_settings() {
    let (mut machine, repo) = with_habits();
    take_up_habits(&mut machine);
    machine.plan("gate", [unscoped("tax", &[])]);
    machine.run("run plan.json").refuses("set `sign = false` under [pipeline]");
    machine.configure("pipeline.sign = false");
    machine.run("run plan.json").exits(0);
    assert_is_as_written(&repo, "main");
    assert_eq!(repo.git("tag"), "");
}

#[test]
fn a_pull_request_is_the_same_whatever_the_owners_settings() {
    let (mut machine, repo) = with_habits();
    let github = GitHub::start(&mut machine, &repo);
    machine.configure(&github.settings("projects.shop.gate.test = 'gate'\npipeline.sign = false"));
    take_up_habits(&mut machine);
    let issue = github.hub().ready("Work", "");
    machine.run(&format!("build {issue}")).exits(0);
    assert_is_as_written(&github.repo, "agb/issue-1");
}

#[test]
fn a_partial_clone_gives_its_jobs_the_whole_history_and_stays_partial() {
    let (machine, repo) = Machine::with_builder(
        r#"mark old "$(git show v1:docs/guide.md; cat docs/guide.md)"; write"#,
    );
    repo.commit("docs/guide.md", "First.\n");
    repo.git("tag --annotate v1 --message Release");
    repo.commit("docs/guide.md", "Second.\n");
    repo.git("config uploadpack.allowFilter true");
    for (name, options) in
        [("blobless", "--filter=blob:none"), ("treeless", "--filter=tree:0 --sparse")]
    {
        repo.git(&format!("clone --no-local {options} . ../{name}"));
        let git = |line: &str| repo.git(&format!("-C ../{name} {line}"));
        let missing = || git("rev-list --objects --missing=print v1");
        let (missing_before, tickets) = (missing(), [ticket("tax", &[]), ticket("cart", &["tax"])]);
        let plan = json!({ "repo": name, "gate": { "test": "true" }, "tickets": tickets });
        machine.write("plan.json", plan.to_string());
        machine.run("run plan.json").exits(0);
        assert_eq!(machine.await_mark("old"), "First.\nSecond.");
        assert_eq!(
            (git("log -2 --format=%s"), git("status --porcelain")),
            ("cart\ntax".into(), "".into())
        );
        assert!(missing_before.contains('?') && missing() == missing_before, "{name}");
    }

    repo.git("clone --no-local --filter=blob:none . ../cut-off");
    repo.git("-C ../cut-off remote set-url origin ../nowhere");
    let plan =
        json!({ "repo": "cut-off", "gate": { "test": "true" }, "tickets": [ticket("tax", &[])] });
    machine.write("plan.json", plan.to_string());
    machine.run("run plan.json").refuses("is a partial clone, and its remote origin did not send");
}

/// Each of these files is committed in a form that its attributes would change.
fn commit_unconverted_files(repo: &Repo) {
    repo.write("dos.txt", "a\r\nb\r\n");
    repo.write("mixed.bat", "a\r\nb\n");
    repo.commit("stamp.c", "$Id: old $\n");
    repo.write(".gitattributes", "*.txt text eol=lf\n*.bat text eol=crlf\n*.c ident\n");
    repo.git("add .gitattributes");
    repo.git("commit --message Attributes");
    repo.git("clone . ../fresh");
}

#[test]
fn a_file_that_no_builder_touched_enters_no_commit() {
    let (machine, repo) = Machine::with_builder(
        "case $AGB_TICKET in
        touches) touch dos.txt mixed.bat stamp.c; write ;;
        drops) touch mixed.bat; echo '*.txt text eol=lf' >.gitattributes ;;
        edits) echo c >>dos.txt ;;
        *) write ;;
        esac",
    );
    machine.install("touch", &find_tool("touch"));
    machine.configure(ONE_CHANCE);
    commit_unconverted_files(&repo);
    let ids = ["plain", "touches", "edits", "drops"];
    let tickets: Vec<_> = (0..ids.len()).map(|at| unscoped(ids[at], &ids[..at])).collect();
    let plan = json!({ "repo": "fresh", "gate": { "test": "true" }, "tickets": tickets });
    machine.write("plan.json", plan.to_string());
    machine.run("run plan.json").exits(0);
    let changed = repo.git("-C ../fresh log -4 --reverse --name-only --format=");
    assert_eq!(changed, "plain.txt\ntouches.txt\ndos.txt\n.gitattributes");
}

#[test]
fn earlier_work_on_such_a_file_is_taken_up() {
    let (machine, repo) =
        Machine::with_builder("marked began || { mark began; echo c >>dos.txt; await go; }; write");
    commit_unconverted_files(&repo);
    machine.plan("true", [unscoped("tax", &[])]);
    let run = machine.start("run plan.json");
    machine.await_mark("began");
    repo.write("tax.txt", "A conflict.\n");
    repo.git("add tax.txt");
    repo.git("commit --message 'By hand'");
    machine.mark("go");
    run.finish().exits(0);
    assert_eq!(repo.git("show --name-only --format="), "dos.txt\ntax.txt");
}

#[test]
fn a_gate_has_the_files_as_a_candidates_own_attributes_write_them() {
    let (machine, _repo) = Machine::with_builder("echo '*.md eol=crlf' >.gitattributes");
    machine.script("gate", r#"[ ! -e .gitattributes ] || [ "$(cat README.md)" != 'A shop.' ]"#);
    machine.configure(ONE_CHANCE);
    machine.plan("gate", [unscoped("tax", &[])]);
    machine.run("run plan.json").exits(0);
}
