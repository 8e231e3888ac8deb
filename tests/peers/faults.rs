//! A fleet of real processes on a real network, with each party cut off, frozen and killed.

use std::thread::sleep;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::namespace::Namespace;
use crate::support::{Machine, Repo, Running, assert_has, find_tool, is_alive, ticket, wait_until};

const LEASE_TTL: Duration = Duration::from_secs(3);
const BUILDER: &str =
    r#"echo call >>"$MARKS/calls"; write $AGB_AGENT; mark builder $$; await built"#;
const GATE: &str = "mark gate $$; await gated";

struct Fleet {
    primary: Machine,
    repo: Repo,
    coordinator: Running,
    network: Namespace,
}

struct Worker {
    agent: Running,
    machine: Machine,
    network: Namespace,
}

impl Fleet {
    fn new(tickets: impl IntoIterator<Item = Value>) -> Self {
        let (mut primary, repo) = Machine::with_builder("");
        let network = Namespace::new();
        network.house(&mut primary);
        let ttl = LEASE_TTL.as_secs();
        primary.configure(&format!(
            "coordinator.listen = '0.0.0.0:7433'\ncoordinator.lease_ttl = '{ttl}s'\nagent.slots = 2"
        ));
        primary.plan("gate", tickets);
        Self { coordinator: primary.start_coordinator(), primary, repo, network }
    }

    /// Adds a worker. Its builder waits for the mark `built` and its gate for `gated`, unless
    /// `marks` already has them.
    fn add(&self, n: u8, name: &str, marks: &[&str]) -> Worker {
        let mut machine = Machine::worker(BUILDER);
        let network = self.network.connect(n);
        network.house(&mut machine);
        machine.script("gate", GATE);
        marks.iter().for_each(|mark| machine.mark(mark));
        let agent = machine
            .start_agent_with(&format!("--join {} --name {name}", self.primary.join_token("")));
        Worker { agent, machine, network }
    }

    fn events(&self) -> Vec<String> {
        let lines = self.primary.run("leases --since 0 --json").stdout;
        let events = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        events
            .map(|event| {
                ["event", "task", "agent"]
                    .map(|key| event[key].as_str().unwrap().to_owned())
                    .join(" ")
            })
            .collect()
    }

    fn await_event(&self, event: &str) {
        wait_until(event, || self.events().iter().any(|seen| seen == event));
    }

    /// Asserts that `tax` lands once, as `agent` wrote it, with no strike and no lease left.
    #[track_caller]
    fn ends_with_the_work_of(&self, run: Running, agent: &str) {
        run.finish().exits(0);
        assert_eq!((self.repo.landed().len(), self.repo.read("tax.txt").trim_end()), (1, agent));
        assert_eq!(
            (&self.primary.why("tax")["strikes"], &self.primary.status()["leases"]),
            (&json!(0), &json!([]))
        );
    }
}

impl Worker {
    fn await_empty_spool(&self) {
        let spool = self.machine.dir.join("agb/worker/spool");
        wait_until("an empty spool", || std::fs::read_dir(&spool).unwrap().next().is_none());
    }
}

#[test]
fn a_partitioned_workers_ticket_goes_on_elsewhere_from_its_checkpoint() {
    let fleet = Fleet::new([ticket("tax", &[])]);
    let lost = fleet.add(1, "lost", &["built"]);
    let run = fleet.primary.start("run plan.json");
    let gate = lost.machine.await_mark("gate");
    wait_until("the checkpoint", || fleet.primary.why("tax")["phase"] == "gating");
    lost.network.cut();
    let other = fleet.add(2, "other", &["built", "gated"]);
    fleet.ends_with_the_work_of(run, "lost");
    assert_eq!(
        fleet.events()[..3],
        ["granted build lost", "expired build lost", "granted build other"]
    );
    assert_eq!(other.machine.marked("calls"), None);

    assert!(is_alive(&gate));
    lost.network.heal();
    lost.machine.await_exit_of(&gate);
    lost.await_empty_spool();
}

