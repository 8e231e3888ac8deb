//! Gates: their results, their baseline, and whose fault a failure is.

mod baselines;
mod crowding;
mod fresh_clone;

use serde_json::{Value, json};

use crate::support::{
    LISTEN, Machine, ONE_CHANCE, assert_has, assert_outcomes, builder_of, ticket, unscoped,
    wait_until,
};

/// Reports each file under `checks` as a test, which passes if it holds `ok`.
pub(crate) const RUNNER: &str = r#"mkdir -p out; status=0; { echo '<testsuite>'; for file in checks/*; do
    [ "$(cat $file)" = ok ] && failure= || { failure='<failure/>'; status=1; }
    echo "<testcase name='${file#*/}'>$failure</testcase>"
done; echo '</testsuite>'; } >out/junit.xml; exit $status"#;

fn plan_with_gate(machine: &Machine, gate: Value, tickets: impl IntoIterator<Item = Value>) {
    let plan =
        json!({ "repo": "shop", "gate": { "test": gate }, "tickets": Value::from_iter(tickets) });
    machine.write("plan.json", plan.to_string());
}

#[test]
fn a_gate_runs_in_its_folder_and_only_its_fresh_report_counts() {
    let rows = [
        ["adds", "echo ok >web/checks/new", ""],
        ["loses", "rm web/checks/tax", "tests no longer run: ::tax"],
        [
            "forges",
            "mkdir web/out; echo '<testsuite/>' >web/out/junit.xml; : >web/crash",
            "left no report",
        ],
        [
            "swallows",
            "echo bad >web/checks/tax; : >web/swallow",
            "reported failed tests, and exited with status 0",
        ],
        ["folder", "rm -r web", "has no folder web to run in"],
    ];
    let (machine, repo) = Machine::with_builder(&builder_of(&rows));
    machine.configure(ONE_CHANCE);
    machine.script("runner", RUNNER);
    repo.write("web/checks/cart", "ok");
    repo.commit("web/checks/tax", "ok");
    let gate = json!({ "command": "[ -e crash ] || runner || [ -e swallow ]", "dir": "web", "report": "out/*.xml" });
    let needs = |id: &str| if id == "adds" { &[][..] } else { &["adds"] };
    plan_with_gate(&machine, gate, rows.map(|[id, ..]| unscoped(id, needs(id))));
    assert_outcomes(&machine.run("run plan.json").json(2), &rows);

    let evidence = &machine.why("adds")["evidence"];
    let passed = json!({ "name": "test: tests passed", "better": "higher", "base": 2.0, "candidate": 3.0, "verdict": "improved" });
    assert_eq!((&evidence["metrics"][0], &evidence["verdict"]), (&passed, &json!("improved")));
    assert_has(&machine.run("why adds").stdout, "3 passed, 0 failed, 0 skipped");
}

#[test]
fn a_runner_that_was_named_and_prints_no_summary_has_not_passed() {
    let (machine, _repo) = Machine::with_builder("write");
    machine.configure(ONE_CHANCE);
    plan_with_gate(
        &machine,
        json!({ "command": "true", "parser": "pytest" }),
        [ticket("tax", &[])],
    );
    assert_has(&machine.run("run plan.json").exits(2).stdout, "printed no summary of pytest's");
}

#[test]
fn a_gates_own_numbers_may_not_get_worse_vanish_or_change_direction() {
    let rows = [
        ["same", "echo 'agb-metric: size 1000.9 lower' >numbers", ""],
        [
            "worse",
            "echo 'agb-metric: size 1010 lower' >numbers",
            "regressed: test: size went from 1000.9 to 1010",
        ],
        ["flips", "echo 'agb-metric: size 2000 higher' >numbers", "regressed"],
        ["drops", ": >numbers", "went from 1000.9 to nothing"],
    ];
    let (machine, repo) = Machine::with_builder(&builder_of(&rows));
    machine.configure(ONE_CHANCE);
    repo.commit("numbers", "agb-metric: size 1000 lower\n");
    machine.plan(
        "cat numbers",
        rows.map(|[id, ..]| unscoped(id, if id == "same" { &[] } else { &["same"] })),
    );
    assert_outcomes(&machine.run("run plan.json").json(2), &rows);
    assert_eq!(machine.why("same")["evidence"]["verdict"], "unchanged");
}

#[test]
fn a_flake_is_recorded_and_costs_no_call() {
    let (machine, _repo) = Machine::with_builder("write");
    machine.configure(ONE_CHANCE);
    machine.script("gate", "marked flaked || { mark flaked; false; }");
    machine.plan("gate", [ticket("tax", &[])]);
    assert_eq!(machine.run("run plan.json").json(0)["requests"], json!({ "flash": 1 }));
    let evidence = &machine.why("tax")["evidence"];
    assert_eq!(
        (&evidence["gates"][0]["wasFlaky"], &evidence["verdict"]),
        (&json!(true), &json!(null))
    );
    assert_has(&machine.run("why tax").stdout, "nothing could be measured");
}

