//! Integration, and the guards on the owner's checkout.

use serde_json::json;

use crate::support::{Machine, Running, assert_has, ticket};

#[test]
fn a_conflict_is_quarantined_and_goes_back_to_the_builder() {
    let (machine, repo) = Machine::with_builder(
        r#"mark prompt-$AGB_ATTEMPT "$(cat)"
        [ $AGB_ATTEMPT = 1 ] && { await go; write mine; } || { mark seen "$(cat tax.txt)"; write both; }"#,
    );
    machine.plan("true", [ticket("tax", &[])]);
    let run = machine.start("run plan.json");
    machine.await_mark("prompt-1");
    repo.commit("tax.txt", "the owner's\n");
    machine.mark("go");
    run.finish().exits(0);

    assert_has(machine.await_mark("prompt-2"), "Resolve the conflicts");
    assert_has(machine.await_mark("seen"), "<<<<<<<");
    assert_eq!(repo.read("tax.txt"), "both\n");
    let kept = repo.git("for-each-ref --format=%(refname) refs/quarantine/");
    assert_eq!(repo.git(&format!("show {kept}:tax.txt")), "mine");
    assert_eq!(machine.why("tax")["strikes"], 0);
}

#[test]
fn changes_that_pass_alone_and_fail_together_do_not_both_land() {
    let (machine, repo) = Machine::with_builder("mark $AGB_TICKET; await tax; await cart; write");
    machine.configure("pipeline = { rounds = 1, strikes = 1 }");
    machine.plan(
        "! { [ -e tax.txt ] && [ -e cart.txt ]; }",
        [ticket("tax", &[]), ticket("cart", &[])],
    );
    let run = machine.run("run plan.json");
    assert_eq!(run.json(2)["failed"].as_object().unwrap().len(), 1);
    assert_eq!(repo.landed().len(), 1);
    assert_has(repo.git("for-each-ref"), "refs/quarantine/");
    repo.assert_clean();
}

#[test]
fn a_base_that_moves_during_integration_is_integrated_again() {
    let (machine, repo) = Machine::with_builder("mark started; await moved; write");
    machine.script("gate", r#"case $PWD in *agb-integration-*) mark tested "$(git rev-parse HEAD^{tree})"; await go ;; esac"#);
    machine.plan("gate", [ticket("tax", &[])]);
    let run = machine.start("run plan.json");
    machine.await_mark("started");
    repo.commit("README.md", "A new shop.\n");
    machine.mark("moved");
    machine.await_mark("tested");
    repo.commit("NOTES.md", "the owner's\n");
    machine.mark("go");
    assert_eq!(run.finish().json(0)["requests"]["flash"], 1);
    assert_eq!(machine.await_mark("tested"), repo.git("rev-parse main^{tree}"));
    assert_eq!(repo.git("ls-files"), "NOTES.md\nREADME.md\ntax.txt");
}

#[test]
fn a_run_refuses_to_start_on_an_unfit_checkout() {
    let (machine, repo) = Machine::with_builder("mark started; write");
    machine.plan("true", [ticket("tax", &[])]);
    repo.write("README.md", "edited");
    machine.run("run plan.json").refuses("uncommitted changes (README.md)");
    repo.git("checkout --force --detach");
    machine.run("run plan.json").refuses("detached HEAD");
    repo.git("switch -c side");
    machine.run("run plan.json").refuses("the base main is not checked out");
    assert_eq!((machine.marked("started"), &machine.status()["tickets"]), (None, &json!([])));
}

#[test]
fn a_tree_that_turns_dirty_holds_up_the_merge_and_then_stops_the_run() {
    let (machine, repo) = Machine::with_builder("mark started; await go; write");
    machine.configure("pipeline.landing_timeout = '1s'");
    machine.plan("true", [ticket("tax", &[])]);
    let run = machine.start("run plan.json");
    machine.await_mark("started");
    repo.write("README.md", "edited");
    machine.mark("go");
    assert_has(
        run.finish().json(2)["stopped"].as_str().unwrap(),
        "uncommitted changes (README.md)",
    );
    assert_eq!((repo.landed().len(), repo.read("README.md").as_str()), (0, "edited"));

    repo.git("restore README.md");
    assert_eq!(machine.run("run plan.json").json(0)["requests"], json!({}));
    assert_eq!(repo.landed(), ["tax"]);
}

#[test]
fn allowed_dirt_stays_untouched_and_a_landing_waits_for_what_is_in_its_way() {
    let (machine, repo) = Machine::with_builder(r#"write "$(cat README.md)""#);
    machine.plan("true", [ticket("tax", &[]), ticket("cart", &["tax"])]);
    repo.write("README.md", "staged");
    repo.git("add README.md");
    repo.write("README.md", "edited");
    repo.write("cart.txt", "the owner's");
    let run = Running::start(machine.agbctl("run plan.json").env("AGB_ALLOW_DIRTY", "1"));
    machine.await_reason("cart", "local edits are in the way");
    assert_eq!(repo.read("cart.txt"), "the owner's");
    std::fs::remove_file(repo.path.join("cart.txt")).unwrap();

    assert_has(&run.finish().exits(0).stderr, "stay untouched");
    assert_eq!(repo.read("cart.txt"), "A shop.\n");
    assert_eq!(
        (repo.read("README.md"), repo.git("show :README.md")),
        ("edited".into(), "staged".into())
    );
    assert_eq!(repo.git("status --porcelain"), "MM README.md");
}
