//! A coordinator, an agent and a checkout whose disks really fill up.

use serde_json::json;

use crate::namespace::Namespace;
use crate::support::{Machine, Repo, Running, assert_has, find_tool, ticket, unscoped, wait_until};

/// A machine with a small disk of its own at `folder`.
struct Cramped {
    machine: Machine,
    repo: Repo,
    namespace: Namespace,
    disk: String,
}

impl Cramped {
    fn new(folder: &str, builder: &str) -> Self {
        let (mut machine, repo) = Machine::with_builder(builder);
        let namespace = Namespace::new();
        let disk = format!("'{}'", machine.dir.join(folder).display());
        namespace.run(&format!("mkdir -p {disk}; mount -t tmpfs -o size=16m tmpfs {disk}"));
        namespace.house(&mut machine);
        machine.plan("true", [ticket("first", &[]), ticket("second", &["first"])]);
        Self { machine, repo, namespace, disk }
    }

    fn fill(&self) {
        self.namespace.run(&format!("! cat /dev/zero >{}/filler", self.disk));
    }

    fn free(&self) {
        self.namespace.run(&format!("rm {}/filler", self.disk));
    }
}

/// The folder of the worktrees, for a home that has a space in its path.
const WORKTREES: &str = "/var/tmp";

const BUILDER: &str = r#"echo $AGB_TICKET >>"$MARKS/calls"; write "$(yes | head -c 100000)"
    [ $AGB_TICKET = first ] || { mark second; await go; }"#;

#[test]
fn a_coordinator_on_a_full_disk_loses_nothing_that_it_acknowledged_and_recovers_by_itself() {
    for is_killed in [false, true] {
        let cramped = Cramped::new("agb/coordinator", BUILDER);
        let machine = &cramped.machine;
        machine.configure("coordinator.listen = '127.0.0.1:7433'");
        let mut coordinator = machine.start_coordinator();
        let _agent = machine.start_agent();
        let run = machine.start("run plan.json");
        machine.await_mark("second");
        let events = machine.run("leases --since 0 --json").stdout;
        let mut tokens = vec![machine.join_token("")];

        cramped.fill();
        machine.mark("go");
        // Writes go through for as long as the store's last page has room.
        loop {
            let mut command = machine.start("join-token");
            let is_stuck = || coordinator.stderr().contains("could not write the store");
            wait_until("an answer", || command.has_ended() || is_stuck());
            if !command.has_ended() {
                break;
            }
            tokens.push(command.finish().exits(0).stdout.clone());
        }
        if is_killed {
            coordinator.kill();
        }
        cramped.free();
        if is_killed {
            coordinator = machine.start_coordinator();
        }

        assert!(machine.run("leases --since 0 --json").exits(0).stdout.starts_with(&events));
        for (n, token) in tokens.iter().enumerate() {
            machine.run(&format!("--home home{n} join {token}")).exits(0);
        }
        assert_eq!(machine.why("first")["phase"], "merged");
        run.finish().exits(0);
        assert_eq!(
            (cramped.repo.landed().len(), machine.await_mark("calls").as_str()),
            (2, "first\nsecond")
        );
        drop(coordinator);
    }
}

#[test]
fn an_agent_on_a_full_disk_costs_no_strike_and_works_again_when_there_is_room() {
    for folder in ["agb/agent", WORKTREES] {
        let cramped = Cramped::new(folder, BUILDER);
        let machine = &cramped.machine;
        let _daemons = (machine.start_coordinator(), machine.start_agent());
        let run = machine.start("run plan.json");
        machine.await_mark("second");
        cramped.fill();
        machine.mark("go");
        run.await_stderr("no strike");
        cramped.free();
        run.finish().exits(0);
        assert_eq!(
            (cramped.repo.landed().len(), &machine.why("second")["strikes"]),
            (2, &json!(0))
        );
    }
}

