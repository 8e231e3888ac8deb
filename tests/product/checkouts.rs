//! How a landing updates the owner's files: each file whole, and with no loss of their own work.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::{Machine, Repo, Running, assert_has, find_tool, unscoped};

fn shop(builder: &str) -> (Machine, Repo) {
    let (machine, repo) = Machine::with_builder(builder);
    machine.plan("true", [unscoped("tax", &[])]);
    (machine, repo)
}

/// Runs `script` in the place of the checkout's first git command that has `words`. `$GIT` is git.
fn intercept(machine: &Machine, words: &str, script: &str) {
    machine.script(
        "git",
        &format!(
            r#"GIT='{}'
            case "$2 $*" in *--dry-run*) ;; */shop\ *' {words} '*)
                marked intercepted || {{ mark intercepted; {script}; }} ;;
            esac
            exec "$GIT" "$@""#,
            find_tool("git").display(),
        ),
    );
}

#[test]
fn a_landing_waits_for_whatever_is_ignored_and_in_its_way() {
    let (machine, repo) = shop(
        "git mv NOTES.md notes.md; rm -r docs; mkdir out
        for file in docs empty link out/new; do echo new >$file; done",
    );
    repo.write("docs/guide.md", "A guide.\n");
    repo.commit("NOTES.md", "Shared.\n");
    repo.write(".git/info/exclude", "notes.md\n*.bak\nlink\nout\n");
    // Where letter case is ignored, the owner cannot have both.
    let is_case_ignored = repo.path.join("notes.md").exists();
    let files = &["notes.md", "docs/guide.bak", "out"][usize::from(is_case_ignored)..];
    files.iter().for_each(|file| repo.write(file, "Mine.\n"));
    fs::create_dir(repo.path.join("empty")).unwrap();
    std::os::unix::fs::symlink("nowhere", repo.path.join("link")).unwrap();

    let run = machine.start("run plan.json");
    let reason = machine.await_reason("tax", "would be overwritten");
    files.iter().chain(&["empty", "link"]).for_each(|name| assert_has(&reason, name));
    assert_eq!(repo.landed(), [""; 0]);
    for file in files {
        assert_eq!(repo.read(file), "Mine.\n");
        fs::remove_file(repo.path.join(file)).unwrap();
    }
    fs::remove_dir(repo.path.join("empty")).unwrap();
    fs::remove_file(repo.path.join("link")).unwrap();
    run.finish().exits(0);
    assert_eq!(
        ["notes.md", "docs", "out/new"].map(|file| repo.read(file)),
        ["Shared.\n", "new\n", "new\n"]
    );
    repo.assert_clean();
}

#[test]
fn the_files_come_out_as_git_would_write_them() {
    let (machine, repo) = shop(
        "rm -r old kept was-file; mkdir was-file; echo a >was-file/a; ln -s README.md link
        echo b >run.bat; chmod +x README.md; echo new >hidden/a",
    );
    machine.install("chmod", &find_tool("chmod"));
    ["old/deep/a", "kept/a", "was-file", "hidden/a"]
        .iter()
        .for_each(|file| repo.write(file, "Old.\n"));
    repo.write(".gitattributes", "*.bat eol=crlf\n");
    repo.commit(".gitignore", "*.bak\n");
    repo.git("sparse-checkout set --no-cone /* !/hidden");
    repo.write("kept/a.bak", "Mine.\n");
    machine.run("run plan.json").exits(0);

    let read = ["was-file/a", "link", "run.bat", "kept/a.bak"].map(|file| repo.read(file));
    assert_eq!(read, ["a\n", "A shop.\n", "b\r\n", "Mine.\n"]);
    assert!(["old", "kept/a", "hidden"].iter().all(|path| !repo.path.join(path).exists()));
    assert_ne!(repo.path.join("README.md").metadata().unwrap().permissions().mode() & 0o100, 0);
    assert_eq!(repo.git("show :hidden/a"), "new");
    repo.assert_clean();
}

#[test]
fn a_file_that_git_could_write_only_part_of_never_reaches_the_checkout() {
    let (machine, repo) = shop("yes | head -c 100000 >README.md");
    intercept(
        &machine,
        "read-tree -m -u",
        r#"ulimit -f 8; "$GIT" "$@"; mark status $?; kill -9 $PPID; exit 1"#,
    );
    assert_eq!(machine.run("run plan.json").code, None);
    assert_ne!(machine.await_mark("status"), "0");
    assert_eq!(repo.read("README.md"), "A shop.\n");
    machine.run("run plan.json").exits(0);
    assert_eq!((repo.landed().len(), repo.read("README.md").len()), (1, 100_000));
    repo.assert_clean();
}

#[test]
fn an_edit_after_a_crash_is_the_owners_even_if_it_looks_like_a_cut_file() {
    let (machine, repo) = shop(
        "rm gone; for file in cut emptied assumed skipped plain new; do echo more >>$file; done",
    );
    ["cut", "emptied", "assumed", "skipped", "gone"]
        .iter()
        .for_each(|file| repo.write(file, "one\ntwo\n"));
    repo.commit("plain", "one\n");
    repo.git("update-index --assume-unchanged assumed");
    repo.git("update-index --skip-worktree skipped");
    intercept(&machine, "update-ref", r#""$GIT" "$@"; kill -9 $PPID; exit 1"#);
    assert_eq!(machine.run("run plan.json").code, None);

    let edits = [
        ("cut", "one\n"),
        ("emptied", ""),
        ("assumed", "a"),
        ("skipped", "c"),
        ("gone", "b"),
        ("new", "mo"),
    ];
    edits.iter().for_each(|(file, text)| repo.write(file, text));
    Running::start(machine.agbctl("run plan.json").env("AGB_ALLOW_DIRTY", "1")).finish().exits(0);
    edits.iter().for_each(|(file, text)| assert_eq!(repo.read(file), *text, "{file}"));
    assert_eq!((repo.landed().len(), repo.read("plain").as_str()), (1, "one\nmore\n"));
    assert_eq!(repo.git("diff --cached --name-only"), "");
}
