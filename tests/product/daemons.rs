//! A standing coordinator and agent, and commands that share a host.

use rustix::process::Signal;
use serde_json::{Value, json};
use tonic_health::pb::health_client::HealthClient;
use tonic_reflection::pb::v1::server_reflection_client::ServerReflectionClient;
use tonic_reflection::pb::v1::{
    ServerReflectionRequest, server_reflection_request::MessageRequest,
};

use crate::support::{Machine, Repo, assert_has, ticket, wait_until};

#[test]
fn a_run_outlives_its_command_and_its_coordinator_and_the_lease_stream_has_no_gap() {
    let (machine, repo) = Machine::with_builder("mark $AGB_TICKET; await go; write");
    machine.plan("true", [ticket("tax", &[]), ticket("cart", &["tax"])]);
    let (coordinator, _agent) = (machine.start_coordinator(), machine.start_agent());
    let watch = machine.start("leases --watch --json");
    let first = machine.start("run plan.json");
    machine.await_mark("tax");
    wait_until("the first event", || !watch.json_lines().is_empty());
    drop(first);

    let second = machine.start("run plan.json");
    second.await_stderr("under way already");
    drop(coordinator);
    second.await_stderr("lost the coordinator");
    machine.mark("go");
    let _coordinator = machine.start_coordinator();
    assert_eq!(second.finish().json(0)["requests"]["flash"], 2);
    assert_eq!((repo.landed().len(), &machine.why("tax")["attempts"]), (2, &json!(1)));

    wait_until("every event", || watch.json_lines().len() == 8);
    let (events, all) = (watch.json_lines(), machine.run("leases --since 0 --json"));
    assert_eq!(watch.stdout(), all.stdout);
    let of = |key: &str| events.iter().map(|event| event[key].clone()).collect::<Value>();
    assert_eq!(of("event"), json!(["granted", "released"].repeat(4)));
    assert!(events.is_sorted_by_key(|event| event["seq"].as_u64()));
    let tail = machine.run(&format!("leases --json --since {}", events[6]["seq"]));
    assert_eq!(tail.json(0), events[7]);
}

#[test]
fn a_watcher_that_has_stopped_reading_holds_nothing_up_and_misses_nothing() {
    let (machine, _repo) = Machine::with_builder("mark started; await go; write");
    machine.plan("true", (0..10).map(|n| ticket(&format!("t{n}"), &[])));
    let _daemons = (machine.start_coordinator(), machine.start_agent());
    let (watch, run) =
        (machine.start("leases --watch --json --since 0"), machine.start("run plan.json"));
    wait_until("the first event", || !watch.json_lines().is_empty());
    watch.signal(Signal::STOP);
    machine.mark("go");
    run.finish().exits(0);
    watch.signal(Signal::CONT);
    let all = machine.run("leases --since 0 --json").stdout;
    wait_until("every event", || watch.stdout() == all);
}

#[test]
fn a_killed_agent_leaves_no_builder_and_costs_no_strike() {
    let (machine, repo) =
        Machine::with_builder("write; [ $AGB_ATTEMPT = 2 ] || { mark pid $$; await never; }");
    machine.plan("true", [ticket("tax", &[])]);
    let (_coordinator, agent) = (machine.start_coordinator(), machine.start_agent());
    let run = machine.start("run plan.json");
    let builder = machine.await_mark("pid");
    drop(agent);
    machine.await_exit_of(&builder);
    let _agent = machine.start_agent();
    run.finish().exits(0);
    assert_eq!((repo.landed().len(), &machine.why("tax")["strikes"]), (1, &json!(0)));
}

#[test]
fn a_run_waits_for_an_agent_and_says_so() {
    let (machine, _repo) = Machine::with_builder("write");
    machine.plan("true", [ticket("tax", &[])]);
    let _coordinator = machine.start_coordinator();
    let run = machine.start("run plan.json");
    run.await_stderr("tax: no agent is online");
    let _agent = machine.start_agent();
    run.finish().exits(0);
}