#[test]
fn a_result_made_during_a_partition_waits_in_the_spool_even_through_a_reboot() {
    let fleet = Fleet::new([ticket("tax", &[])]);
    let mut worker = fleet.add(1, "tower", &["gated"]);
    let run = fleet.primary.start("run plan.json");
    worker.machine.await_mark("builder");
    worker.network.cut();
    worker.machine.mark("built");
    fleet.await_event("expired build tower");
    let spool = worker.machine.dir.join("agb/worker/spool");
    let record =
        std::fs::read_dir(spool).unwrap().next().unwrap().unwrap().path().join("task.json");
    wait_until("the result", || std::fs::read_to_string(&record).unwrap().contains("candidate"));
    drop(worker.agent);
    worker.agent = worker.machine.start_daemon("agb-agent", "");
    worker.network.heal();
    fleet.ends_with_the_work_of(run, "tower");
    assert_eq!(
        (worker.machine.await_mark("calls"), &fleet.primary.why("tax")["attempts"]),
        ("call".into(), &json!(1))
    );
}

#[test]
fn a_frozen_lease_holder_that_thaws_after_reassignment_publishes_nothing() {
    let fleet = Fleet::new([ticket("tax", &[])]);
    let frozen = fleet.add(1, "frozen", &["gated"]);
    let run = fleet.primary.start("run plan.json");
    let builder = frozen.machine.await_mark("builder");
    frozen.agent.signal(Signal::STOP);
    frozen.machine.mark("built");
    frozen.machine.await_exit_of(&builder);
    let other = fleet.add(2, "other", &["gated"]);
    other.machine.await_mark("builder");
    frozen.agent.signal(Signal::CONT);
    frozen.await_empty_spool();
    assert_eq!(fleet.repo.landed(), [""; 0]);
    other.machine.mark("built");
    fleet.ends_with_the_work_of(run, "other");
}

#[test]
fn a_coordinator_that_sleeps_and_then_is_killed_loses_no_build_and_no_event() {
    let mut fleet = Fleet::new([ticket("tax", &[])]);
    let worker = fleet.add(1, "tower", &["gated"]);
    let run = fleet.primary.start("run plan.json");
    let mut laptop = Machine::new();
    worker.network.house(&mut laptop);
    laptop.run(&format!("join {}", fleet.primary.join_token("--operator"))).exits(0);
    let watch = laptop.start("leases --watch --json");
    let builder = worker.machine.await_mark("builder");
    wait_until("the first event", || !watch.json_lines().is_empty());

    fleet.coordinator.signal(Signal::STOP);
    worker.agent.await_stderr("lost the coordinator");
    sleep(LEASE_TTL);
    fleet.coordinator.signal(Signal::CONT);
    wait_until("the worker's return", || worker.agent.stderr().matches("connected to").count() > 1);
    assert!(is_alive(&builder));

    drop(fleet.coordinator);
    worker.machine.mark("built");
    sleep(LEASE_TTL);
    fleet.coordinator = fleet.primary.start_coordinator();
    fleet.ends_with_the_work_of(run, "tower");
    assert_eq!(
        fleet.events(),
        [
            "granted build tower",
            "released build tower",
            "granted check tower",
            "released check tower"
        ]
    );
    wait_until("every event", || watch.json_lines().len() == 4);
    assert_eq!(watch.stdout(), fleet.primary.run("leases --since 0 --json").stdout);
}

#[test]
fn a_restarted_worker_ends_its_orphans_and_rescues_their_work() {
    let fleet = Fleet::new([ticket("tax", &[])]);
    let mut worker = fleet.add(1, "tower", &["gated"]);
    worker
        .machine
        .script("builder", "write $AGB_ATTEMPT; mark keeper $PPID; mark builder $$; await built");
    let run = fleet.primary.start("run plan.json");
    let builder = worker.machine.await_mark("builder");
    worker.agent.signal(Signal::STOP);
    worker.network.run(&format!("kill -9 {}", worker.machine.await_mark("keeper")));
    drop(worker.agent);
    assert!(is_alive(&builder));

    fleet.primary.run("pool pause").exits(0);
    worker.agent = worker.machine.start_agent();
    assert!(!is_alive(&builder));
    worker.await_empty_spool();
    let kept = &fleet.primary.why("tax")["keptWork"];
    let mirror = kept["repo"].as_str().unwrap();
    let name = kept["ref"].as_str().unwrap();
    assert_eq!(fleet.repo.git(&format!("-C '{mirror}' show {name}:tax.txt")), "1");
    worker.machine.mark("built");
    fleet.primary.run("pool resume").exits(0);
    fleet.ends_with_the_work_of(run, "2");
}

