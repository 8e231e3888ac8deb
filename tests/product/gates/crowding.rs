//! Gates that need something of which the machine has only one.

use serde_json::json;

use crate::support::{Machine, ONE_CHANCE, ticket};

const IDS: [&str; 4] = ["a", "b", "c", "d"];

/// The first gate to take the port keeps it until another has found it taken.
fn run_four(complaint: &str) -> Machine {
    let (machine, repo) = Machine::with_builder("write");
    machine.configure(ONE_CHANCE);
    machine.script(
        "gate",
        &format!(
            r#"mkdir "$MARKS/port" || {{ echo '{complaint}'; echo >>"$MARKS/clashes"; exit 1; }}
            await clashes; sleep 0.05; rm -r "$MARKS/port""#
        ),
    );
    machine.plan("gate", IDS.map(|id| ticket(id, &[])));
    assert_eq!(machine.run("run plan.json").json(0)["requests"], json!({ "flash": 4 }));
    assert_eq!(repo.landed().len(), 4);
    machine
}

#[test]
fn a_fixed_port_costs_no_call_is_no_flake_and_is_remembered() {
    let machine = run_four("bind: Address already in use");
    for id in IDS {
        assert_eq!(machine.why(id)["evidence"]["gates"][0]["wasFlaky"], false);
    }
    let clashes = machine.read("marks/clashes");
    machine.plan("gate", ["e", "f", "g", "h"].map(|id| ticket(id, &[])));
    machine.run("run plan.json").exits(0);
    assert_eq!(machine.read("marks/clashes"), clashes);
}

#[test]
fn a_clash_that_does_not_say_what_it_is_costs_no_call_either() {
    run_four("1 failed");
}

#[test]
fn a_port_that_a_builder_has_is_waited_for() {
    let (machine, _repo) = Machine::with_builder(
        r#"write; [ $AGB_TICKET = quick ] && await port && exit
        mkdir "$MARKS/port"; await clashed-again; rm -r "$MARKS/port""#,
    );
    machine.configure(ONE_CHANCE);
    machine.script(
        "gate",
        "marked port || exit 0; marked clashed && mark clashed-again; mark clashed
        echo 'address already in use'; exit 1",
    );
    machine.plan("gate", [ticket("quick", &[]), ticket("slow", &[])]);
    assert_eq!(machine.run("run plan.json").json(0)["requests"], json!({ "flash": 2 }));
}
