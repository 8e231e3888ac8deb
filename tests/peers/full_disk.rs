//! A coordinator and an agent whose disks really fill up.

use serde_json::json;

use crate::namespace::Namespace;
use crate::support::{Machine, Repo, ticket, wait_until};

/// A machine with a small disk of its own at `folder`.
struct Cramped {
    machine: Machine,
    repo: Repo,
    namespace: Namespace,
    disk: String,
}

impl Cramped {
    fn new(folder: &str, builder: &str) -> Self {
        let ((mut machine, repo), namespace) = (Machine::with_builder(builder), Namespace::new());
        let disk = format!("'{}'", machine.dir.join(folder).display());
        namespace.run(&format!("mkdir {disk}; mount -t tmpfs -o size=16m tmpfs {disk}"));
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

const BUILDER: &str = r#"echo $AGB_TICKET >>"$MARKS/calls"; write "$(yes | head -c 100000)"
    [ $AGB_TICKET = first ] || { mark second; await go; }"#;

#[test]
fn a_coordinator_on_a_full_disk_loses_nothing_that_it_acknowledged_and_recovers_by_itself() {
    for is_killed in [false, true] {
        let cramped = Cramped::new("agb/coordinator", BUILDER);
        let machine = &cramped.machine;
        let (mut coordinator, _agent) = (machine.start_coordinator(), machine.start_agent());
        let run = machine.start("run plan.json");
        machine.await_mark("second");
        let events = machine.run("leases --since 0 --json").stdout;

        cramped.fill();
        machine.mark("go");
        // A write goes through for as long as the store's last page has room.
        let mut commands =
            ["pool pause", "pool resume"].into_iter().cycle().map(|it| (it, machine.start(it)));
        let mut acknowledged = "pool resume";
        let (unanswered, mut waiting) = loop {
            let (line, mut command) = commands.next().unwrap();
            let is_stuck = || {
                coordinator.stderr().contains("No space left on device")
                    && coordinator.stderr().contains("cannot go on")
            };
            wait_until("an answer", || command.has_ended() || is_stuck());
            if is_stuck() {
                break (line, command);
            }
            command.finish().exits(0);
            acknowledged = line;
        };
        waiting.kill();
        if is_killed {
            coordinator.kill();
        }
        cramped.free();
        if is_killed {
            coordinator = machine.start_coordinator();
        }

        assert!(machine.run("leases --since 0 --json").exits(0).stdout.starts_with(&events));
        assert_ne!(acknowledged, unanswered);
        assert_eq!(machine.why("first")["phase"], "merged");
        machine.run("pool resume").exits(0);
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
    let cramped = Cramped::new("agb/agent", BUILDER);
    let machine = &cramped.machine;
    machine.configure("guards.min_disk_gb = 0.001");
    let _daemons = (machine.start_coordinator(), machine.start_agent());
    let run = machine.start("run plan.json");
    machine.await_mark("second");
    cramped.fill();
    machine.mark("go");
    run.await_stderr("no strike");
    cramped.free();
    run.finish().exits(0);
    assert_eq!((cramped.repo.landed().len(), &machine.why("second")["strikes"]), (2, &json!(0)));
}
