//! Which commit an approval covers, and what is reported about a head that agb did not check.

use agb_model::{Command, Merge};

use super::merging::{approve, proposed, reason};
use crate::tests::fixtures::{commit, review};
use crate::tests::inputs::Inputs;
use crate::tests::story::{Story, merged};
use crate::tests::tracker::ticket;
use crate::{Attention, Checks, News};

const CHANGED: &str = "has changed since it was approved";

const WAYS_TO_APPROVE: [fn(&mut Story, u64); 3] = [
    |story, id| story.see(1, |snapshot| snapshot.reviews = vec![review(id, &snapshot.head, true)]),
    |story, _| story.comment(1, Command::Approve),
    |story, _| story.step(|core| core.approve(&ticket(1).id)).unwrap(),
];

#[test]
fn a_rewritten_base_voids_every_approval_for_good_and_a_new_one_counts() {
    for approve in WAYS_TO_APPROVE {
        let mut story = proposed(Merge::Approved);
        approve(&mut story, 1);
        story.see(1, |snapshot| {
            snapshot.is_base_rewritten = true;
            snapshot.checks = Checks::Passed;
        });
        story.see(1, |snapshot| snapshot.is_base_rewritten = false);
        story.restart(1);
        story.rejoin("mini", &[]);
        assert_eq!(reason(&story), CHANGED);
        assert_eq!(story.core().attention_for(story.ticket("1")), Some(Attention::Approval));

        approve(&mut story, 2);
        assert_eq!(reason(&story), "merging: landing");
    }
}

#[test]
fn an_approval_that_is_found_together_with_a_new_base_may_be_of_the_old_diff() {
    let mut story = proposed(Merge::Approved);
    story.tracker.commands.push((1, Command::Approve));
    story.see(1, |snapshot| {
        approve(snapshot);
        snapshot.is_base_rewritten = true;
    });
    assert_eq!(reason(&story), CHANGED);
}

#[test]
fn what_is_approved_against_another_branch_does_not_merge_into_this_one() {
    for approve in WAYS_TO_APPROVE {
        let mut story = proposed(Merge::Approved);
        story.see(1, |snapshot| snapshot.is_retargeted = true);
        approve(&mut story, 1);
        story.see(1, |snapshot| {
            snapshot.is_retargeted = false;
            snapshot.checks = Checks::Passed;
        });
        assert_eq!(reason(&story), CHANGED);
    }
}

#[test]
fn a_head_that_agb_did_not_check_is_marked_until_it_is_gone_or_for_good_if_it_merges() {
    let is_marked = |story: &mut Story| {
        let news = story.tracker.issue(1).news.clone();
        [
            matches!(news, Some(News::Opened { unchecked: Some(_), .. })),
            story.core().pull_of(story.ticket("1")).unwrap().is_unchecked,
            story.ticket("1").judged.as_ref().unwrap().is_outdated,
            reason(story).contains("agb has not checked its head"),
        ]
    };
    let mut story = proposed(Merge::Approved);
    let own = story.tracker.issue(1).snapshot.clone().unwrap();
    let push = |story: &mut Story| {
        story.see(1, |snapshot| {
            snapshot.head = commit("more");
            snapshot.same_as = [commit("more")].into();
        });
    };
    push(&mut story);
    assert_eq!(is_marked(&mut story), [true; 4]);
    story.see(1, |snapshot| *snapshot = own);
    assert_eq!(is_marked(&mut story), [false; 4]);

    push(&mut story);
    story.see(1, approve);
    story.gate_pull("1");
    story.merge_pull(merged);
    assert!(story.ticket("1").judged.as_ref().unwrap().is_outdated);
}

#[test]
fn an_issue_that_has_merged_is_not_retried() {
    let mut story = proposed(Merge::Approved);
    story.see(1, approve);
    story.gate_pull("1");
    story.merge_pull(merged);
    assert_eq!(story.retry("1").unwrap_err(), "ticket 1 cannot be retried: it has merged");
    story.scan();
    assert!(story.ticket("1").has_merged());
}
