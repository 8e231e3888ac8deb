//! The order of what waits for the owner, and the decisions that can be taken back.

use agb_model::{Cause, Merge};

use super::merging::{approve, proposed, reason};
use crate::tests::fixtures::commit;
use crate::tests::inputs::Inputs;
use crate::tests::story::{Story, merged};
use crate::tests::tracker::ticket;
use crate::work::Push;
use crate::{Checks, Input, SeenPull};

fn inbox(story: &Story) -> Vec<String> {
    let items = story.core().inbox().items.into_iter();
    items
        .map(|item| format!("{} {} {}", item.attention, item.ticket.id.short(), item.frees))
        .collect()
}

fn decide(story: &mut Story, input: Input) -> Result<(), String> {
    story.step(|core| core.attempt(input)).map_err(|refusal| refusal.to_string())
}

/// The first issue has a pull request that lacks only an approval.
fn waiting() -> Story {
    let mut story = proposed(Merge::Approved);
    story.see(1, |snapshot| snapshot.checks = Checks::Passed);
    story
}

fn as_it_is(story: &Story) -> SeenPull {
    let pull = story.core().pull_of(story.ticket("1")).unwrap();
    let (head, fork_point) = (pull.head.unwrap().clone(), pull.fork_point.cloned());
    SeenPull { ticket: ticket(1).id, head, fork_point }
}

fn approving(seen: &SeenPull) -> Input {
    Input::ApproveSeen { pulls: vec![seen.clone()], has_grace: true }
}

#[test]
fn what_frees_the_most_comes_first() {
    let mut story = Story::standing_by("", 4, 4);
    story.tracker.spec.policy.max_stack_depth = 0;
    story.tracker.spec.policy.strikes = 1;
    story.scan();
    story.open_pull(1);
    story.fail("2", Cause::NothingToDo);
    story.fail("3", Cause::BuilderBlocked);
    story.fail("4", Cause::BuilderQuestion);
    story.scan();
    assert_eq!(inbox(&story), ["answer 4 0", "approve 1 0", "retry 3 0", "confirm 2 0"]);

    for (number, blocker) in [(5, 3), (6, 5), (7, 1)] {
        story.tracker.label(number);
        story.tracker.issue(number).blockers = vec![blocker];
    }
    story.scan();
    assert_eq!(inbox(&story), ["retry 3 2", "approve 1 1", "answer 4 0", "confirm 2 0"]);

    (2..=4).for_each(|number| story.tracker.issue(number).is_closed = true);
    story.scan();
    assert_eq!(inbox(&story), ["approve 1 1"]);
}

#[test]
fn a_failure_holds_up_all_that_is_downstream_and_each_only_once() {
    let (mut story, _) =
        Story::running(3, &["a", "b", "z", "c needs a", "d needs a b", "e needs c d"]);
    story.fail("b", Cause::BuilderQuestion);
    story.fail("a", Cause::BuilderQuestion);
    let hold_ups = story.core().inbox().hold_ups.into_iter().map(|(id, count)| (id.short(), count));
    assert_eq!(Vec::from_iter(hold_ups), [("a".into(), 3), ("b".into(), 2)]);
}

#[test]
fn an_approval_can_be_taken_back_until_its_merge_starts() {
    let mut story = waiting();
    let (seen, take_back) = (as_it_is(&story), || Input::TakeBack(ticket(1).id));
    assert!(decide(&mut story, take_back()).unwrap_err().contains("has no approval"));

    for seconds in [7, 9] {
        decide(&mut story, approving(&seen)).unwrap();
        story.wait(seconds);
        assert_eq!((inbox(&story).len(), story.effects().len()), (0, usize::from(seconds > 8)));
        decide(&mut story, take_back()).unwrap();
        assert_eq!((reason(&story), story.effects().len()), ("waits for approval".into(), 0));
    }

    decide(&mut story, approving(&seen)).unwrap();
    story.wait(8);
    story.gate_pull("1");
    assert!(decide(&mut story, take_back()).unwrap_err().ends_with("is being merged"));
    story.merge_pull(merged);
    assert_eq!(story.ticket("1").past_pull().unwrap().number, 101);
}

#[test]
fn a_review_is_not_taken_back_here() {
    let mut story = waiting();
    story.see(1, approve);
    let refusal = decide(&mut story, Input::TakeBack(ticket(1).id)).unwrap_err();
    assert!(refusal.ends_with("dismiss that on the forge"), "{refusal}");
}

#[test]
fn a_page_may_be_behind_by_a_rebase_if_a_scan_finds_the_change_the_same() {
    for (is_rebase, is_same) in [(true, true), (true, false), (false, true)] {
        let mut story = waiting();
        let seen = as_it_is(&story);
        story.step(|core| core.tell(Input::Look(seen.clone())));
        let head = commit("pushed");
        let push = Push { head: head.clone(), fork_point: commit("on"), lowers: vec![], is_rebase };
        let snapshot = story.tracker.issue(1).snapshot.as_mut().unwrap();
        snapshot.head = head.clone();
        snapshot.same_as.insert(head);
        snapshot.same_as.retain(|known| is_same || *known != seen.head);
        story.step(|core| core.with_work(|work, env| work.record_push(&seen.ticket, push, env.cx)));
        let pull = story.core().pull_of(story.ticket("1")).unwrap();
        assert_eq!(
            (pull.seen_before.is_some(), inbox(&story).len()),
            (!is_rebase, is_rebase.into())
        );

        assert_eq!(decide(&mut story, approving(&seen)).is_ok(), is_rebase);
        story.scan();
        story.wait(8);
        assert_eq!(story.effects().len(), usize::from(is_rebase && is_same), "{}", reason(&story));
    }
}

#[test]
fn a_closing_waits_out_its_grace_even_across_a_restart_and_leaves_the_issue_open() {
    let mut story = waiting();
    let close = || Input::Close { ticket: ticket(1).id, has_grace: true };
    decide(&mut story, close()).unwrap();
    story.wait(7);
    assert_eq!(inbox(&story).len(), 0);
    decide(&mut story, Input::TakeBack(ticket(1).id)).unwrap();
    story.wait(9);
    assert_eq!(inbox(&story), ["approve 1 0"]);

    decide(&mut story, close()).unwrap();
    story.restart(9);
    story.rejoin("mini", &[]);
    story.scan();
    assert_eq!(story.standing("1"), "cancelled: the operator has closed its pull request #101");
    let issue = story.tracker.issue(1);
    assert!(issue.pull.is_none() && issue.ready.is_none() && !issue.is_parked && !issue.is_closed);
    assert!(inbox(&story).is_empty() && story.building().is_empty());
}

#[test]
fn a_later_decision_calls_off_a_closing() {
    let mut story = Story::standing_by("", 2, 2);
    for (number, cause) in [(1, Cause::BuilderQuestion), (2, Cause::NothingToDo)] {
        story.fail(&number.to_string(), cause);
        decide(&mut story, Input::Close { ticket: ticket(number).id, has_grace: true }).unwrap();
    }
    story.retry("1").unwrap();
    story.wait(9);
    assert_eq!([1, 2].map(|number| story.tracker.issue(number).is_closed), [false, true]);
    assert!(story.standing("2").starts_with("nothing-to-do") && inbox(&story).is_empty());
    let close = Input::Close { ticket: ticket(1).id, has_grace: false };
    assert!(decide(&mut story, close).unwrap_err().contains("does not wait for you"));
}
