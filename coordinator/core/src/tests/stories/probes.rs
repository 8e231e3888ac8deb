//! When quota is read, and what follows if it cannot be.

use agb_model::{Cause, Outcome, Stage};

use crate::RunState;
use crate::tests::fixtures::{agent, commit, machine, settings};
use crate::tests::inputs::Inputs;
use crate::tests::story::{Story, plan, stopped};

const ALARM: &str = "CRITICAL: Quota probe failed; fleet dispatch suspended for claude, as read on mini: no network";
const BLIND: &str = "quota telemetry unavailable from claude: no network";

fn metered() -> Story {
    let mut story = Story::new("quota.interval = '10s'\npools.claude.cap = 1");
    story.quota_is(80.0, None);
    story.join("mini", 2);
    story
}

fn break_probe(story: &mut Story) {
    story.quota = Some(Err("no network".to_owned()));
}

#[test]
fn quota_is_read_once_an_interval_and_only_while_work_could_use_it() {
    let mut story = metered();
    story.wait(30);
    assert_eq!(story.probes.len(), 0);

    story.change("mini", |machine| machine.is_on_battery = true);
    story.submit(plan(&["a"]));
    story.wait(30);
    assert_eq!(story.probes.len(), 0, "nothing could start");

    story.change("mini", |machine| machine.is_on_battery = false);
    story.wait(25);
    assert_eq!(story.probes.len(), 3);
    story.merge("a");
    story.wait(60);
    assert_eq!(story.probes.len(), 3);
}

#[test]
fn a_failed_probe_stops_new_work_only_and_is_retried_until_it_clears() {
    let mut story = metered();
    let run = story.submit(plan(&["a", "b"]));
    break_probe(&mut story);
    story.wait(10);
    assert_eq!(story.core().quota_alarms().collect::<Vec<_>>(), [ALARM]);
    assert_eq!(story.caps(), [0]);

    let mut a = story.granted("a");
    story.report(&mut a, |progress| {
        progress.calls_asked = 1;
        progress.calls_ended = 1;
        progress.stage = Stage::Gating;
    });
    assert_eq!(story.standing("b"), format!("pending: {BLIND}"));
    story.report(&mut a, |progress| progress.calls_asked = 2);
    assert_eq!(story.permits("mini"), ["a 1 claude", "a 2 claude"]);
    story.finish(&a, Outcome::Candidate(commit("a")));
    story.land("a");

    story.probes.clear();
    story.wait(1 + 2 + 4 + 8 + 10);
    assert_eq!(
        (story.probes.len(), story.alarms.len(), story.state(&run)),
        (5, 1, RunState::Running)
    );
    story.quota_is(80.0, None);
    story.wait(10);
    assert_eq!((story.building(), story.core().quota_alarms().count()), (vec!["b".to_owned()], 0));
}

#[test]
fn a_run_with_no_first_reading_never_starts_and_the_next_one_asks_again() {
    let mut story = metered();
    break_probe(&mut story);
    let run = story.submit(plan(&["a"]));
    assert_eq!(story.state(&run), stopped(BLIND));
    assert!(story.core().run(&run).unwrap().never_started());
    story.restart(0);
    assert_eq!(story.core().quota_alarms().count(), 1);

    story.quota_is(80.0, None);
    story.rejoin("mini", &[]);
    story.submit(plan(&["a"]));
    assert_eq!(story.building(), ["a"]);
}

#[test]
fn a_provider_that_cannot_be_read_holds_up_no_other() {
    let mut story = Story::new("");
    break_probe(&mut story);
    story.connect("mini", machine(1, &["claude", "gemini"]), &[]);
    story.submit(plan(&["a"]));
    assert_eq!(story.permits("mini"), ["a 1 gemini-flash"]);
    story.step(|core| core.configure(settings("pools.gemini-flash = {}")));
    assert_eq!(story.core().quota_alarms().count(), 0);
}

#[test]
fn a_probe_that_is_lost_or_never_answered_goes_to_another_agent() {
    let (mut story, _) = Story::running(1, &["a", "b", "c", "d"]);
    story.quota = None;
    story.join("spare", 1);
    story.join("third", 1);
    story.probes.clear();
    story.wait(300);
    assert_eq!(story.probes, ["claude on mini"]);

    story.step(|core| core.disconnect(&agent("mini")));
    assert_eq!((story.probes.len(), story.alarms.len()), (2, 0));
    story.wait(60 + 15 + 1);
    assert_eq!(story.probes, ["claude on mini", "claude on spare", "claude on third"]);
    assert!(story.alarms[0].ends_with("on spare: the agent did not answer"));
}

#[test]
fn an_outage_has_the_quota_read_before_the_next_try() {
    let mut story = metered();
    story.submit(plan(&["a"]));
    story.quota_is(0.0, None);
    story.miss("a", Cause::ProviderUnavailable, None);
    story.wait(2);
    assert_eq!(
        story.standing("a"),
        "paused: claude has 0% of its 5-hour quota for claude_gpt left"
    );
}
