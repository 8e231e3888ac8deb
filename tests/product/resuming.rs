//! Running a plan or a sweep again, after its text or its place has changed.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Machine, ONE_CHANCE, Repo, assert_has, ticket};

/// Each call adds a line, so work that is repeated lands again.
const APPEND: &str = r#"echo line >>"$AGB_TICKET.txt""#;
const APPEND_TO_TARGET: &str = r#"while IFS= read -r line; do case $line in "Do "*) target=${line##* } ;; esac; done
    marked "skip-$target" || echo line >>"$target""#;

fn write_plan(machine: &Machine, file: &str, repo: &str, tickets: &[Value]) {
    let plan = json!({ "repo": repo, "gate": { "test": "true" }, "tickets": tickets });
    machine.write(file, plan.to_string());
}

fn write_sweep(machine: &Machine, file: &str, operation: &str, targets: &[&str]) {
    let gate = json!({ "test": "true" });
    let sweep = json!({ "repo": "shop", "gate": gate, "operation": operation, "targets": targets });
    machine.write(file, sweep.to_string());
}

fn with(mut ticket: Value, key: &str, value: Value) -> Value {
    ticket[key] = value;
    ticket
}

fn lose_the_store(machine: &Machine) {
    fs::remove_dir_all(machine.dir.join("agb/coordinator")).unwrap();
}

/// Commits `file` with `message`, as another release of agb did.
fn land(repo: &Repo, file: &str, message: &str) {
    repo.write(file, "line\n");
    repo.git("add --all");
    repo.git(&format!("commit --message '{message}'"));
}

#[test]
fn a_new_ticket_under_a_merged_id_is_refused_by_name() {
    let (machine, repo) = Machine::with_builder(APPEND);
    let tax = ticket("tax", &[]);
    machine.plan("true", [tax.clone()]);
    machine.run("run plan.json").exits(0);
    let new = with(tax.clone(), "body", json!("Remove the tax."));
    for changed in [new.clone(), with(tax.clone(), "scope", json!(["vat.txt"]))] {
        machine.plan("true", [changed, ticket("cart", &[])]);
        machine.run("run plan.json").refuses("main has other work under the id of tax. Give");
        lose_the_store(&machine);
    }

    machine.plan("true", [with(tax, "rails", json!(["README.md"]))]);
    assert_eq!(machine.run("run plan.json").json(0)["requests"], json!({}));
    write_plan(&machine, "next.json", "shop", &[new]);
    machine.run("run next.json").exits(0);
    assert_eq!(repo.landed(), ["tax", "tax"]);
}

#[test]
fn a_run_that_is_under_way_is_not_followed_for_other_tickets() {
    let (machine, _repo) = Machine::with_builder("mark started; await go; write");
    machine.plan("true", [ticket("tax", &[])]);
    let first = machine.start("run plan.json");
    machine.await_mark("started");
    machine.plan("true", [with(ticket("tax", &[]), "body", json!("Remove the tax."))]);
    machine.run("run plan.json").refuses("is under way, and has other text or none for tax");
    machine.mark("go");
    first.finish().exits(0);
}

#[test]
fn nothing_lands_twice_when_the_checkout_or_the_plan_moves() {
    let (machine, mut repo) = Machine::with_builder(APPEND);
    let mut tickets = vec![ticket("tax", &[]), ticket("cart", &["tax"])];
    machine.plan("true", tickets.clone());
    machine.run("run plan.json").exits(0);

    fs::rename(&repo.path, machine.dir.join("store")).unwrap();
    repo.path = machine.dir.join("store");
    write_plan(&machine, "plan.json", "store", &tickets);
    let renamed = machine.run("run plan.json");
    assert_eq!(renamed.json(0)["requests"], json!({}));
    assert_has(&renamed.stderr, "under another path: tax, cart");

    repo.git("clone . ../clone");
    repo.path = machine.dir.join("clone");
    lose_the_store(&machine);
    tickets.push(ticket("ui", &["cart"]));
    write_plan(&machine, "plans/done.json", "../clone", &tickets);
    assert_eq!(machine.run("run plans/done.json").json(0)["merged"].as_array().unwrap().len(), 3);
    assert_eq!(repo.landed(), ["tax", "cart", "ui"]);
}

#[test]
fn squashed_tickets_still_count() {
    let (machine, repo) = Machine::with_builder(APPEND);
    machine.plan("true", [ticket("tax", &[]), ticket("cart", &["tax"])]);
    machine.run("run plan.json").exits(0);
    machine.write("message", repo.git("log -2 --reverse --format=%B"));
    repo.git("reset --soft HEAD~2");
    repo.git("commit --file ../message");
    assert_eq!(machine.run("run plan.json").json(0)["requests"], json!({}));
}

