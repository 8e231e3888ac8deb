//! One ticket with no forge: `add`, a person's takeover, and the owner's signature.

use crate::support::{Machine, ONE_CHANCE, ticket};

#[test]
fn add_lands_its_text_in_the_checkout_once() {
    let (machine, repo) = Machine::with_builder(r#"mark prompt "$(cat)"; echo 8 >>tax.txt"#);
    machine.run_in(&repo, "add 'Add tax'").refuses("give one with --gate");
    for _ in 0..2 {
        machine.run_in(&repo, "add 'Add tax' --gate true").exits(0);
    }
    assert_eq!((repo.landed(), repo.read("tax.txt")), (vec!["Add tax".into()], "8\n".into()));
    repo.assert_clean();
}

#[test]
fn a_plans_failed_ticket_goes_on_from_a_persons_branch() {
    let (machine, repo) = Machine::with_builder("write false");
    machine.configure(ONE_CHANCE);
    machine.plan("[ ! -e tax.txt ] || sh tax.txt", [ticket("tax", &[])]);
    machine.run("run plan.json").exits(2);
    machine.run_in(&repo, "checkout tax --branch mine").exits(0);
    repo.git("switch mine");
    repo.commit("tax.txt", "true");
    repo.git("switch main");
    machine.run_in(&repo, "retry tax --from mine").exits(0);
    machine.run("run plan.json").exits(0);
    assert_eq!((repo.landed(), repo.read("tax.txt")), (vec!["tax".into()], "true".into()));
}

#[test]
fn a_plans_commits_are_signed_as_the_owners_are_or_it_does_not_start() {
    let (machine, repo) = Machine::with_builder("write");
    machine.configure("pipeline.sign_off = true");
    if !machine.sign_with_ssh() {
        return;
    }
    machine.plan("true", [ticket("tax", &[]), ticket("vat", &[])]);
    repo.git("config user.signingKey no-such-key");
    machine.run("run plan.json").refuses("could not sign a commit");

    repo.git("config --unset user.signingKey");
    machine.run("run plan.json").exits(0);
    let signatures =
        repo.git("log -2 '--format=%G? %(trailers:key=Signed-off-by,valueonly,separator=)'");
    assert_eq!(signatures, ["G The Owner <owner@example.invalid>"; 2].join("\n"));
}
