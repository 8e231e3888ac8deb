//! Two coordinators and three agents, each in a network of its own, work through 40 issues on a real
//! Gitea while the primary fails.

use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::process::Signal;
use serde_json::Value;

use crate::gitea::Gitea;
use crate::namespace::Namespace;
use crate::support::{Machine, Running, find_tool, wait_until};

const ISSUES: u64 = 40;
const TAKEOVER_AFTER: Duration = Duration::from_secs(5);
const READY: &str = "ready-for-agent";
const RELAY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/peers/relay.mjs");
/// From the 14th issue on, builds last until the standby leads.
const BUILDER: &str =
    r#"echo $AGB_TICKET >>"$MARKS/calls"; [ $AGB_TICKET -le 13 ] || await go; write"#;

struct Host {
    daemon: Running,
    machine: Machine,
    network: Namespace,
}

struct Fleet {
    primary: Host,
    standby: Host,
    agents: [Host; 3],
    _relays: [Running; 3],
    gitea: Gitea,
    _hub: Namespace,
}

impl Fleet {
    fn new() -> Self {
        let ((mut first, repo), mut second) = (Machine::with_builder(""), Machine::new());
        let (gitea, hub) = (Gitea::start(), Namespace::new());
        let settings = format!(
            "coordinator.listen = '10.0.1.2:7433'
             coordinator.takeover_after = '{}s'
             coordinator.lease_ttl = '6s'
             coordinator.scan_interval = '5s'
             projects.shop.dispatch = true
             projects.shop.gate.test = 'true'
             projects.shop.max_open_prs = 100
             agent.slots = 1
             pipeline.plan = false
             pipeline.review = false",
            TAKEOVER_AFTER.as_secs()
        );
        gitea.serve(&mut first, &repo, &settings);
        second.env.insert("SHOP_TOKEN", gitea.token().into());
        second
            .write("agb/agb.toml", "agent.name = 'tower'\ncoordinator.listen = '10.0.2.2:7433'\n");

        // Each coordinator has Gitea's port on its own loopback, which a cut takes away too.
        let (networks, socket) = ([1, 2].map(|n| hub.connect(n)), first.dir.join("gitea.sock"));
        let (socket, port) = (socket.to_str().unwrap(), gitea.port());
        let relay = |mut launcher: Command, ends: [&str; 2]| {
            let relay = Running::start(launcher.arg(find_tool("node")).arg(RELAY).args(ends));
            relay.await_stderr("listening");
            relay
        };
        let _relays = [
            relay(Command::new(find_tool("env")), [socket, port]),
            relay(networks[0].command(), [port, socket]),
            relay(networks[1].command(), [port, socket]),
        ];

        let [network, other] = networks;
        network.house(&mut first);
        other.house(&mut second);
        let primary = Host { daemon: first.start_coordinator(), machine: first, network };
        let agents = [3, 4, 5].map(|n| {
            let (mut machine, network) = (Machine::worker(BUILDER), hub.connect(n));
            network.house(&mut machine);
            let daemon = machine.start_agent_with(&format!(
                "--join {} --name box{n}",
                primary.machine.join_token("")
            ));
            Host { daemon, machine, network }
        });
        let daemon = second.start_daemon(
            "agb-coordinator",
            &format!("--standby --join {}", primary.machine.join_token("--standby")),
        );
        daemon.await_stderr("following the primary");
        let standby = Host { daemon, machine: second, network: other };
        Self { primary, standby, agents, _relays, gitea, _hub: hub }
    }

    fn await_pulls(&self, count: u64) {
        for number in 1..=count {
            wait_until(&format!("pull request {number}"), || {
                self.gitea.pull("shop", ISSUES + number).is_some() || {
                    sleep(Duration::from_millis(200));
                    false
                }
            });
        }
    }

    /// The primary suffers `fault` after ten pull requests, and is mended after twenty.
    fn survives(mut self, fault: fn(&mut Host), mend: fn(&mut Host)) {
        self.primary.machine.run("pool pause").exits(0);
        (0..ISSUES).for_each(|_| _ = self.gitea.create_issue("shop", "Work", "", &[READY]));
        self.primary.machine.run("pool resume").exits(0);
        self.await_pulls(10);

        let struck_at = Instant::now();
        fault(&mut self.primary);
        self.standby.daemon.await_stderr("taking over");
        self.agents.iter().for_each(|agent| agent.machine.mark("go"));
        self.standby.daemon.await_stderr(" started on box");
        let outage = struck_at.elapsed();
        self.await_pulls(20);
        mend(&mut self.primary);
        self.await_pulls(ISSUES);

        wait_until("one primary, and its standby", || {
            self.standby.machine.status()["standbys"][0]["online"] == true
        });
        for issue in 1..=ISSUES {
            wait_until("the claim to go", || self.gitea.labels("shop", issue) == [READY]);
            // The old primary may have been about to write one.
            assert!(matches!(self.gitea.comments("shop", issue).len(), 1 | 2), "#{issue}");
        }
        let issue_of = |pull: &Value| -> u64 {
            pull["head"]["label"].as_str().unwrap().rsplit('-').next().unwrap().parse().unwrap()
        };
        let mut proposed: Vec<_> = self.gitea.pulls("shop").iter().map(issue_of).collect();
        proposed.sort_unstable();
        assert_eq!(proposed, Vec::from_iter(1..=ISSUES));
        assert_eq!(self.primary.machine.status()["coordinator"]["term"], 2);
        let calls = self.agents.each_ref().map(|agent| agent.machine.await_mark("calls"));
        let builds = calls.iter().flat_map(|calls| calls.lines()).count() as u64;
        println!("dispatch resumed after {outage:.1?}; {builds} builds for {ISSUES} issues");
        // The new primary adopts the builds that agents still have. So it repeats at most the one
        // that each agent was handing in as the old primary failed.
        let most = ISSUES + self.agents.len() as u64;
        assert!(
            (ISSUES..=most).contains(&builds),
            "{builds} builds for {ISSUES} issues: {calls:?}"
        );
    }
}

#[test]
fn the_primary_is_killed() {
    Fleet::new()
        .survives(|host| host.daemon.kill(), |host| host.daemon = host.machine.start_coordinator());
}

#[test]
fn the_primary_is_frozen_and_thaws() {
    Fleet::new()
        .survives(|host| host.daemon.signal(Signal::STOP), |host| host.daemon.signal(Signal::CONT));
}

#[test]
fn the_primary_is_cut_from_the_standby_only() {
    Fleet::new().survives(|host| host.network.cut_from(2), |host| host.network.heal());
}

#[test]
fn the_primary_is_cut_from_everything() {
    Fleet::new().survives(|host| host.network.cut(), |host| host.network.heal());
}
