//! `agbctl review`.

use rustix::process::Signal;
use serde_json::json;

use crate::support::{LISTEN, Machine, Repo, assert_has, wait_until};

const CLEAN: &str = r#"echo '{"findings": []}'"#;

fn shop(reviewer: &str) -> (Machine, Repo) {
    let (machine, repo) = Machine::with_builder("");
    machine.script("reviewer", reviewer);
    repo.write("README.md", "A shop, with tax.\n");
    (machine, repo)
}

#[test]
fn four_lenses_read_at_once_and_their_findings_are_merged() {
    let (machine, repo) = shop(
        r#"mark $AGB_TICKET "$(cat README.md -)"; echo spoilt >README.md.tmp
        for lens in correctness security tests contracts; do await $lens; done
        say() { echo "{\"findings\": [{\"severity\": \"$1\", \"file\": \"$2\", \"claim\": \"$3\"}]}"; }
        case $AGB_TICKET in
        correctness) say medium README.md "The rate is not checked." ;;
        security) say high ./README.md "the rate is not checked" ;;
        tests) say low README.md "No test has tax." ;;
        *) echo '{"findings": []}' ;;
        esac"#,
    );
    let before =
        || (repo.git("count-objects"), std::fs::read(repo.path.join(".git/index")).unwrap());
    repo.git("config diff.external false");
    repo.git("config color.ui always");
    let untouched = before();

    let findings = json!([
        { "severity": "high", "file": "README.md", "claim": "the rate is not checked", "lenses": ["security", "correctness"] },
        { "severity": "low", "file": "README.md", "claim": "No test has tax.", "lenses": ["tests"] },
    ]);
    assert_eq!(machine.run("review shop").json(2)["findings"], findings);
    let seen = machine.await_mark("security");
    assert!(seen.starts_with("A shop, with tax."));
    assert_has(seen, "-A shop.\n+A shop, with tax.");
    assert!(before() == untouched);
    assert_eq!(repo.git("status --porcelain"), " M README.md");
}

#[test]
fn an_empty_diff_calls_no_model_and_a_ref_may_stand_alone() {
    let (machine, repo) = shop(&format!("mark called; {CLEAN}"));
    repo.commit("tax.bin", "\0\u{1}");
    repo.git("checkout --detach");
    repo.write("new.txt", "");
    let empty = machine.run_in(&repo, "review");
    assert_eq!((&empty.json(0)["ok"], machine.marked("called")), (&json!(true), None));
    assert_has(empty.stderr, "not reviewed: new.txt");

    machine.run_in(&repo, "review nowhere").refuses("bad revision");
    machine.run("review -- shop --output=spilt").refuses("spilt");
    assert!(!repo.path.join("spilt").exists());
    repo.write("tax.bin", "\0\u{2}");
    machine.run_in(&repo, "review HEAD~1").exits(0);
    machine.await_mark("called");
}

#[test]
fn a_lens_that_gives_no_answer_has_not_approved() {
    let (machine, _repo) = shop(&format!("[ $AGB_TICKET = tests ] && echo Fine! || {CLEAN}"));
    let report = machine.run("review shop").json(1);
    assert_has(report["unanswered"]["tests"].as_str().unwrap(), "no usable answer in 3 tries");
    machine.script("reviewer", "exit 75");
    machine.run("review shop").refuses("the model is unavailable");
}

#[test]
fn its_calls_count_against_the_pool_on_any_machine_and_end_with_their_caller() {
    let (primary, _repo) = shop("");
    primary.configure(&format!("{LISTEN}\npools.flash.cap = 1"));
    let (_coordinator, worker) = (primary.start_coordinator(), Machine::worker(""));
    worker.script(
        "reviewer",
        r#"marked pid && mark second; mark text "$(cat README.md)"; mark pid $$; await never"#,
    );
    let _agent = worker.start_agent_with(&format!("--join {}", primary.join_token("")));
    primary.await_heartbeat();

    let review = primary.start("review shop");
    let pid = worker.await_mark("pid");
    assert_eq!(worker.await_mark("text"), "A shop, with tax.");
    assert_eq!(primary.pool("flash")["inUse"], 1);
    review.stop(Signal::KILL);
    worker.await_exit_of(&pid);
    primary.await_pool("flash", "inUse", 0);
    assert_eq!(worker.marked("second"), None);
}

#[test]
fn the_mirror_that_a_review_reads_stays_until_it_is_over() {
    let (machine, _repo) = shop(&format!("mark reading; await go; {CLEAN}"));
    machine.configure("coordinator.retention = '1s'");
    let _daemons = (machine.start_coordinator(), machine.start_agent());
    machine.await_heartbeat();
    let review = machine.start("review shop");
    machine.await_mark("reading");

    // Each pass of upkeep ends by removing this folder, so the second has run from start to end.
    let mirrors = machine.dir.join("agb/coordinator/mirrors");
    for _ in 0..2 {
        std::fs::create_dir_all(mirrors.join("doomed")).unwrap();
        wait_until("a pass of upkeep", || !mirrors.join("doomed").exists());
    }
    let count = || std::fs::read_dir(&mirrors).unwrap().count();
    assert_eq!(count(), 1);
    machine.mark("go");
    review.finish().exits(0);
    wait_until("the mirror to go", || count() == 0);
}
