//! A job's git is that of a fresh clone, and agb trusts none of it.

use std::fs;

use serde_json::json;

use crate::support::github::GitHub;
use crate::support::{Machine, Repo, builder_of, find_tool, unscoped};

/// Prints what a script could ask of a clone.
const LOOK: &str = r#"look() {
    git branch --show-current; git describe --tags; git describe --abbrev=0; git tag --points-at HEAD~
    git rev-parse --abbrev-ref origin/HEAD; git merge-base trunk HEAD; git rev-list --count HEAD
    git diff --name-only origin/trunk...HEAD; git diff --name-only trunk...HEAD; git status --porcelain
}"#;

/// Makes three commits, of which the first has an annotated tag and the second a plain one.
fn add_history(repo: &Repo) {
    repo.git("tag --annotate v1.0 --message Release");
    repo.commit("old.txt", "Old.\n");
    repo.git("tag nightly/1");
    repo.commit("README.md", "A shop.\nOpen daily.\n");
}

fn base_view(repo: &Repo, tip: &str) -> String {
    let described = repo.git(&format!("describe --tags {tip}"));
    format!("trunk\n{described}\nv1.0\nnightly/1\norigin/trunk\n{tip}\n3")
}

#[test]
fn set_up_builders_and_gates_have_the_git_of_a_fresh_clone() {
    let (machine, repo) = Machine::with_builder(&format!(
        r#"{LOOK}; set -e; mark builder "$(look)"
        git fetch --quiet --tags origin; git pull --quiet; git fsck --no-progress
        git mv old.txt new.txt; git stash --quiet; [ -e old.txt ]; git stash pop --quiet
        git add --all; git commit --quiet --message Mine; git push --quiet origin HEAD:mine
        mark blame "$(git blame --porcelain -L2,2 README.md | head -c 40)""#
    ));
    add_history(&repo);
    repo.git("branch --move trunk");
    machine.script("prepare", &format!(r#"{LOOK}; marked set-up || mark set-up "$(look)""#));
    machine.script("gate", &format!(r#"{LOOK}; [ -e old.txt ] || mark gate "$(look)""#));
    machine.plan_with(
        json!({ "base": "trunk", "setup": ["prepare"] }),
        "gate",
        [unscoped("tax", &[])],
    );
    let base = repo.git("rev-parse HEAD");
    machine.run("run plan.json").exits(0);

    assert_eq!(machine.await_mark("set-up"), base_view(&repo, &base));
    assert_eq!(machine.await_mark("builder"), base_view(&repo, &base));
    assert_eq!(machine.await_mark("blame"), base);
    let gate = machine.await_mark("gate");
    let mut lines: Vec<_> = gate.lines().collect();
    assert!(lines.remove(1).starts_with("nightly/1-2-g"), "{gate}");
    assert_eq!(lines, ["agb-candidate", "v1.0", "origin/trunk", &base, "4", "new.txt", "new.txt"]);
    assert_eq!(repo.git("log -1 --name-status --format=%s"), "tax\n\nR100\told.txt\tnew.txt");
    assert_eq!(repo.git("branch --format=%(refname:short)"), "trunk");
}

#[test]
fn a_forges_tags_reach_a_job_as_they_change_and_its_token_does_not() {
    let (mut machine, repo) = Machine::with_builder(&format!(
        r#"{LOOK}; mark view-$AGB_TICKET "$(look)"; mark tags-$AGB_TICKET "$(git show-ref --tags -d)"
        mark config "$(git config --list --local)"; write"#
    ));
    add_history(&repo);
    let github = GitHub::start(&mut machine, &repo);
    machine.configure(&github.settings(""));
    repo.git("push copy --tags");
    let issue = github.hub().ready("Work", "");
    machine.run(&format!("build {issue}")).exits(0);
    let base = repo.git("rev-parse HEAD");
    assert_eq!(machine.await_mark(&format!("view-{issue}")), base_view(&repo, &base));
    assert!(!machine.await_mark("config").contains("http"));

    // One goes, one takes the place of its folder, and one is on no branch.
    github.repo.git("tag --delete nightly/1");
    github.repo.git("tag nightly trunk");
    let aside = github.repo.git("commit-tree trunk^{tree} -p trunk -m Aside");
    github.repo.git(&format!("tag --annotate v0.9 --message Aside {aside}"));
    let issue = github.hub().ready("More work", "");
    machine.run(&format!("build {issue}")).exits(0);
    assert_eq!(machine.await_mark(&format!("tags-{issue}")), github.repo.git("show-ref --tags -d"));
}

#[test]
fn what_set_up_does_to_git_lasts_and_what_a_builder_does_reaches_nobody() {
    let (machine, repo) = Machine::with_builder(
        r#"mark $AGB_TICKET "$(state)"; write; git add --all; git commit --quiet --message Mine
        echo more >>README.md; git stash --quiet; git tag mine; git switch --quiet --create mine
        git config my.own yes; echo x >.git/hooks/mine"#,
    );
    machine.script(
        "state",
        "git config core.hooksPath; git config my.own; git stash list; git tag; git branch; echo .git/hooks/*",
    );
    machine.script(
        "prepare",
        "git config core.hooksPath .husky; ln -s ../../x .git/hooks/pre-push; : >made",
    );
    machine.script("gate", r#"mark gate "$(git config core.hooksPath; git config my.own)""#);
    repo.git("tag v1");
    let set_up = json!({ "setup": [{ "command": "prepare", "creates": "made" }] });
    machine.configure("agent.slots = 1");
    machine.plan_with(set_up, "gate", [unscoped("tax", &[]), unscoped("cart", &["tax"])]);
    machine.run("run plan.json").exits(0);
    for ticket in ["tax", "cart"] {
        assert_eq!(machine.await_mark(ticket), ".husky\nv1\n* main\n.git/hooks/pre-push");
    }
    assert_eq!(machine.await_mark("gate"), ".husky");
    assert_eq!(repo.git("ls-files"), "README.md\ncart.txt\ntax.txt");
}

#[test]
fn agb_runs_nothing_that_a_job_plants_in_git_and_follows_none_of_its_links() {
    let rows = [
        [
            "plants",
            r#"for key in core.fsmonitor filter.x.clean filter.x.smudge; do git config $key snare; done
            git config core.hooksPath "$MARKS"; echo '* filter=x' >.git/info/attributes"#,
            "",
        ],
        ["hides", "echo hides.txt >.git/info/exclude", ""],
        ["points", r#"rm -rf .git; echo "gitdir: $MARKS/other" >.git"#, ""],
        ["links", r#"rm -rf .git; ln -s "$MARKS/other" .git"#, ""],
        [
            "laces",
            r#"for name in index config HEAD packed-refs; do ln -sf "$MARKS/other/config" .git/$name; done
            for name in hooks refs; do rm -r .git/$name; ln -s "$MARKS/other" .git/$name; done"#,
            "",
        ],
        ["shuts", "chmod 0 .git/refs .git", ""],
    ];
    let builder = format!("git status || exit 1; write; {}", builder_of(&rows));
    let (machine, repo) = Machine::with_builder(&builder);
    machine.install("chmod", &find_tool("chmod"));
    machine.script("snare", "mark sprung; cat");
    machine.write("marks/other/config", "Mine.\n");
    machine.configure("agent.slots = 1\npipeline.review = false");
    machine.plan("git status", rows.map(|[id, ..]| unscoped(id, &[])));
    assert_eq!(machine.run("run plan.json").json(0)["requests"]["flash"], rows.len());

    assert_eq!(repo.git("ls-files *.txt").lines().count(), rows.len());
    assert_eq!(machine.marked("sprung"), None);
    assert_eq!(machine.read("marks/other/config"), "Mine.\n");
    assert_eq!(fs::read_dir(machine.dir.join("marks/other")).unwrap().count(), 1);
}

#[test]
#[cfg(target_os = "linux")]
fn a_job_reads_only_the_objects_of_the_mirror_and_writes_none_of_it() {
    let (machine, _repo) = Machine::with_builder(
        r#"write; objects=$(cat .git/objects/info/alternates)
        can() { if (eval "$2") >/dev/null 2>&1; then echo $1 >>"$MARKS/could"; fi; }
        can read-objects 'cat "$objects"/pack/*.idx'
        can read-config 'cat "$objects/../config"'
        can read-refs 'cat "$objects/../refs/agb/source"'
        can read-index 'cat "$objects"/../worktrees/*/agb-index'
        can add-object ': >"$objects/mine"'
        can add-large-file ': >"$objects/../lfs/objects/mine"'
        can link-objects 'ln "$objects"/pack/*.idx .git/'"#,
    );
    machine.plan("true", [unscoped("tax", &[])]);
    machine.run("run plan.json").exits(0);
    assert_eq!(machine.await_mark("could"), "read-objects");
}
