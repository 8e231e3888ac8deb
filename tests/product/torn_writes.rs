//! Kills agb before each of its writes in turn. Most of those moments are too brief to hit by
//! chance.
#![cfg(target_os = "linux")]

use std::path::PathBuf;
use std::process::Command;

use serde_json::json;
use tempfile::TempDir;

use crate::support::{Machine, Running, find_tool, ticket};

/// The compiled `kill_at.c`, which is preloaded into agb to kill it.
struct Killer {
    library: PathBuf,
    _scratch: TempDir,
}

impl Killer {
    fn new() -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let library = scratch.path().join("kill_at.so");
        let cc = find_tool("cc");
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/product/kill_at.c");
        let mut compile = Command::new(&cc);
        // The assembler and the linker are beside it.
        compile.env_clear().env("PATH", cc.canonicalize().unwrap().parent().unwrap());
        compile.args(["-shared", "-fPIC", source, "-ldl", "-o"]).arg(&library);
        Running::start(&mut compile).finish().exits(0);
        Self { library, _scratch: scratch }
    }

    /// Runs `line` to be killed at write number `moment`, and returns whether it made that many.
    fn kills(&self, machine: &Machine, line: &str, moment: u32) -> bool {
        eprintln!("killing `{line}` at write {moment}");
        let mut command = machine.agbctl(line);
        command.env("LD_PRELOAD", &self.library).env("KILL_UNDER", &machine.dir);
        let done = Running::start(command.env("KILL_AT", moment.to_string())).finish();
        if done.code.is_some() {
            done.exits(0);
            assert!(moment > 1, "the library saw no write");
        }
        done.code.is_none()
    }
}

#[test]
fn a_store_that_was_killed_while_it_was_made_opens() {
    let killer = Killer::new();
    for moment in 1.. {
        let (machine, _repo) = Machine::with_builder("write");
        if !killer.kills(&machine, "pool pause", moment) {
            break;
        }
        machine.run("pool pause").exits(0);
        let _coordinator = machine.start_coordinator();
        assert_eq!(machine.status()["coordinator"]["state"], "PAUSED");
    }
}

#[test]
fn a_store_that_was_killed_while_it_was_opened_or_changed_has_lost_nothing() {
    let killer = Killer::new();
    let (machine, _repo) = Machine::with_builder("write");
    machine.plan("true", [ticket("tax", &[])]);
    machine.run("run plan.json").exits(0);
    for moment in 1.. {
        // sled rewrites its snapshot on opening only if there has been a commit.
        machine.run("pool pause").exits(0);
        machine.run("pool resume").exits(0);
        if !killer.kills(&machine, "pool pause", moment) {
            break;
        }
        assert_eq!(machine.why("tax")["phase"], "merged");
    }
}

#[test]
#[ignore = "it takes minutes, so .ci/full runs it"]
fn a_run_that_was_killed_at_any_write_lands_its_ticket_once() {
    let killer = Killer::new();
    for moment in 1.. {
        let (machine, repo) = Machine::with_builder("write");
        machine.plan("true", [ticket("tax", &[])]);
        if !killer.kills(&machine, "run plan.json", moment) {
            break;
        }
        assert_eq!(machine.run("run plan.json").json(0)["merged"], json!(["tax"]));
        assert_eq!(repo.landed(), ["tax"]);
        assert_eq!(machine.why("tax")["strikes"], 0);
        repo.assert_clean();
        assert_eq!(machine.folders_outside("tmp").len(), 0);
    }
}
