//! A second coordinator: following, a clean handover, a takeover, and leaving.

use std::net::SocketAddr;

use rustix::process::Signal;
use serde_json::json;

use super::Shop;
use crate::support::{LISTEN, Machine, Running, assert_has, reserved_address, ticket, wait_until};

const BUILDER: &str = r#"echo $AGB_TICKET >>"$MARKS/calls"; await go-$AGB_TICKET; write"#;

/// A primary that has an agent of its own, and a standby that follows it.
struct Pair {
    /// This field is first, so that it ends before its home and the forge's repository are removed.
    standby: Running,
    second: Machine,
    shop: Shop,
}

impl Pair {
    fn new(takeover_after: &str) -> Self {
        Self::with(takeover_after, &format!("coordinator.listen = '{}'", reserved_address()))
    }

    fn with(takeover_after: &str, standbys_settings: &str) -> Self {
        let mut shop = Shop::new(BUILDER, "");
        let address = reserved_address();
        let settings = format!(
            "coordinator.listen = '{address}'\ncoordinator.takeover_after = '{takeover_after}'"
        );
        shop.machine.configure(&shop.github.settings(&settings));
        shop.start();
        let mut second = Machine::new();
        second.env.insert("GH_TOKEN", shop.machine.env["GH_TOKEN"].clone());
        second.write("agb/agb.toml", format!("agent.name = 'tower'\n{standbys_settings}\n"));
        let token = shop.machine.join_token("--standby");
        let standby = second.start_daemon("agb-coordinator", &format!("--standby --join {token}"));
        standby.await_stderr("following the primary");
        await_following(&shop.machine);
        Self { standby, second, shop }
    }

    fn start_building(&self) -> u64 {
        let issue = self.shop.github.hub().ready("Work", "");
        self.shop.machine.await_mark(&format!("prompt-{issue}"));
        issue
    }

    fn finish_building(&self, issue: u64) {
        self.shop.machine.mark(&format!("go-{issue}"));
        self.shop.github.await_pull(issue);
    }
}

fn await_following(primary: &Machine) {
    wait_until("a standby", || primary.status()["standbys"][0]["online"] == true);
}

fn role_of(machine: &Machine) -> String {
    let coordinator = &machine.status()["coordinator"];
    format!("{} in term {}", coordinator["role"].as_str().unwrap_or_default(), coordinator["term"])
}

/// A standby reports before it has its copy, and with that the term.
#[track_caller]
fn await_role(machine: &Machine, role: &str) {
    wait_until(role, || role_of(machine) == role);
}

#[test]
fn pausing_the_scanner_hands_over_with_a_build_under_way_and_back_again() {
    let pair = Pair::new("10m");
    let Pair { shop, second, .. } = &pair;
    let first = pair.start_building();
    await_role(second, "standby in term 1");
    assert_has(
        shop.machine.dashboard().ask("GET /metrics", "").into_body(),
        "agb_standby_ready{standby=\"tower-coordinator\"} 1",
    );
    second.run("pool pause").refuses("this home is a standby");
    second.await_reason("1", "mini");

    assert_has(&shop.machine.run("scanner pause").exits(0).stdout, "has taken over, in term 2");
    await_following(second);
    await_role(&shop.machine, "standby in term 2");
    assert_eq!(role_of(second), "primary in term 2");
    pair.finish_building(first);

    let next = pair.start_building();
    assert_has(
        &second.run("scanner pause").exits(0).stdout,
        "mini-coordinator has taken over, in term 3",
    );
    pair.finish_building(next);
    assert_eq!(shop.machine.await_mark("calls"), format!("{first}\n{next}"));
    assert_eq!(shop.machine.why("1")["phase"], "in-review");
}