fn second_plan(machine: &Machine) -> Repo {
    let plan =
        json!({ "repo": "api", "gate": { "test": "true" }, "tickets": [ticket("guest", &[])] });
    machine.write("api.json", plan.to_string());
    Repo::create(machine, "api")
}

#[test]
fn a_guest_shares_the_hosts_caps_and_the_host_stays_for_it() {
    let (machine, _repo) = Machine::with_builder("mark $AGB_TICKET; await go-$AGB_TICKET; write");
    machine.configure("pools.flash.cap = 1");
    machine.plan("true", [ticket("host", &[])]);
    let api = second_plan(&machine);
    let host = machine.start("run plan.json");
    machine.await_mark("host");
    let guest = machine.start("run api.json");
    machine.await_reason("guest", "pool flash is at its cap of 1");
    machine.mark("go-host");
    host.await_stderr("staying until");
    machine.mark("go-guest");
    guest.finish().exits(0);
    host.finish().exits(0);
    assert_eq!((api.landed().len(), &machine.status()["coordinator"]), (1, &json!(null)));
}

#[test]
fn a_guest_takes_over_from_a_killed_host() {
    let (machine, repo) = Machine::with_builder("mark $AGB_TICKET; await go; write");
    machine.plan("true", [ticket("host", &[])]);
    let api = second_plan(&machine);
    let host = machine.start("run plan.json");
    let guest = (machine.await_mark("host"), machine.start("run api.json")).1;
    machine.await_mark("guest");
    drop(host);
    machine.mark("go");
    guest.finish().exits(0);
    assert_eq!((api.landed().len(), repo.landed().len()), (1, 0));
}

#[test]
fn a_daemon_waits_for_a_host_and_refuses_to_be_the_second() {
    let (machine, _repo) = Machine::with_builder("mark started; await go; write");
    machine.plan("true", [ticket("tax", &[])]);
    let run = machine.start("run plan.json");
    machine.await_mark("started");
    let start = || machine.start_daemon("agb-coordinator", "");
    let daemon = start();
    daemon.await_stderr("waiting for an agbctl command");
    start().finish().refuses("running already");
    machine.mark("go");
    run.finish().exits(0);
    daemon.await_stderr("serving");
    daemon.stop(Signal::TERM).exits(0);
}

#[test]
fn a_daemon_reloads_its_settings_and_keeps_the_last_good_ones() {
    let (machine, _repo) = Machine::with_builder("");
    let _coordinator = machine.start_coordinator();
    machine.configure("pools.flash.cap = 7");
    wait_until("the new cap", || machine.status()["pools"][0]["cap"] == 7);
    machine.configure("pools.flash.capp = 9");
    wait_until("the problem", || machine.status()["problems"][0].is_string());
    assert_has(&machine.run("status").stdout, "did you mean `cap`?");
    assert_eq!(machine.status()["pools"][0]["cap"], 7);
}

#[tokio::test]
async fn the_coordinator_answers_health_checks_and_reflection() {
    let machine = Machine::new();
    let _coordinator = machine.start_coordinator();
    let channel = agb_proto::local::connect(&machine.dir.join("agb")).await.unwrap();
    let check = tonic_health::pb::HealthCheckRequest { service: "agb.v1.OperatorService".into() };
    let health = HealthClient::new(channel.clone()).check(check).await.unwrap().into_inner();
    assert_eq!(health.status().as_str_name(), "SERVING");

    let message_request = Some(MessageRequest::ListServices(String::new()));
    let list =
        tokio_stream::once(ServerReflectionRequest { message_request, ..Default::default() });
    let mut answers =
        ServerReflectionClient::new(channel).server_reflection_info(list).await.unwrap();
    assert_has(format!("{:?}", answers.get_mut().message().await), "agb.v1.AgentService");
}
