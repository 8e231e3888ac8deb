//! When scans happen, and what holds a whole project back.

use agb_model::{Budget, Cause, Source};

use crate::tests::fixtures::{self, commit, drain, secs};
use crate::tests::inputs::Inputs;
use crate::tests::story::{Story, stopped};
use crate::{EffectResult, RunState, ScanRecord, Trigger};

fn records(story: &Story) -> &[ScanRecord] {
    &story.core().scans_of(&story.tracker.spec.destination.repo_id()).unwrap().records
}

fn state(story: &Story) -> RunState {
    story.state(&fixtures::run_id(&story.tracker.spec))
}

#[test]
fn scans_come_by_the_clock_after_a_finish_and_on_request() {
    let mut story = Story::standing_by("", 1, 1);
    story.wait(29);
    assert_eq!(records(&story).len(), 1);
    story.wait(1);
    story.open_pull(1);
    story.wait(1);
    (0..3).for_each(|_| _ = story.step(|core| core.request_scans(Trigger::Webhook)));
    story.wait(5);
    story.scan();

    let triggers: Vec<_> = records(&story).iter().map(|record| record.trigger).collect();
    use Trigger::{Command, Finish, Interval, Webhook};
    assert_eq!(triggers, [Interval, Interval, Finish, Webhook, Command]);
    story.wait(600);
    assert_eq!(records(&story).len(), 10);
    assert_eq!(records(&story)[0].decisions, ["#1: ready"]);
}

#[test]
fn the_heartbeat_goes_on_through_a_slow_scan() {
    let mut story = Story::standing_by("", 1, 0);
    story.slow_scans = Some(Vec::new());
    story.wait(300);
    assert_eq!(story.slow_scans.as_ref().unwrap().len(), 1);
    story.driver.crash();
    assert_eq!(story.core().scanner().heartbeat, Some(story.driver.now));
}

#[test]
fn an_idle_scan_stores_only_its_record() {
    let mut story = Story::standing_by("", 1, 3);
    story.tracker.issue(3).is_blocked = true;
    story.slow_scans = Some(Vec::new());
    story.scan();
    story.end_slow_scans();
    story.slow_scans = Some(Vec::new());
    story.scan();

    let (id, report, scan_result) = story.slow_scans.take().unwrap().remove(0);
    let repo = story.tracker.spec.destination.repo_id();
    story.driver.core.finish_scan(&repo, id, report, scan_result);
    let keys: Vec<_> = story.driver.commit().changes.into_iter().map(|change| change.key).collect();
    assert_eq!(keys, [format!("scans/{repo}")]);
}

#[test]
fn open_pull_requests_and_those_to_come_stop_at_the_limit() {
    let mut story = Story::standing_by("projects.shop.max_open_prs = 2", 4, 4);
    assert_eq!(story.building(), ["1", "2"]);
    story.open_pull(1);
    story.open_pull(2);
    assert_eq!(story.standing("3"), "pending: its project is at its max_open_prs of 2");

    // Reworking a pull request does not open a new one.
    story.retry("2").unwrap();
    story.wait(1);
    assert_eq!(story.building(), ["2"]);
    let merged = story.tracker.issue(1);
    merged.pull = None;
    merged.merged_as = Some(commit("merged"));
    merged.ready = None;
    story.scan();
    assert_eq!(story.building(), ["2", "3"]);
    assert!(story.standing("1").starts_with("merged"));
}

#[test]
fn nothing_starts_under_the_forges_budget_until_it_resets() {
    let mut story = Story::standing_by("", 1, 0);
    let repo = story.tracker.spec.destination.repo_id();
    let resets_at = story.in_secs(20).unwrap();
    story.step(|core| core.set_budget(&repo, Some(Budget { left_pct: 19.9, resets_at })));
    story.submit(fixtures::issues(Source::Burn, &["7"]));
    story.wait(19);
    assert!(story.standing("7").starts_with("pending: 19% of the forge's hourly requests"));
    story.wait(1);
    assert_eq!(story.building(), ["7"]);
}

#[test]
fn a_forge_that_is_down_for_an_hour_loses_nothing() {
    let mut story = Story::standing_by("", 2, 3);
    story.tracker.is_down = true;
    story.scan();
    story.succeed("1");
    story.fail("2", Cause::BuilderQuestion);
    for _ in 0..60 {
        story.answer(EffectResult::Failed { reason: "502".to_owned(), retry_after: None });
        story.wait(60);
    }
    assert_eq!(story.standing("1"), "merging: cannot land yet: 502");
    assert_eq!(story.standing("3"), "pending: the last scan failed: 502");
    assert_eq!(story.alarms, ["a scan has failed: 502"]);

    story.tracker.is_down = false;
    story.scan();
    assert!(story.tracker.issue(2).is_parked && story.tracker.issue(2).claim.is_none());
    assert_eq!(story.building(), ["3"]);
    story.land("1");
    assert_eq!((story.ticket("1").attempts, story.ticket("2").attempts), (1, 1));
}