#[test]
fn a_standby_takes_over_from_a_killed_primary_which_returns_as_the_standby() {
    let mut pair = Pair::new("4s");
    let worker = Machine::worker(BUILDER);
    pair.shop.daemons.pop();
    let _agent =
        worker.start_agent_with(&format!("--join {} --name box", pair.shop.machine.join_token("")));
    let issue = pair.shop.github.hub().ready("Work", "");
    worker.await_mark("calls");
    pair.shop.machine.run("pool pause").exits(0);
    pair.shop.machine.plan("true", [ticket("tax", &[])]);
    let _run = pair.shop.machine.start("run plan.json");
    pair.second.await_reason("tax", "");

    pair.shop.daemons[0].kill();
    worker.mark(&format!("go-{issue}"));
    pair.standby.await_stderr("taking over, in term 2");
    pair.shop.github.await_state("a pull request", |hub| hub.pull_for(issue).is_some());
    assert_eq!(worker.await_mark("calls"), "1");
    pair.second.run("pool resume").exits(0);
    pair.second.await_reason("tax", "its repository is only on mini-coordinator");

    pair.shop.daemons[0] = pair.shop.machine.start_coordinator();
    await_following(&pair.second);
    await_role(&pair.shop.machine, "standby in term 2");
    assert_eq!(
        pair.shop.github.hub().writes().filter(|write| write.url.ends_with("/pulls")).count(),
        1
    );
}

#[test]
fn without_its_witness_a_primary_publishes_nothing_and_a_standby_does_not_lead() {
    let pair = Pair::new("10m");
    let Pair { shop, second, .. } = &pair;
    let issue = pair.start_building();
    let (place, away) = (&shop.github.repo.path, shop.machine.dir.join("away.git"));
    std::fs::rename(place, &away).unwrap();
    assert_eq!(shop.await_status("problems", "nothing is scanned or published")["health"], "red");
    let pause = shop.machine.start("scanner pause");
    shop.await_status("problems", "could not read the witness");
    pair.standby.await_stderr("it cannot take over");
    await_role(second, "standby in term 1");

    std::fs::rename(&away, place).unwrap();
    pause.finish().exits(0);
    pair.finish_building(issue);
}

#[test]
fn a_revoked_standby_never_takes_over_and_can_leave() {
    let Pair { mut shop, second, standby } = Pair::new("4s");
    let name = shop.machine.status()["standbys"][0]["name"].as_str().unwrap().to_owned();
    shop.machine.run("agents revoke mini-coordinator").refuses("is this coordinator");
    standby.signal(Signal::STOP);
    shop.machine.run(&format!("agents revoke {name}")).exits(0);
    assert_eq!(shop.machine.status()["standbys"], json!([]));
    shop.daemons.clear();
    standby.signal(Signal::CONT);
    wait_until("it to stay a standby", || {
        ["it has yet to get a copy from mini-coordinator", "will not take over", "has been revoked"]
            .iter()
            .any(|part| standby.stderr().contains(part))
    });

    second.run("leave").refuses("stop it first");
    standby.stop(Signal::TERM).exits(0);
    second.run("leave").exits(0);
    assert_eq!(second.status()["tickets"], json!([]));
}

#[test]
fn a_standby_that_has_no_port_chooses_one_and_writes_it_down() {
    let pair = Pair::with("10m", "");
    let settings: toml_edit::DocumentMut = pair.second.read("agb/agb.toml").parse().unwrap();
    let address: SocketAddr = settings["coordinator"]["listen"].as_str().unwrap().parse().unwrap();
    assert!(address.ip().is_loopback() && address.port() != 0, "{address}");
    assert_has(pair.standby.stderr(), &format!("Set coordinator.listen to {address}"));
}

#[test]
fn a_fleet_with_no_witness_gets_no_standby() {
    let machine = Machine::new();
    machine.configure(LISTEN);
    machine.start_daemon("agb-coordinator", "--standby").finish().refuses("has joined no primary");
    let _coordinator = machine.start_coordinator();
    machine.run("join-token --standby").refuses("a standby needs a witness");
}
