//! What an issue shows of its ticket.

use agb_model::{Cause, Source};

use crate::EffectResult;
use crate::News;
use crate::tests::fixtures::{self, agent, commit};
use crate::tests::inputs::Inputs;
use crate::tests::story::Story;

#[test]
fn an_issue_that_passes_first_time_needs_two_posts() {
    let mut story = Story::standing_by("", 1, 1);
    assert_eq!(story.tracker.issue(1).claim, Some(agent("mini")));
    story.open_pull(1);
    let issue = story.tracker.issue(1);
    issue.pull = None;
    issue.merged_as = Some(commit("merged"));
    issue.ready = None;
    story.wait(90);
    assert_eq!(
        story.tracker.issue(1).news,
        Some(News::Opened { url: fixtures::pull(101).url, unchecked: None })
    );
    assert_eq!((story.tracker.issue(1).claim.take(), story.tracker.posts), (None, 2));
}

#[test]
fn no_way_out_of_a_build_leaves_a_claim() {
    use Cause::*;
    for cause in [
        GateFailed,
        CallTimedOut,
        TooVague,
        BaseRed,
        ProviderUnavailable,
        ProviderRefused,
        UsageLimit,
        Machine,
        LeaseLost,
    ] {
        let mut story = Story::standing_by("", 1, 1);
        story.wait(1);
        story.step(|core| core.pause(None)).unwrap();
        story.fail("1", cause);
        assert!(story.core().fleet.leases().iter().len() == 0, "{cause:?}");
        assert_eq!(story.tracker.issue(1).claim, None, "{cause:?}");
        let said = format!("{:?}", story.tracker.issue(1).news);
        assert!(said.contains(&format!("{cause:?}")), "{said}");
    }
}

#[test]
fn a_stopped_burn_lets_go_of_work_that_was_waiting_to_land() {
    let mut story = Story::new("");
    story.join("mini", 2);
    let run = story.submit(fixtures::issues(Source::Burn, &["1", "2"]));
    story.succeed("1");
    assert!(story.tracker.issues.values().all(|issue| issue.claim.is_some()));
    story.stop(&run);
    assert!(story.tracker.issues.values().all(|issue| issue.claim.is_none()));
}

#[test]
fn a_stale_claim_is_cleared_without_a_comment() {
    let mut story = Story::standing_by("", 1, 1);
    story.tracker.label(2);
    story.tracker.issue(2).claim = Some(agent("mini"));
    story.wait(90);
    assert_eq!(
        (story.tracker.issue(2).claim.take(), story.tracker.issue(2).news.take()),
        (None, None)
    );
    assert_eq!(story.tracker.issue(1).claim, Some(agent("mini")));
}

#[test]
fn a_ticket_whose_labels_cannot_be_swapped_stays_parked_across_a_restart() {
    let mut story = Story::standing_by("", 1, 1);
    story.tracker.is_down = true;
    story.fail("1", Cause::TooVague);
    story.restart(1);
    story.join("mini", 1);
    story.slow_scans = Some(Vec::new());
    story.scan();
    story.slow_scans.as_mut().unwrap()[0].2 = Some(story.tracker.scan_result(&story.driver.core));
    story.end_slow_scans();
    assert_eq!(story.standing("1"), "parked: TooVague");

    story.tracker.is_down = false;
    story.wait(30);
    assert!(story.tracker.issue(1).is_parked && story.tracker.issue(1).ready.is_none());
}

#[test]
fn an_issue_that_is_left_out_during_its_delivery_loses_its_claim_when_that_is_dropped() {
    let mut story = Story::standing_by("", 1, 1);
    story.succeed("1");
    story.compose("base");
    story.pass_check("1");
    story.tracker.issue(1).is_held = true;
    story.scan();
    story.answer(EffectResult::Failed { reason: "git failed".to_owned(), retry_after: None });
    assert!(story.tracker.issue(1).claim.is_some());

    story.scan();
    assert_eq!(story.effects(), []);
    assert_eq!(story.tracker.issue(1).claim, None);
}
