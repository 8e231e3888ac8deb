//! Batches, gates that are not run twice, and the order of a plan: the ways in which agb saves
//! time.

use std::collections::BTreeSet;
use std::fs;

use serde_json::json;

use crate::support::{Done, Machine, ONE_CHANCE, Repo, assert_has, ticket, wait_until};

const NAMES: [&str; 5] = ["first", "a", "b", "c", "d"];

/// A gate that records each tree that it sees, and holds up the first integration.
const GATE: &str = r#"git rev-parse HEAD^{tree} >>"$MARKS/trees"
case $PWD in *agb-integration-*) mark checking; await go; echo >>"$MARKS/checks" ;; esac
fits"#;

const FITS: &str = r#"! { [ -e first.txt ] && [ -e "$(cat clash 2>/dev/null)" ]; }"#;

/// The other tickets become candidates while `first` is being checked. `clash` fails together with
/// `first`.
fn land(clash: &str, set_up: &[&str]) -> (Machine, Repo, Done) {
    let (machine, repo) = Machine::with_builder(
        "mark $AGB_TICKET; await moved; [ $AGB_TICKET = first ] || await checking; write",
    );
    machine.configure(&format!("{ONE_CHANCE}agent.slots = 5\npools.flash.cap = 5"));
    machine.script("gate", GATE);
    machine.script("fits", FITS);
    let tickets = NAMES.map(|name| ticket(name, &[]));
    let plan =
        json!({ "repo": "shop", "gate": { "test": "gate" }, "setup": set_up, "tickets": tickets });
    machine.write("plan.json", plan.to_string());
    let run = machine.start("run plan.json");
    NAMES.iter().for_each(|name| _ = machine.await_mark(name));
    repo.commit("clash", clash);
    machine.mark("moved");
    machine.await_mark("checking");
    wait_until("the candidates", || machine.status()["leases"].as_array().unwrap().len() == 1);
    machine.mark("go");
    let done = run.finish();
    (machine, repo, done)
}

fn moves_of_main(repo: &Repo) -> Vec<String> {
    let trees = repo.git("log --walk-reflogs --format=%T main");
    trees.lines().rev().skip(2).map(Into::into).collect()
}

#[test]
fn waiting_candidates_land_after_one_check_with_a_commit_each() {
    let (machine, repo, done) = land("nothing", &[]);
    done.exits(0);
    assert_eq!(repo.landed(), NAMES);
    assert_eq!((machine.read("marks/checks").len(), moves_of_main(&repo).len()), (2, 2));
    assert_has(machine.why("d")["history"].to_string(), "in a batch, in the log of a");
    assert_has(machine.run("logs a").stdout, "it is a batch of a, b, c, d");
    repo.assert_clean();
}

#[test]
fn a_bad_candidate_costs_the_others_nothing_and_the_base_moves_only_to_gated_trees() {
    let (machine, repo, done) = land("c.txt", &[]);
    assert_eq!(Vec::from_iter(done.json(2)["failed"].as_object().unwrap().keys()), ["c"]);
    assert_eq!(repo.landed(), ["first", "a", "b", "d"]);
    assert!(["a", "b", "d"].iter().all(|name| machine.why(name)["attempts"] == 1));
    let gated = machine.read("marks/trees");
    assert!(moves_of_main(&repo).iter().all(|tree| gated.matches(tree).count() == 1), "{gated}");
}

#[test]
fn a_candidate_that_breaks_the_set_up_of_its_batch_is_found_too() {
    let (_machine, repo, done) = land("b.txt", &["fits"]);
    assert_eq!(Vec::from_iter(done.json(2)["failed"].as_object().unwrap().keys()), ["b"]);
    assert_eq!(repo.landed(), ["first", "a", "c", "d"]);
}

#[test]
fn no_tree_that_has_passed_is_gated_again() {
    let (machine, repo) = Machine::with_builder("write");
    machine.script("gate", r#"git rev-parse HEAD^{tree} >>"$MARKS/trees""#);
    machine.plan("gate", [ticket("tax", &[]), ticket("cart", &["tax"])]);
    machine.run("run plan.json").exits(0);
    let gated = machine.read("marks/trees");
    assert_eq!(gated.lines().count(), BTreeSet::from_iter(gated.lines()).len(), "{gated}");
    assert!(gated.contains(&repo.git("rev-parse main^{tree}")));
}

#[test]
fn the_longest_chain_starts_first() {
    let (machine, _repo) = Machine::with_builder(r#"echo $AGB_TICKET >>"$MARKS/order"; write"#);
    machine.configure("agent.slots = 1");
    let chain = [ticket("schema", &[]), ticket("api", &["schema"]), ticket("page", &["api"])];
    machine.plan("true", [ticket("typo", &[])].into_iter().chain(chain));
    machine.run("run plan.json").exits(0);
    assert_eq!(machine.read("marks/order").lines().next(), Some("schema"));
}

#[test]
fn the_next_worktree_is_checked_out_while_a_builder_works() {
    let (machine, repo) = Machine::with_builder(r#"mark $AGB_TICKET "$PWD"; await go; write"#);
    machine.configure("agent.slots = 1");
    machine.plan("true", [ticket("tax", &[]), ticket("cart", &[])]);
    let run = machine.start("run plan.json");
    let busy = std::path::PathBuf::from(machine.await_mark("tax"));
    wait_until("another worktree", || {
        let mut folders =
            fs::read_dir(busy.parent().unwrap()).unwrap().map(|entry| entry.unwrap().path());
        folders.any(|folder| {
            folder != busy
                && folder.to_string_lossy().contains("agb-build-")
                && folder.join("README.md").exists()
        })
    });
    machine.mark("go");
    run.finish().exits(0);
    assert_eq!(repo.git("ls-files"), "README.md\ncart.txt\ntax.txt");
}
