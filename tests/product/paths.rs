//! Where worktrees, caches and temporary folders are, and what becomes of them.

use std::fs::{self, File};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::support::{Machine, assert_has, ticket, wait_until};

const SAY_WHERE: &str =
    r#"mark $AGB_TICKET "$PWD"; write "$(cat cache 2>/dev/null)"; echo warm >cache"#;

fn root_of(machine: &Machine) -> PathBuf {
    fs::read_link(machine.dir.join("agb/agent/worktrees")).unwrap()
}

fn build(machine: &Machine, id: &str) -> PathBuf {
    machine.plan("true", [ticket(id, &[])]);
    machine.run("run plan.json").exits(0);
    machine.await_mark(id).into()
}

#[test]
fn a_job_gets_short_plain_private_paths_whatever_the_home_and_tmpdir_are() {
    let (machine, _repo) =
        Machine::with_builder(r#"mark tmp "$TMPDIR"; mark tree "$PWD"; await go; write"#);
    machine.plan("true", [ticket("tax", &[])]);
    let run = machine.start("run plan.json");
    let [tmp, tree] = ["tmp", "tree"].map(|name| machine.await_mark(name));
    for path in [&tmp, &tree] {
        let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "/-".contains(letter);
        assert!(path.len() < 70 && path.chars().all(is_plain), "{path}");
    }
    UnixListener::bind(Path::new(&tmp).join("s".repeat(60))).unwrap();
    assert!(Path::new(&tree).starts_with(root_of(&machine)));
    assert!(machine.mirror_of(Path::new(&tree)).join("HEAD").exists());
    for folder in [&root_of(&machine), Path::new(&tmp).parent().unwrap()] {
        assert_eq!(folder.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    }
    machine.mark("go");
    run.finish().exits(0);
    assert_eq!(machine.folders_outside("tmp").len(), 0);
}

#[test]
fn an_agent_outlives_a_purge_and_follows_no_link_that_takes_its_folders_place() {
    let (machine, repo) = Machine::with_builder(SAY_WHERE);
    repo.commit(".gitignore", "cache\n");
    let _daemons = (machine.start_coordinator(), machine.start_agent());
    build(&machine, "before");
    for folder in machine.folders_outside("") {
        // This is done in one step, since the agent may be at work in the folder.
        fs::rename(&folder, folder.with_extension("gone")).unwrap();
    }
    build(&machine, "purged");

    let (root, trap) = (root_of(&machine), machine.dir.join("trap"));
    fs::create_dir(&trap).unwrap();
    fs::rename(&root, root.with_extension("replaced")).unwrap();
    symlink(&trap, &root).unwrap();
    let tree = build(&machine, "planted");
    fs::remove_file(&root).unwrap();
    assert!(tree.starts_with(root_of(&machine)) && !tree.starts_with(root), "{tree:?}");
    assert_eq!(fs::read_dir(trap).unwrap().count(), 0);
}

#[test]
fn a_worktree_whose_oldest_files_were_purged_is_not_used_again() {
    let (machine, repo) = Machine::with_builder(SAY_WHERE);
    repo.commit(".gitignore", "cache\n");
    let first = build(&machine, "first");
    assert_eq!(build(&machine, "second"), first);
    fs::remove_file(root_of(&machine).join(".unpurged")).unwrap();
    build(&machine, "third");
    assert_eq!(["second.txt", "third.txt"].map(|name| repo.read(name)), ["warm\n", "\n"]);
    assert!(!first.exists());
}

/// Release 0.1 kept worktrees beside the mirror, and their git state in it.
#[test]
fn the_worktrees_of_a_released_home_are_rescued_and_cleared() {
    let (machine, repo) =
        Machine::with_builder(r#"marked tree && { write; exit; }; mark tree "$PWD"; await never"#);
    machine.plan("true", [ticket("tax", &[])]);
    let mut run = machine.start("run plan.json");
    let tree = PathBuf::from(machine.await_mark("tree"));
    run.kill();
    agb_git::remove_folder(&root_of(&machine)).unwrap();
    fs::remove_file(machine.dir.join("agb/agent/worktrees")).unwrap();

    let (mirror, base) = (machine.mirror_of(&tree), repo.git("rev-parse main"));
    let names = [tree.file_name().unwrap(), "agb-proof-0000abcd".as_ref()];
    let [busy, idle] = names.map(|name| mirror.with_file_name(name));
    for old in [&busy, &idle] {
        let named = machine.write("name", old.to_str().unwrap());
        let hash = repo.git(&format!("hash-object '{}'", named.display()));
        let git_dir = mirror.join("worktrees").join(hash);
        for (file, line) in [
            (git_dir.join("HEAD"), base.clone()),
            (git_dir.join("commondir"), "../..".to_owned()),
            (git_dir.join("gitdir"), format!("{}/.git", old.display())),
            (old.join(".git"), format!("gitdir: {}", git_dir.display())),
        ] {
            machine.write(file.to_str().unwrap(), line + "\n");
        }
        repo.git(&format!("-C '{}' read-tree --reset -u HEAD", old.display()));
        fs::copy(git_dir.join("index"), git_dir.join("agb-index")).unwrap();
    }
    fs::write(busy.join("tax.txt"), "unsaved\n").unwrap();

    machine.run("run plan.json").exits(0);
    let rescued = format!("-C '{}' log --glob=refs/rescue --patch", mirror.display());
    assert_has(repo.git(&rescued), "+unsaved");
    assert!(!busy.exists() && !idle.exists());
}

#[test]
fn caches_count_and_go_after_the_worktrees_and_never_from_under_a_job() {
    let (machine, _repo) = Machine::with_builder(r#"mark tree "$PWD"; await go; write"#);
    machine.configure("guards.max_work_gb = 0.002");
    machine.plan("true", [ticket("tax", &[])]);
    let _daemons = (machine.start_coordinator(), machine.start_agent());
    let run = machine.start("run plan.json");
    let tree = PathBuf::from(machine.await_mark("tree"));
    let own = tree.with_file_name("cache").join("build/bulk");
    let others = root_of(&machine).join("other/cache/check/bulk");
    for file in [&own, &others] {
        machine.write(file.to_str().unwrap(), vec![1; 3_000_000]);
    }
    // This ticket's end triggers upkeep, while the first still has its worktree.
    machine.script("builder", "write");
    machine.plan("true", [ticket("cart", &[])]);
    fs::rename(machine.dir.join("plan.json"), machine.dir.join("cart.json")).unwrap();
    machine.run("run cart.json").exits(0);
    wait_until("the other project's caches to go", || !others.exists());
    assert!(own.exists());
    machine.mark("go");
    run.finish().exits(0);
    wait_until("the caches to go", || !own.exists());
    assert!(!tree.exists());
}

#[test]
fn caches_go_with_age() {
    let (machine, _repo) = Machine::with_builder(r#"mark tax "$PWD"; write"#);
    let tree = build(&machine, "tax");
    let [old, young] = ["old", "young"].map(|repo| root_of(&machine).join(repo).join("cache"));
    [&old, &young].iter().for_each(|cache| fs::create_dir_all(cache).unwrap());
    let long_ago = SystemTime::now() - Duration::from_hours(15 * 24);
    File::open(&old).unwrap().set_modified(long_ago).unwrap();
    let _daemons = (machine.start_coordinator(), machine.start_agent());
    wait_until("the old caches to go", || !old.exists());
    assert!(young.exists() && tree.exists());
}
