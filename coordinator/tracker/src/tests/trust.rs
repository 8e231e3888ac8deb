//! Ann is a maintainer and Eve is not. Eve wrote the issue, and Ann labelled it at second 100.

use agb_model::{Approval, Timestamp};

use crate::{ApprovalCheck, History, Issue, IssueEvent};

fn act(by: &str, second: u64) -> IssueEvent {
    IssueEvent { id: second, by: by.to_owned(), at: Timestamp(second * 1000) }
}

fn labelled(by: &str, second: u64, edits: Option<&[IssueEvent]>) -> History {
    let labelling = Some(act(by, second));
    History {
        latest: labelling.clone(),
        labelling,
        renames: Vec::new(),
        edits: edits.map(Into::into),
    }
}

fn judge(history: &History, body: &str, updated: u64, known: Option<&Approval>) -> ApprovalCheck {
    let (author, updated_at) = ("eve".to_owned(), Timestamp(updated * 1000));
    let issue = Issue { author, updated_at, ..super::issue(1, body, &[]) };
    history.judge(&issue, known, &["ann".to_owned()].into())
}

fn first_approval() -> Approval {
    judge(&labelled("ann", 100, None), "good", 100, None).approval.unwrap()
}

#[track_caller]
fn assert_held(judgement: &ApprovalCheck, why: &str) {
    assert!(
        judgement.objection.as_ref().is_some_and(|objection| objection.starts_with(why)),
        "{judgement:?}"
    );
}

#[test]
fn only_a_maintainers_label_counts() {
    let refused = judge(&labelled("eve", 100, None), "good", 100, None);
    assert_held(&refused, "eve labelled it, and has no triage rights");
    assert_eq!(refused.approval, None);
    assert_held(&judge(&History::default(), "good", 100, None), "the forge does not say");
}

#[test]
fn where_edits_are_recorded_a_later_one_by_an_outsider_holds_it() {
    let known = first_approval();
    for known in [None, Some(&known)] {
        let after =
            |edits: &[IssueEvent]| judge(&labelled("ann", 100, Some(edits)), "new", 200, known);
        assert_eq!(after(&[act("eve", 50), act("ann", 150)]).objection, None);
        assert_held(&after(&[act("eve", 150), act("ann", 200)]), "eve edited it after");
    }
    let renamed = History { renames: vec![act("eve", 150)], ..labelled("ann", 100, Some(&[])) };
    assert_held(&judge(&renamed, "good", 150, None), "eve edited it after");
    let at_once = labelled("ann", 100, Some(&[act("eve", 100)]));
    assert_held(&judge(&at_once, "bad", 100, Some(&known)), "eve edited it after");
    assert_held(&judge(&labelled("ann", 100, Some(&[])), "bad", 150, Some(&known)), "eve may have");
}

#[test]
fn where_they_are_not_any_change_holds_it_until_it_is_undone_or_labelled_again() {
    let history = labelled("ann", 100, None);
    let held = judge(&history, "bad", 100, Some(&first_approval()));
    assert_held(&held, "eve may have edited it");
    let known = held.approval.as_ref();
    assert_held(&judge(&history, "bad", 100, known), "eve may have edited it");
    assert_eq!(judge(&history, "good", 300, known).objection, None);
    assert_eq!(judge(&labelled("ann", 400, None), "bad", 400, known).objection, None);
}

#[test]
fn a_change_before_the_first_look_must_be_a_maintainers() {
    let after = |latest| History { latest: Some(latest), ..labelled("ann", 100, None) };
    assert_eq!(judge(&after(act("ann", 150)), "good", 150, None).objection, None);
    assert_held(&judge(&after(act("ann", 100)), "bad", 150, None), "eve may have");
    let held = judge(&after(act("eve", 150)), "bad", 150, None);
    assert_held(&held, "eve may have");
    assert_held(&judge(&after(act("ann", 200)), "bad", 200, held.approval.as_ref()), "eve may");
}

#[test]
fn a_label_that_agb_puts_back_approves_nothing_new() {
    let carried = Approval { is_carried: true, ..first_approval() };
    let history = labelled("agb[bot]", 300, Some(&[act("eve", 200)]));
    assert_eq!(judge(&history, "good", 300, Some(&carried)).objection, None);
    let held = judge(&history, "bad", 300, Some(&carried));
    assert_held(&held, "eve edited it");
    assert_held(&judge(&history, "bad", 300, held.approval.as_ref()), "eve edited it");
}