#[test]
fn commits_without_a_fingerprint_count_by_their_title_and_files() {
    let (machine, repo) = Machine::with_builder(APPEND);
    land(&repo, "tax.txt", "tax\n\nAgb-Ticket: plan-5f0c1d9e7a/tax\n");
    land(&repo, "cart.txt", "Another cart\n\nAgb-Ticket: plan-5f0c1d9e7a/cart\n");
    land(&repo, "other.txt", "ui\n\nAgb-Ticket: plan-5f0c1d9e7a/ui\n");
    machine.plan("true", [ticket("tax", &[]), ticket("cart", &[]), ticket("ui", &[])]);
    assert_eq!(machine.run("run plan.json").json(0)["requests"]["flash"], 2);
    assert_eq!(
        (repo.read("tax.txt"), repo.read("cart.txt")),
        ("line\n".into(), "line\nline\n".into())
    );
}

#[test]
fn a_commit_without_a_fingerprint_does_not_pass_for_a_new_ticket_under_its_id() {
    let (machine, repo) = Machine::with_builder(APPEND);
    let tax = ticket("tax", &[]);
    machine.plan("true", [tax.clone()]);
    let run = machine.run("run plan.json").json(0)["runId"].as_str().unwrap().to_owned();
    repo.git(&format!("commit --amend --message 'tax\n\nAgb-Ticket: {run}/tax\n'"));

    // The store remembers the body, and the commit has only the title.
    machine.plan("true", [with(tax.clone(), "body", json!("Remove the tax."))]);
    machine.run("run plan.json").refuses("under the id of tax");
    lose_the_store(&machine);
    machine.plan("true", [with(tax.clone(), "title", json!("Remove the tax"))]);
    machine.run("run plan.json").refuses("under the id of tax");
    machine.plan("true", [tax]);
    assert_eq!(machine.run("run plan.json").json(0)["requests"], json!({}));
}

#[test]
fn a_sweep_is_known_by_its_operation_wherever_its_file_is() {
    let (machine, repo) = Machine::with_builder(APPEND_TO_TARGET);
    machine.configure(ONE_CHANCE);
    machine.mark("skip-b");
    write_sweep(&machine, "sweep.json", "Do {i} to {target}", &["a", "b"]);
    machine.run("sweep sweep.json").exits(2);
    fs::remove_file(machine.dir.join("marks/skip-b")).unwrap();

    write_sweep(&machine, "sweep.json", "Do more to {target}", &["a", "b"]);
    let refused = machine.run("sweep sweep.json");
    refused.refuses("with another operation for a. Give");
    refused.refuses("list just those as `targets`: b");

    fs::remove_file(machine.dir.join("sweep.json")).unwrap();
    write_sweep(&machine, "moved.json", "Do {i} to {target}", &["b", "a"]);
    assert_has(&machine.run("sweep moved.json").exits(0).stderr, "under another path: a\n");
    write_sweep(&machine, "sweep.json", "Do more to {target}", &["b"]);
    machine.run("sweep sweep.json").exits(0);
    assert_eq!([repo.read("a"), repo.read("b")], ["line\n", "line\nline\n"]);
}

#[test]
fn a_sweeps_commits_without_a_fingerprint_count_by_their_title_and_target() {
    let (machine, repo) = Machine::with_builder(APPEND_TO_TARGET);
    let trailers = "Agb-Ticket: sweep-5f0c1d9e7a/S2\nAgb-Target: sweep-5f0c1d9e7a/S2 a\n";
    land(&repo, "a", &format!("Do it to a\n\n{trailers}"));
    write_sweep(&machine, "other.json", "Do it to {target}\n\nBut how?", &["a"]);
    machine.run("sweep other.json").refuses("with another operation for a");
    write_sweep(&machine, "sweep.json", "Do it to {target}\n\nLike so.", &["a", "b"]);
    machine.run("sweep sweep.json").exits(0);
    assert_eq!([repo.read("a"), repo.read("b")], ["line\n", "line\n"]);
}

#[test]
fn the_fingerprint_of_a_ticket_never_changes() {
    let (machine, repo) = Machine::with_builder("write");
    machine.plan("true", [ticket("tax", &[])]);
    machine.run("run plan.json").exits(0);
    assert_has(repo.git("log -1 --format=%B"), "/tax\nAgb-Fingerprint: 9428465eb903bde03c18");
}

#[test]
fn another_plan_builds_a_repeated_or_reverted_ticket_and_an_edit_lands_nothing_twice() {
    let (machine, repo) = Machine::with_builder("echo again >>chore.txt");
    let run_as = |name: &str| {
        machine.plan("true", [ticket("chore", &[])]);
        fs::rename(machine.dir.join("plan.json"), machine.dir.join(name)).unwrap();
        machine.run(&format!("run {name}")).exits(0);
        repo.read("chore.txt").lines().count()
    };
    assert_eq!(run_as("january.json"), 1);
    repo.git("revert --no-edit HEAD");
    fs::remove_file(machine.dir.join("january.json")).unwrap();
    assert_eq!([run_as("february.json"), run_as("march.json")], [1, 2]);

    fs::rename(&repo.path, machine.dir.join("store")).unwrap();
    let edited = machine.read("march.json").replace("shop", "store").replace("chore.txt", "*.txt");
    machine.write("march.json", edited);
    machine.run("run march.json").refuses("chore");
}
