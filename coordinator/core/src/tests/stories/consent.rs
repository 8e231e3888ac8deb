//! A finished change that only a person can allow.

use agb_model::{
    Cause, Command, Commit, Consent, ConsentItem, ConsentTopic, Evidence, Merge, Source,
};

use crate::tests::fixtures::{self, commit, failed, secs};
use crate::tests::inputs::Inputs;
use crate::tests::story::{Story, plan, stopped};
use crate::{Effect, News, RunState};

const AWAITING: &str = "awaiting-consent: needs consent: changed gates";

/// A ticket's build ends with a change that needs consent on these topics.
fn await_consent(story: &mut Story, name: &str, topics: &[ConsentTopic]) -> Commit {
    let mut granted = story.granted(name);
    let work = commit((name, granted.build().attempt));
    let item = |topic: &ConsentTopic| ConsentItem {
        topic: *topic,
        what: format!("changed {topic}"),
        key: topic.to_string(),
    };
    let consent = Some(Consent { items: topics.iter().map(item).collect(), ..Consent::default() });
    granted.progress.evidence =
        Some(Evidence { consent, ..fixtures::evidence(work.clone()) }.into());
    story.finish(&granted, failed(Cause::NeedsConsent, Some(work.clone())));
    work
}

fn allow(story: &mut Story, name: &str, seen: Option<Commit>) -> Result<(), String> {
    let id = story.ticket(name).id.clone();
    story.step(|core| core.allow(&id, seen)).map_err(|refusal| refusal.to_string())
}

#[test]
fn it_publishes_nothing_and_costs_nothing_until_that_very_change_is_allowed() {
    let mut story = Story::standing_by("", 1, 5);
    let works =
        ["1", "2", "3", "4"].map(|name| await_consent(&mut story, name, &[ConsentTopic::Gates]));
    story.restart(1);
    story.join("mini", 1);
    story.wait(120);
    assert_eq!((story.standing("1"), story.ticket("1").strikes()), (AWAITING.to_owned(), 0));
    assert_eq!((story.effects(), story.alarms.len()), (Vec::new(), 0));
    assert_eq!(story.building(), ["5"]);
    let issue = story.tracker.issue(1);
    assert!(matches!(issue.news, Some(News::AwaitingConsent { .. })));
    assert!(!issue.is_parked && issue.claim.is_none());

    assert!(allow(&mut story, "5", None).unwrap_err().contains("is not awaiting consent"));
    assert!(allow(&mut story, "1", Some(works[1].clone())).unwrap_err().contains("is newer"));
    allow(&mut story, "1", Some(works[0].clone())).unwrap();
    assert_eq!(story.effects(), [Effect::Compose { candidate: works[0].clone() }]);
    assert_eq!(story.ticket("1").attempts, 1);
}

#[test]
fn a_burn_finishes_around_it_and_the_next_one_publishes_it() {
    let (mut story, run) = Story::burning(1, Merge::Approved, &["1", "2"]);
    let [work, _] = ["1", "2"].map(|name| await_consent(&mut story, name, &[ConsentTopic::Gates]));
    story.wait(5);
    assert_eq!(story.state(&run), RunState::Finished);
    allow(&mut story, "1", None).unwrap();
    story.submit(fixtures::issues(Source::Burn, &["1", "2"]));
    assert_eq!(story.effects(), [Effect::Compose { candidate: work }]);
    assert_eq!((story.standing("2"), story.building().len()), (AWAITING.to_owned(), 0));
}

#[test]
fn a_plan_stops_for_it_and_goes_on_from_it() {
    let (mut story, run) = Story::running(2, &["a", "b needs a"]);
    await_consent(&mut story, "a", &[ConsentTopic::Gates]);
    assert_eq!(story.state(&run), stopped("it needs your consent; `agbctl allow a` gives it"));
    story.submit(plan(&["a", "b needs a"]));
    assert_eq!(
        (story.standing("a"), story.standing("b")),
        (AWAITING.into(), "pending: waits for a".into())
    );
    allow(&mut story, "a", None).unwrap();
    story.submit(plan(&["a", "b needs a"]));
    story.land("a");
    assert_eq!(story.building(), ["b"]);
}

#[test]
fn consent_goes_with_the_work_to_its_next_builder_but_not_to_a_new_text() {
    let mut story = Story::standing_by("", 1, 1);
    await_consent(&mut story, "1", &[ConsentTopic::Gates]);
    allow(&mut story, "1", None).unwrap();
    story.compose("moved");
    story.fail("1", Cause::GateFailed);
    let consent = story.granted("1").build().consent.clone().unwrap();
    assert_eq!(consent.given_by.as_deref(), Some("the operator"));

    await_consent(&mut story, "1", &[ConsentTopic::Tests]);
    story.tracker.issue(1).body = "Something else.".to_owned();
    story.scan();
    let build = story.granted("1").build().clone();
    assert_eq!((build.attempt, build.consent, build.start), (3, None, None));
}

#[test]
fn a_retry_builds_it_anew() {
    let mut story = Story::standing_by("", 1, 1);
    await_consent(&mut story, "1", &[ConsentTopic::Gates]);
    story.retry("1").unwrap();
    story.wait(5);
    let build = story.granted("1").build().clone();
    assert_eq!((build.attempt, build.consent, build.start), (2, None, None));
}

#[test]
fn a_comment_from_before_the_wait_allows_nothing() {
    let mut story = Story::standing_by("", 1, 1);
    await_consent(&mut story, "1", &[ConsentTopic::Gates]);
    let now = story.in_secs(0).unwrap();
    story.comment(1, Command::Allow(now - secs(60)));
    assert_eq!(story.standing("1"), AWAITING);
    story.comment(1, Command::Allow(now));
    assert_eq!(story.effects().len(), 1);
}

#[test]
fn labels_give_it_once_they_cover_everything() {
    let mut story = Story::standing_by("", 1, 1);
    let work = await_consent(&mut story, "1", &[ConsentTopic::Gates, ConsentTopic::Behaviour]);
    story.tracker.issue(1).waivers.changes_gates = true;
    story.scan();
    assert_eq!(story.effects(), []);
    story.tracker.issue(1).waivers.is_neutral = true;
    story.scan();
    assert_eq!(story.effects(), [Effect::Compose { candidate: work }]);
}

#[test]
fn a_new_waiver_label_ends_a_backoff_once() {
    let mut story = Story::standing_by("", 1, 1);
    story.fail("1", Cause::GateFailed);
    story.tracker.issue(1).waivers.changes_tests = true;
    story.scan();
    assert!(story.granted("1").build().waivers.changes_tests);
    story.fail("1", Cause::GateFailed);
    story.scan();
    assert!(story.standing("1").contains("tries again at"));
}

#[test]
fn it_holds_no_files_meanwhile() {
    let (mut story, _) = Story::burning(1, Merge::Approved, &["1"]);
    story.touch("1", "ci.yml");
    await_consent(&mut story, "1", &[ConsentTopic::Gates]);
    story.wait(5);
    story.submit(fixtures::issues(Source::Burn, &["1", "2 in ci.yml"]));
    story.wait(5);
    assert_eq!(story.building(), ["2"]);
}
