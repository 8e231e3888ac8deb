//! Machines that join over TCP, on loopback.

use std::fs;

use rustix::process::Signal;
use serde_json::json;

use crate::support::{LISTEN, Machine, assert_has, ticket, wait_until};

#[test]
fn a_worker_with_only_a_token_builds_and_remembers_its_coordinator() {
    let (primary, repo) = Machine::with_builder("");
    primary.configure(LISTEN);
    primary.plan("true", [ticket("tax", &[])]);
    let _coordinator = primary.start_coordinator();
    let (worker, token) = (Machine::worker("write $AGB_AGENT"), primary.join_token(""));
    assert!(token.starts_with("agb://") && token.contains("@127.0.0.1:"), "{token}");
    worker.start_agent_with(&format!("--join {token}")).stop(Signal::TERM).exits(0);
    worker.start_agent_with(&format!("--join {token}")).stop(Signal::KILL);

    let _agent = worker.start_agent();
    primary.run("run plan.json").exits(0);
    let agent = &primary.run("agents --json").json(0)["agents"][0];
    assert_eq!(repo.read("tax.txt").trim_end(), agent["name"]);
    assert_eq!(
        (&agent["enrolled"], &agent["programs"]),
        (&json!(true), &json!(["builder", "git"]))
    );
    assert_has(&worker.run("status").stdout, "of the coordinator at 127.0.0.1:");
    assert!(!worker.dir.join("agb/agb.toml").exists());
}

#[test]
fn with_no_coordinator_running_join_token_can_stay_for_the_worker() {
    let primary = Machine::new();
    let invite = primary.start("join-token --listen 127.0.0.1:0 --wait");
    invite.await_stderr("On the other machine");
    let worker = Machine::new();
    let _agent = worker.start_agent_with(&format!("--join {} --name tower", invite.stdout()));
    assert_has(&invite.finish().exits(0).stderr, "tower has joined.");
    assert_has(&primary.run("join-token --wait --ttl 1ms").exits(1).stderr, "has expired");
}

#[test]
fn workers_with_one_host_name_get_different_names_and_share_the_work() {
    let (primary, repo) = Machine::with_builder("");
    primary.configure(&format!("{LISTEN}\nagent.slots = 1"));
    primary.plan("true", [ticket("tax", &[]), ticket("cart", &[])]);
    let _coordinator = primary.start_coordinator();
    let workers = [(); 2].map(|()| Machine::worker("mark started; await go; write $AGB_AGENT"));
    let _agents = workers
        .each_ref()
        .map(|worker| worker.start_agent_with(&format!("--join {}", primary.join_token(""))));
    let run = primary.start("run plan.json");
    workers.iter().for_each(|worker| _ = worker.await_mark("started"));
    workers.iter().for_each(|worker| worker.mark("go"));
    run.finish().exits(0);
    assert_ne!(repo.read("tax.txt"), repo.read("cart.txt"));
}

#[test]
fn join_token_turns_listening_on_only_when_told_to_and_keeps_the_files_comments() {
    let primary = Machine::new();
    let settings = primary.write(
        "agb/agb.toml",
        "\u{feff}# Mine.\r\n[coordinator]\r\nlease_ttl = '20s' # Slow Wi-Fi.\r\n",
    );
    let _coordinator = primary.start_coordinator();
    primary.run("join-token").refuses("`agbctl join-token --listen` turns that on");
    let token = primary.join_token("--listen 127.0.0.1:0");
    for kept in ["# Mine.", "'20s' # Slow Wi-Fi.", "listen = \"127.0.0.1:0\""] {
        assert_has(fs::read_to_string(&settings).unwrap(), kept);
    }
    assert_has(
        &Machine::new().run(&format!("join {token} --name tower")).exits(0).stdout,
        "the agent tower",
    );
    assert_eq!(primary.status()["agents"][0]["online"], false);
}

