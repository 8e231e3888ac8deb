//! `status`, `why` and `logs`, live and from the store.

use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use serde_json::json;

use crate::support::{Machine, assert_has, ticket, wait_until};

#[test]
fn a_live_run_shows_in_status_why_and_logs() {
    let (machine, _repo) =
        Machine::with_builder(r"printf 'caf\303\251 \033[2Jopen\n'; await go; echo closed; write");
    machine.plan("true", [ticket("tax", &[]), ticket("cart", &["tax"])]);
    let watch = machine.start("status --watch --json");
    let run = machine.start("run plan.json");
    machine.await_reason("tax", "round 1 on mini");
    let log = machine.start("logs tax -f");
    wait_until("the log", || log.stdout().contains("café open\n"));

    let status = machine.status();
    let [agent, pool, lease, cart] = [("agents", 0), ("pools", 0), ("leases", 0), ("tickets", 1)]
        .map(|(key, at)| &status[key][at]);
    let fields = [
        &status["coordinator"]["role"],
        &agent["online"],
        &agent["slots"],
        &pool["account"],
        &pool["configuredCap"],
        &lease["agent"],
        &cart["reason"],
    ];
    assert_eq!(json!(fields), json!(["primary", true, 4, "default", 4, "mini", "waits for tax"]));
    for number in [
        &agent["diskFreeGb"],
        &agent["memoryAvailableGb"],
        &agent["agentProcesses"],
        &lease["fence"],
    ] {
        assert!(number.is_number(), "{status}");
    }
    machine.mark("go");
    run.finish().exits(0);

    let followed = log.finish();
    assert_has(&followed.exits(0).stdout, "closed\n");
    assert_eq!(machine.run("logs tax").stdout, followed.stdout);
    wait_until("the end to show", || {
        watch.json_lines().last().is_some_and(|status| status["tickets"][1]["phase"] == "merged")
    });
    watch.finish().exits(0);
    assert_has(&machine.run("why cart").stdout, "merged as");
    assert_has(&machine.run("status").stdout, "No coordinator is running");
    machine.run("why taxi").refuses("there is no ticket \"taxi\"");
}

#[test]
fn many_readers_share_a_stopped_coordinators_store() {
    let machine = Machine::new();
    for reader in [(); 12].map(|()| machine.start("status --json")) {
        assert_eq!(reader.finish().json(0)["coordinator"], json!(null));
    }
    assert_eq!(machine.dir.join("agb").metadata().unwrap().permissions().mode() & 0o777, 0o700);
}

#[test]
fn a_closed_pipe_is_quiet() {
    let machine = Machine::new();
    for line in ["status", "status --watch", "--help"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let done = machine.agbctl(line).stdout(writer).stderr(Stdio::piped()).output().unwrap();
        assert_eq!((done.status.code(), done.stderr), (Some(0), Vec::new()), "{line}");
    }
}

#[test]
fn status_lists_all_that_is_happening_in_a_large_plan_and_only_some_of_the_rest() {
    let (machine, _repo) = Machine::with_builder("mark started; await never");
    machine.configure("agent.slots = 1");
    machine.plan("true", (0..300).map(|number| ticket(&format!("t{number}"), &[])));
    let _run = machine.start("run plan.json");
    machine.await_mark("started");
    machine.run("cancel t299").exits(0);
    let shown = machine.run("status").stdout;
    assert!(shown.contains(" t200 ") && shown.contains(" t299 ") && !shown.contains(" t201 "));
    assert_has(shown, "and 98 more");
    assert_has(machine.run("status --all").stdout, " t201 ");
    assert_eq!(machine.status()["tickets"].as_array().unwrap().len(), 300);
}
