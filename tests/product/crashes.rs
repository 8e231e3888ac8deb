//! Being stopped or killed at any moment, and then running the same command.

use std::time::Duration;

use rustix::process::Signal;
use serde_json::json;

use crate::support::{Machine, assert_has, find_tool, is_alive, ticket, wait_until};

/// `AGB_KILL_SEEDS=50` tries more moments.
#[test]
fn a_run_that_is_killed_again_and_again_lands_each_ticket_once() {
    for seed in 0..std::env::var("AGB_KILL_SEEDS").map_or(1, |count| count.parse().unwrap()) {
        let mut dice = fastrand::Rng::with_seed(seed);
        let (machine, repo) =
            Machine::with_builder(r#"sleep 600 & echo $$ $! >>"$MARKS/pids"; sleep 0.05; write"#);
        let mut ids: Vec<_> = (0..20).map(|n| format!("t{n:02}")).collect();
        let needs = |n: usize| n.checked_sub(4).map(|index| ids[index].as_str());
        machine.plan("true", ids.iter().enumerate().map(|(n, id)| ticket(id, needs(n).as_slice())));

        for _ in 0..12 {
            let mut run = machine.start("run plan.json");
            // Mostly after some progress, so that the kills spread over the whole run.
            let (landed, is_early) = (repo.landed().len(), dice.u8(..4) == 0);
            wait_until("a landing", || is_early || repo.landed().len() > landed || run.has_ended());
            std::thread::sleep(Duration::from_millis(dice.u64(..250)));
            drop(run);
        }
        assert_eq!(machine.run("run plan.json").json(0)["merged"], json!(ids), "seed {seed}");
        let mut landed = repo.landed();
        landed.sort();
        ids.sort();
        assert_eq!(landed, ids, "seed {seed}");
        repo.assert_clean();
        assert!(!machine.await_mark("pids").split_whitespace().any(is_alive), "seed {seed}");
        assert_eq!(machine.folders_outside("tmp").len(), 0, "seed {seed}");
    }
}

/// A `git` that kills agb just before, or just after, one of the commands of a landing.
#[test]
fn a_crash_at_each_step_of_a_landing_lands_once_and_leaves_no_reversal() {
    for (step, when) in [
        ("fetch", "after"),
        ("update-ref", "before"),
        ("update-ref", "after"),
        ("read-tree -m -u", "after"),
    ] {
        let (machine, repo) = Machine::with_builder("write; rm README.md");
        let mut tax = ticket("tax", &[]);
        tax["scope"] = json!(["*"]);
        machine.plan("true", [tax]);
        let git = find_tool("git");
        machine.script(
            "git",
            &format!(
                r#"case "$2 $*" in *--dry-run*) ;; */shop\ *\ {step}\ *)
                    if ! marked crashed; then
                        mark crashed; [ {when} = before ] || '{git}' "$@"; kill -9 $PPID; exit 1
                    fi ;;
                esac
                exec '{git}' "$@""#,
                step = step.replace(' ', r"\ "),
                git = git.display(),
            ),
        );
        assert_eq!(machine.run("run plan.json").code, None, "{when} {step}");
        assert_eq!(machine.run("run plan.json").json(0)["requests"], json!({}), "{when} {step}");
        assert_eq!((repo.landed(), repo.read("tax.txt")), (vec!["tax".into()], "tax\n".into()));
        repo.assert_clean();
    }
}

#[test]
fn ctrl_c_stops_cleanly_and_keeps_the_work() {
    let (machine, repo) = Machine::with_builder("write $AGB_ATTEMPT; mark pid $$; await go");
    machine.plan("true", [ticket("tax", &[])]);
    let run = machine.start("run plan.json");
    let builder = machine.await_mark("pid");
    run.await_stderr("attempt 1 started");
    let done = run.stop(Signal::INT);
    assert_eq!(done.json(2)["stopped"], "interrupted");
    assert_eq!(done.stderr.matches("attempt 1 started").count(), 1);
    assert!(!is_alive(&builder));

    let (status, why) = (machine.status(), machine.why("tax"));
    assert_eq!(
        (&status["coordinator"], &status["leases"], &why["strikes"]),
        (&json!(null), &json!([]), &json!(0))
    );
    assert_has(why["keptWork"]["ref"].as_str().unwrap(), "refs/rescue/");
    machine.mark("go");
    machine.run("run plan.json").exits(0);
    assert_eq!(repo.landed(), ["tax"]);
}

#[test]
fn a_checkpoint_saves_the_model_call_after_a_kill() {
    let (machine, repo) = Machine::with_builder("write $AGB_ATTEMPT");
    machine.script("gate", "await go");
    machine.plan("gate", [ticket("tax", &[])]);
    let run = machine.start("run plan.json");
    machine.await_reason("tax", "attempt 1");
    wait_until("the gate", || machine.why("tax")["phase"] == "gating");
    drop(run);
    machine.mark("go");
    machine.run("run plan.json").exits(0);
    assert_eq!(repo.read("tax.txt"), "1\n");
}

#[test]
fn an_upload_that_cannot_be_stored_is_tried_ever_less_often_until_it_can() {
    let (machine, repo) = Machine::with_builder("mark building; await go; write");
    let (_coordinator, agent) = (machine.start_coordinator(), machine.start_agent());
    machine.plan("true", [ticket("tax", &[])]);
    let run = machine.start("run plan.json");
    machine.await_mark("building");
    let [mirrors, away] = ["agb/coordinator/mirrors", "away"].map(|name| machine.dir.join(name));
    std::fs::rename(&mirrors, &away).unwrap();
    machine.mark("go");

    let pauses = || -> Vec<u32> {
        let log = agent.stderr();
        let announced = log.split("trying again in ").skip(1);
        announced.filter_map(|rest| rest.split_once(" ms")?.0.parse().ok()).collect()
    };
    wait_until("three failed uploads", || pauses().len() >= 3);
    std::fs::rename(&away, &mirrors).unwrap();
    run.finish().exits(0);
    assert!(pauses()[0] < 250 && pauses()[2] >= 500, "{:?}", pauses());
    assert_eq!(repo.landed(), ["tax"]);
}
