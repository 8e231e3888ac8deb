//! What a provider is given, and all the ways in which it can misbehave.

use serde_json::json;

use crate::support::{Machine, assert_has, is_alive, ticket};

#[test]
fn a_builder_gets_its_variables_its_text_as_data_and_no_forge_token() {
    let (mut machine, repo) = Machine::with_builder(
        r#"mark prompt "$(cat)"
        write "$AGB_ROLE $AGB_ATTEMPT $AGB_ROUND $AGB_POOL $AGB_MODEL $AGB_AGENT [${GH_TOKEN-}${AGB_HOME-}]""#,
    );
    machine.env.insert("GH_TOKEN", "secret".into());
    machine.configure("tiers.mid = ['flash/big']");
    let (mut tax, text) = (ticket("tax", &[]), "$(rm x) `id` \"{{ 1 }}\" --amend é");
    (tax["title"], tax["body"]) = (json!(text), json!(text));
    machine.plan("true", [tax]);
    machine.run("run plan.json").exits(0);
    assert_eq!(repo.read("tax.txt"), "build 1 1 flash big mini []\n");
    assert_has(machine.await_mark("prompt"), text);
    assert_eq!(repo.landed(), [text]);
}

#[test]
fn an_unavailable_model_is_no_strike() {
    let (machine, _repo) = Machine::with_builder("[ $AGB_ATTEMPT = 1 ] && exit 75; write");
    machine.configure("pipeline.strikes = 1");
    machine.plan("true", [ticket("tax", &[])]);
    machine.run("run plan.json").exits(0);
    assert_eq!(machine.why("tax")["strikes"], 0);
}

#[test]
fn a_crash_fails_and_a_question_parks() {
    let (machine, repo) = Machine::with_builder(
        "write; [ $AGB_TICKET = tax ] && exit 3; echo 'TICKET-QUESTION: which port?'",
    );
    machine.plan("true", [ticket("tax", &[]), ticket("cart", &[])]);
    let failed =
        json!({ "tax": "the builder exited with status 3", "cart": "agent asks: which port?" });
    assert_eq!(machine.run("run plan.json").json(2)["failed"], failed);
    assert_eq!((&machine.why("cart")["phase"], repo.landed().len()), (&json!("parked"), 0));
}

#[test]
fn a_builder_that_hangs_is_ended_with_its_children_a_bounded_number_of_times() {
    let (machine, _repo) = Machine::with_builder("sleep 600 & mark child $!; wait");
    machine.configure("pipeline.call_timeout = '300ms'");
    machine.plan("true", [ticket("tax", &[])]);
    let report = machine.run("run plan.json").json(2);
    assert_eq!(report["failed"]["tax"], "the builder did not finish in 300ms");
    assert_eq!(report["requests"]["flash"], 5);
    assert!(!is_alive(&machine.await_mark("child")));
}

#[test]
fn a_builder_that_runs_out_of_time_goes_on_from_its_work() {
    let (machine, repo) = Machine::with_builder(
        r#"[ -e tax.txt ] || { write half; sleep 600; }; mark prompt "$(cat)"; echo rest >>tax.txt"#,
    );
    machine.configure("pipeline.call_timeout = '2s'");
    machine.plan("true", [ticket("tax", &[])]);
    machine.run("run plan.json").exits(0);
    assert_eq!(repo.read("tax.txt"), "half\nrest\n");
    assert_has(machine.await_mark("prompt"), "ran out of time");
}

#[test]
fn a_gate_that_hangs_or_is_killed_has_not_passed() {
    let (machine, repo) = Machine::with_builder("write");
    machine.configure("pipeline = { gate_timeout = '2s', rounds = 1, strikes = 1 }");
    machine
        .plan("[ -e tax.txt ] && kill -9 $$; sleep 600", [ticket("tax", &[]), ticket("cart", &[])]);
    let failed = &machine.run("run plan.json").json(2)["failed"];
    assert_has(failed["tax"].as_str().unwrap(), "killed by signal 9");
    assert_has(failed["cart"].as_str().unwrap(), "did not finish in 2s");
    assert!(repo.landed().is_empty());
}

#[test]
fn a_huge_test_log_still_starts_a_fix_round_with_its_end() {
    let (machine, _repo) = Machine::with_builder(r#"mark prompt "$(cat)"; write $AGB_ROUND"#);
    machine.plan(r#"[ "$(cat tax.txt)" = 2 ] || { yes noise | head -c 2000000; echo the $((6 * 7)) cause; false; }"#, [ticket("tax", &[])]);
    machine.run("run plan.json").exits(0);
    assert_has(machine.await_mark("prompt"), "the 42 cause");
    assert_has(&machine.run("logs tax").stdout, "bytes left out");
}

#[test]
fn a_run_with_no_provider_is_refused_at_once() {
    let (machine, _repo) = Machine::with_builder("");
    machine.configure("providers.script.command = ['absent']");
    machine.plan("true", [ticket("tax", &[])]);
    machine.run("run plan.json").refuses("no agent finds absent");
}

#[test]
fn garbage_endless_output_and_silence_from_any_cli_are_typed_failures() {
    let (machine, _repo) = Machine::with_builder("");
    machine.script("quota", r#"echo '{"command": {"data": {"groups": [{"name": "flash", "buckets": [{"id": "5h", "remaining_fraction": 1}]}]}}}'"#);
    for kind in ["claude", "codex", "gemini", "agy"] {
        machine.configure(&format!("providers.script.kind = '{kind}'\nproviders.script.quota_command = ['quota']\npools.flash.family = 'flash'"));
        for script in ["", "cat >/dev/null", r#"echo '{"type": 7}'; printf '\377\0[{'"#] {
            machine.script("builder", script);
            let failures = &machine.run("probe 1 --json").json(2)["widths"][0]["failures"];
            assert_eq!(*failures, json!([format!("{kind} exited with status 0 and no result")]));
        }
    }
    machine.configure("");
    machine.script("builder", "cat /dev/zero");
    let failures = &machine.run("probe 1 --json").json(2)["widths"][0]["failures"];
    assert_eq!(*failures, json!(["the provider printed over 256 MiB"]));
}