/// The checkout has room for the landing's objects, which are small, and not for its file.
#[test]
fn a_checkout_on_a_full_disk_keeps_whole_files_and_follows_when_there_is_room() {
    for setup in
        ["git clone shop small/shop", "git -C shop worktree add --force ../small/shop main"]
    {
        let cramped = Cramped::new("small", "yes | head -c 900000 >README.md");
        let Cramped { machine, namespace, disk, .. } = &cramped;
        let shell = |script: &str| {
            // The folder that it starts in was opened outside, where the disk is not mounted.
            let script = format!("cd '{}'; {script}", machine.dir.display());
            let done = Running::start(machine.command(find_tool("sh")).args(["-ec", &script]));
            let done = done.finish();
            done.exits(0).stdout.clone()
        };
        shell(setup);
        let tickets = [unscoped("tax", &[])];
        let plan = json!({ "repo": "small/shop", "gate": { "test": "true" }, "tickets": tickets });
        machine.write("plan.json", plan.to_string());
        cramped.fill();
        namespace.run(&format!("truncate --size=-400K {disk}/filler"));

        let run = machine.start("run plan.json");
        machine.await_reason("tax", "could not write");
        assert_eq!(shell("cat small/shop/README.md"), "A shop.\n");
        cramped.free();
        run.finish().exits(0);
        assert_eq!(shell("cat small/shop/README.md").len(), 900_000);
        assert_eq!(shell("git -C small/shop status --porcelain"), "");
    }
}

#[test]
fn a_job_that_fills_the_disk_is_ended_and_its_bulk_removed_and_the_others_land() {
    let endless = "while :; do yes | head -c 500000 >>debug.log; sleep 0.02; done";
    for (builder, gate, who) in [
        (
            format!("write; [ $AGB_TICKET != greedy ] || {endless}"),
            "true".to_owned(),
            "the builder",
        ),
        ("write".to_owned(), format!("[ ! -e greedy.txt ] || {endless}"), "the test gate"),
    ] {
        let Cramped { machine, repo, namespace, disk } = &Cramped::new(WORKTREES, &builder);
        repo.commit(".gitignore", "*.log\n");
        machine.configure(crate::support::ONE_CHANCE);
        machine.plan(&gate, [ticket("greedy", &[]), ticket("a", &[]), ticket("b", &["a"])]);
        let report = machine.run("run plan.json").json(2);
        let reason = report["failed"]["greedy"].as_str().unwrap();
        assert!(reason.starts_with(who) && reason.contains("more than the disk"), "{reason}");
        assert_eq!(repo.landed(), ["a", "b"]);
        namespace.run(&format!("! ls {disk}/agb-*/*/*/debug.log"));
    }
}

#[test]
fn the_disk_guard_goes_by_the_disk_of_the_worktrees() {
    let Cramped { machine, .. } = &Cramped::new(WORKTREES, "write");
    machine.configure("guards.min_disk_gb = 0.1");
    let _daemons = (machine.start_coordinator(), machine.start_agent());
    let _run = machine.start("run plan.json");
    machine.await_reason("first", "0.016 GB free on mini, minimum 0.1");
}

#[test]
fn a_job_that_fills_the_disk_from_its_home_or_its_caches_is_ended_too() {
    for file in ["~/debug.log", "~/.cache/debug.log"] {
        let endless = format!("while :; do yes | head -c 500000 >>{file}; sleep 0.02; done");
        let builder = format!("write; [ $AGB_TICKET != greedy ] || {endless}");
        let Cramped { machine, repo, .. } = &Cramped::new(WORKTREES, &builder);
        machine.configure(&format!("{}agent.slots = 1", crate::support::ONE_CHANCE));
        machine.plan("true", [ticket("greedy", &[]), ticket("a", &[])]);
        let report = machine.run("run plan.json").json(2);
        assert_has(report["failed"]["greedy"].as_str().unwrap(), "more than the disk");
        assert_eq!(repo.landed(), ["a"]);
    }
}