#[test]
fn a_fetch_that_lasts_three_lease_periods_expires_nothing() {
    let fleet = Fleet::new([ticket("tax", &[])]);
    let worker = fleet.add(1, "tower", &["built", "gated"]);
    let git = find_tool("git");
    let seconds = 3 * LEASE_TTL.as_secs();
    let slow = format!(
        r#"case "$*" in *index-pack*) marked slow || {{ mark slow; sleep {seconds}; }}; esac"#
    );
    worker.machine.script("git", &format!(r#"{slow}; exec '{}' "$@""#, git.display()));
    fleet.ends_with_the_work_of(fleet.primary.start("run plan.json"), "tower");
    assert!(worker.machine.marked("slow").is_some());
    assert_eq!(fleet.events().len(), 4);
}

#[test]
fn a_drain_settles_the_leases_of_a_worker_that_is_cut_off() {
    let fleet = Fleet::new([ticket("tax", &[])]);
    let worker = fleet.add(1, "tower", &["gated"]);
    let run = fleet.primary.start("run plan.json");
    let builder = worker.machine.await_mark("builder");
    worker.network.cut();
    assert_eq!(fleet.primary.run("pool drain --grace 100ms").json(0)["ok"], true);
    assert_has(run.finish().json(2)["stopped"].to_string(), "drained");
    worker.network.heal();
    worker.machine.await_exit_of(&builder);
    worker.await_empty_spool();
    assert!(fleet.primary.why("tax")["keptWork"].is_object());
}

/// Set `AGB_FAULT_SEEDS=20` to try more seeds.
#[test]
fn a_run_lands_each_ticket_once_through_one_fault_after_another() {
    for seed in 0..std::env::var("AGB_FAULT_SEEDS").map_or(1, |count| count.parse().unwrap()) {
        let ids: Vec<_> = (0..30).map(|n| format!("t{n:02}")).collect();
        let needs = |n: usize| n.checked_sub(3).map(|index| ids[index].as_str());
        let mut fleet =
            Fleet::new(ids.iter().enumerate().map(|(n, id)| ticket(id, needs(n).as_slice())));
        let mut workers = [(1, "a"), (2, "b")].map(|(n, name)| fleet.add(n, name, &["gated"]));
        workers.iter().for_each(|worker| worker.machine.script("builder", "sleep 0.5; write"));
        let mut dice = fastrand::Rng::with_seed(seed);
        let mut faults = [0, 1, 2, 3, 4, 5];
        dice.shuffle(&mut faults);

        let mut run = fleet.primary.start("run plan.json");
        for fault in faults {
            let landed = fleet.repo.landed().len();
            wait_until("a landing", || fleet.repo.landed().len() > landed || run.has_ended());
            sleep(Duration::from_millis(dice.u64(..500)));
            let worker = &mut workers[dice.usize(..2)];
            let outage = LEASE_TTL.mul_f64(0.5 + dice.f64());
            match fault {
                0 | 1 => {
                    let network = [&worker.network, &fleet.network][fault];
                    network.cut();
                    sleep(outage);
                    network.heal();
                }
                2 | 3 => {
                    let party = [&worker.agent, &fleet.coordinator][fault - 2];
                    party.signal(Signal::STOP);
                    sleep(outage);
                    party.signal(Signal::CONT);
                }
                4 => {
                    worker.agent.kill();
                    worker.agent = worker.machine.start_agent();
                }
                _ => {
                    fleet.coordinator.kill();
                    fleet.coordinator = fleet.primary.start_coordinator();
                }
            }
        }
        assert_eq!(run.finish().json(0)["merged"], json!(ids), "seed {seed}");
        let mut landed = fleet.repo.landed();
        landed.sort();
        assert_eq!(landed, ids, "seed {seed}");
        fleet.repo.assert_clean();
        workers.iter().for_each(Worker::await_empty_spool);
    }
}