#[test]
fn one_landing_that_keeps_failing_gives_way_to_the_next() {
    let mut story = Story::standing_by("", 2, 2);
    story.succeed("1");
    story.succeed("2");
    while story.standing("1").starts_with("merging") {
        story.answer(EffectResult::Failed { reason: "500".to_owned(), retry_after: None });
        story.wait(60);
    }
    assert_eq!((story.ticket("1").strikes(), state(&story)), (0, RunState::Running));
    story.land("2");
}

#[test]
fn after_a_restart_nothing_starts_before_a_scan() {
    let mut story = Story::standing_by("", 1, 2);
    story.open_pull(1);
    story.fail("2", Cause::ProviderUnavailable);
    story.slow_scans = Some(Vec::new());
    story.tracker.issue(2).ready = None;
    story.restart(60);
    story.join("mini", 1);
    assert_eq!(story.standing("2"), "pending: waits for the next scan");
    story.end_slow_scans();
    assert_eq!(story.standing("2"), "cancelled: unlabelled");
}

#[test]
fn a_drained_project_goes_on_at_its_next_scan() {
    let mut story = Story::standing_by("", 1, 1);
    story.step(|core| core.drain(&drain(None, Some(secs(5)), false))).unwrap();
    story.fail("1", Cause::Revoked);
    assert_eq!(state(&story), stopped("the pool was drained"));
    assert_eq!(story.tracker.issue(1).claim, None);
    story.wait(30);
    assert_eq!((story.building(), story.ticket("1").strikes()), (vec!["1".to_owned()], 0));
}

#[test]
fn a_paused_scanner_reads_and_starts_nothing_even_after_a_restart() {
    let mut story = Story::standing_by("", 1, 2);
    story.step(|core| core.pause_scanner(true));
    story.open_pull(1);
    story.restart(1);
    story.join("mini", 1);
    story.wait(60);
    assert_eq!(records(&story).len(), 1);
    assert!(story.standing("2").starts_with("pending: the scanner is paused"));
    story.step(|core| core.pause_scanner(false));
    assert_eq!(story.building(), ["2"]);
}

#[test]
fn with_dispatch_turned_off_work_under_way_finishes_and_no_more_starts() {
    let mut story = Story::standing_by("", 1, 2);
    story.step(|core| core.configure(fixtures::settings(&fixtures::project(false))));
    story.open_pull(1);
    assert_eq!(state(&story), stopped("`dispatch` is off for its project"));
    assert_eq!(story.ticket("2").attempts, 0);
}

#[test]
fn with_no_daemon_a_scan_builds_what_is_ready_and_ends() {
    let mut story = Story::new(&fixtures::project(true));
    story.join("mini", 1);
    (1..=3).for_each(|number| story.tracker.label(number));
    story.tracker.issue(3).is_blocked = true;
    story.wait(60);
    assert!(records(&story).is_empty());

    story.scan();
    story.open_pull(1);
    story.open_pull(2);
    story.wait(2);
    assert!(story.core().is_idle() && story.core().scanner().heartbeat.is_none());
    assert_eq!(story.standing("3"), "pending: blocked");
}

#[test]
fn a_check_under_the_old_gates_counts_for_nothing() {
    let mut story = Story::standing_by("", 1, 1);
    story.succeed("1");
    story.compose("base");
    story.tracker.spec.gates = fixtures::gates("make test lint");
    story.scan();
    story.pass_check("1");
    story.compose("base");
    assert!(story.standing("1").contains("being tested"));
}

#[test]
fn a_forecast_says_where_and_why_not_and_changes_nothing() {
    let mut story = Story::standing_by("", 1, 0);
    (1..=3).for_each(|number| story.tracker.label(number));
    story.tracker.issue(1).is_blocked = true;
    let scan_result = story.tracker.scan_result(&story.driver.core);
    let reasons: Vec<_> = story
        .core()
        .forecast(vec![scan_result])
        .into_iter()
        .map(|forecast| forecast.reason)
        .collect();
    assert_eq!(reasons, ["blocked", "would start on mini", "no slot is free on mini, of 1"]);
    assert!(story.driver.commit().changes.is_empty() && story.core().tickets().next().is_none());
}