#[test]
fn a_timeout_is_a_strike_only_if_the_base_is_well_in_time() {
    for (command, strikes) in [("[ ! -e tax.txt ] || sleep 600", 1), ("sleep 600", 0)] {
        let (machine, _repo) = Machine::with_builder("write");
        machine.configure(ONE_CHANCE);
        plan_with_gate(
            &machine,
            json!({ "command": command, "timeout": "2s" }),
            [ticket("tax", &[])],
        );
        let report = machine.run("run plan.json").json(2);
        assert_has(report["failed"]["tax"].as_str().unwrap(), "did not finish in 2s");
        assert_eq!(
            (&machine.why("tax")["strikes"], &report["requests"]["flash"]),
            (&json!(strikes), &json!(1))
        );
    }
}

#[test]
fn good_work_on_a_red_base_is_no_strike_and_lands_when_the_base_is_mended() {
    let (machine, repo) = Machine::with_builder("write");
    machine.script("runner", RUNNER);
    repo.commit("checks/cart", "bad");
    plan_with_gate(
        &machine,
        json!({ "command": "runner", "report": "out/junit.xml" }),
        [ticket("tax", &[])],
    );
    let report = machine.run("run plan.json").json(2);
    assert_eq!(report["stopped"], "the test gate fails on the base too, in ::cart; mend the base");
    assert_eq!(
        (&report["requests"]["flash"], &machine.why("tax")["strikes"]),
        (&json!(1), &json!(0))
    );

    repo.commit("checks/cart", "ok");
    assert_eq!(machine.run("run plan.json").json(0)["requests"], json!({}));
}

#[test]
fn only_a_ticket_that_is_about_the_red_base_is_sent_its_failure() {
    let (machine, repo) =
        Machine::with_builder("write; [ $AGB_ROUND = 1 ] || echo ok >checks/cart");
    machine.script("runner", RUNNER);
    repo.commit("checks/cart", "bad");
    let mut mend = unscoped("mend", &[]);
    mend["body"] = json!("Make the tests pass again.");
    plan_with_gate(&machine, json!({ "command": "runner", "report": "out/junit.xml" }), [mend]);
    machine.run("run plan.json").exits(0);
    assert_eq!(machine.why("mend")["evidence"]["round"], 2);
}

#[test]
fn a_program_that_the_machine_lacks_is_not_the_builders_to_mend() {
    let (machine, _repo) = Machine::with_builder("write");
    machine.plan("nosuchrunner --all", [ticket("tax", &[])]);
    let _run = machine.start("run plan.json");
    machine.await_reason("tax", "after an outage");
    let why = machine.why("tax");
    assert_has(why["history"].to_string(), "or correct the gate; no strike");
    assert_eq!(why["calls"].as_array().unwrap().len(), 1);
}

#[test]
fn machines_of_one_kind_share_a_baseline_and_a_landing_leaves_the_next() {
    let builder = "mark $AGB_AGENT; await mini; await tower; [ $AGB_AGENT = mini ] || await reviewed; echo >$AGB_TICKET.c";
    let gate = r#"set -- *.c; echo "${PWD##*/agb-} $*" >>"$MARKS/runs""#;
    let (primary, _repo) = Machine::with_builder(builder);
    let worker = Machine::worker(builder);
    worker.share_marks_of(&primary);
    for machine in [&primary, &worker] {
        machine.script("gate", gate);
        machine.script("reviewer", r#"mark reviewed; echo '{"findings": []}'"#);
    }
    primary.configure(&format!("{LISTEN}\nagent.slots = 1\npipeline.holds = false"));
    primary.plan("gate", [unscoped("a", &[]), unscoped("b", &[]), unscoped("c", &["a", "b"])]);
    let _daemons = (primary.start_coordinator(), primary.start_agent());
    let run = primary.start("run plan.json");
    wait_until("mini's baseline", || primary.run("logs a").stdout.contains("the baseline of"));
    let _tower =
        worker.start_agent_with(&format!("--join {} --name tower", primary.join_token("")));
    run.finish().exits(0);
    let runs = primary.await_mark("runs");
    let proofs = runs.lines().filter(|run| run.starts_with("proof"));
    let mut trees: Vec<_> = proofs.map(|run| run.split_once(' ').unwrap().1).collect();
    trees.sort();
    assert_eq!(trees, ["*.c", "a.c", "a.c b.c c.c", "b.c"]);
}