#[test]
fn an_address_that_is_taken_is_said_so() {
    let (primary, taken) = (Machine::new(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let address = taken.local_addr().unwrap();
    let coordinator = primary.start_coordinator();
    primary.run(&format!("join-token --listen {address}")).refuses("could not listen on");
    coordinator.stop(Signal::TERM).exits(0);
    primary.start_daemon("agb-coordinator", "").finish().refuses("could not listen on");
}

#[test]
fn a_bad_token_is_refused_with_its_cause_and_spends_nothing() {
    let (primary, other) = (Machine::new(), Machine::new());
    [&primary, &other].into_iter().for_each(|machine| machine.configure(LISTEN));
    let _coordinators = (primary.start_coordinator(), other.start_coordinator());
    let (good, foreign) = (primary.join_token(""), other.join_token(""));
    let refused = |token: &str, name: &str, why: &str| {
        let arguments = format!("--join {token} --name {name}");
        Machine::new().start_daemon("agb-agent", &arguments).finish().refuses(why);
    };
    let splice = |head: &str, at: char, tail: &str| {
        format!("{}{}", &head[..head.rfind(at).unwrap()], &tail[tail.rfind(at).unwrap()..])
    };
    refused(&good[..good.len() - 1], "a", "not a whole join token");
    refused(&splice(&foreign, '@', &good), "a", "the join token is wrong");
    refused(&splice(&good, '/', &foreign), "a", "not the coordinator that made the token");
    refused(&primary.join_token("--ttl 1ms"), "a", "the join token expired at");
    refused(&primary.join_token("--operator"), "a", "is for an operator");

    Machine::new().run(&format!("join {good} --name a")).exits(0);
    refused(&good, "b", "has been used already");
    let next = primary.join_token("");
    refused(&next, "a", "the name a is taken");
    Machine::new().run(&format!("join {next} --name b")).exits(0);
}

#[test]
fn revoking_cuts_a_live_agent_off_and_its_ticket_goes_elsewhere() {
    let (primary, repo) = Machine::with_builder("write mini");
    primary.configure(LISTEN);
    primary.plan("true", [ticket("tax", &[])]);
    let _coordinator = primary.start_coordinator();
    let worker = Machine::worker("mark pid $$; await never");
    let agent = worker.start_agent_with(&format!("--join {} --name lost", primary.join_token("")));
    let run = primary.start("run plan.json");
    let builder = worker.await_mark("pid");

    primary.run("agents revoke lost").exits(0);
    agent.finish().refuses("has been revoked");
    worker.await_exit_of(&builder);
    worker.start_daemon("agb-agent", "").finish().refuses("has been revoked");
    let _local = primary.start_agent();
    run.finish().exits(0);
    assert_eq!(
        (repo.read("tax.txt").as_str(), &primary.why("tax")["strikes"]),
        ("mini\n", &json!(0))
    );
    primary.run("agents revoke lost").refuses("no agent is called lost");
    primary.run("agents revoke mini").refuses("stop it there");
}

#[test]
fn an_enrolled_laptop_operates_the_fleet_until_it_is_revoked() {
    let (primary, _repo) = Machine::with_builder("write");
    primary.configure(LISTEN);
    primary.plan("true", [ticket("tax", &[])]);
    let _daemons = (primary.start_coordinator(), primary.start_agent());
    let laptop = Machine::new();
    laptop.run(&format!("join {} --name laptop", primary.join_token("--operator"))).exits(0);
    let watch = laptop.start("leases --watch --json --since 0");
    primary.run("run plan.json").exits(0);
    wait_until("the events", || watch.json_lines().len() == 4);
    assert_eq!(laptop.why("tax")["phase"], "merged");
    assert_eq!(laptop.status()["operators"][0]["name"], "laptop");
    laptop.run("pool drain --hold").exits(0);
    assert_eq!(primary.status()["coordinator"]["state"], "PAUSED");
    laptop.plan("true", [ticket("tax", &[])]);
    laptop.run("run plan.json").refuses("on its coordinator's machine");

    primary.run("agents revoke laptop").exits(0);
    assert_has(&watch.finish().exits(1).stderr, "has been revoked");
    laptop.run("leave").exits(0);
    assert_eq!(laptop.status()["coordinator"], json!(null));
}

#[test]
fn a_running_agent_renews_its_certificate_and_an_expired_one_is_told_what_to_do() {
    let primary = Machine::new();
    primary.configure(&format!("{LISTEN}\ncoordinator.certificate_ttl = '8s'"));
    let _coordinator = primary.start_coordinator();
    let (running, absent) = (Machine::new(), Machine::new());
    let agent = running.start_agent_with(&format!("--join {}", primary.join_token("")));
    absent.run(&format!("join {}", primary.join_token(""))).exits(0);
    wait_until("the certificate to expire", || {
        crate::intruders::health_as(&absent)
            .is_err_and(|status| status.message().contains("has expired"))
    });
    absent
        .start_daemon("agb-agent", "")
        .await_stderr("has expired; revoke its name, and join again");
    drop(agent);
    running.start_agent();
}

#[test]
fn a_copied_home_cannot_displace_the_original() {
    let primary = Machine::new();
    primary.configure(LISTEN);
    let _coordinator = primary.start_coordinator();
    let (original, copy) = (Machine::new(), Machine::new());
    let _agent =
        original.start_agent_with(&format!("--join {} --name tower", primary.join_token("")));
    let membership = "agb/agent/membership.json";
    copy.write(membership, fs::read(original.dir.join(membership)).unwrap());
    copy.start_daemon("agb-agent", "").await_stderr("another agent is connected as tower");
}

#[test]
fn an_agent_that_is_too_old_gets_no_work_and_status_says_how_to_upgrade() {
    let (machine, _repo) = Machine::with_builder("write");
    machine.configure("coordinator.min_agent_version = '99.0.0'");
    machine.plan("true", [ticket("tax", &[])]);
    let _daemons = (machine.start_coordinator(), machine.start_agent());
    let run = machine.start("run plan.json");
    machine.await_reason("tax", "gets no work before 99.0.0");
    assert_has(&machine.run("status").stdout, "upgrade it with `cargo install");
    machine.configure("");
    run.finish().exits(0);
}
