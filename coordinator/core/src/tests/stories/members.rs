//! Joining the fleet, and being removed from it.

use agb_model::MemberRole;

use crate::tests::fixtures::{agent, key, secs};
use crate::tests::inputs::Inputs;
use crate::tests::story::{Story, plan};
use crate::{Applicant, LeaseChange, Refusal, Uses, WantedName};

fn invite(story: &mut Story, token: u32) {
    story.step(|core| core.invite(key(token), MemberRole::Agent, Uses::One, secs(10)));
}

fn enrol(story: &mut Story, token: u32, own: u32, name: WantedName) -> Result<String, Refusal> {
    let application = Applicant { invitation: key(token), key: key(own), role: None, name };
    story.step(|core| core.enrol(application)).map(|member| member.name.into())
}

fn named(name: &str) -> WantedName {
    WantedName::Exactly(agent(name))
}

#[test]
fn a_token_enrols_one_key_once_and_in_time() {
    let mut story = Story::new("");
    invite(&mut story, 1);
    invite(&mut story, 2);
    assert_eq!(enrol(&mut story, 3, 10, named("a")), Err(Refusal::UnknownToken));
    assert_eq!(enrol(&mut story, 1, 10, named("a")).unwrap(), "a");
    story.restart(10);
    assert_eq!(enrol(&mut story, 1, 10, named("b")).unwrap(), "a");
    assert_eq!(enrol(&mut story, 1, 11, named("b")), Err(Refusal::UsedToken));
    assert!(matches!(enrol(&mut story, 2, 11, named("b")), Err(Refusal::ExpiredToken(_))));

    story.step(|core| core.revoke(&agent("a"))).unwrap();
    assert_eq!(enrol(&mut story, 1, 10, named("a")), Err(Refusal::UsedToken));
}

#[test]
fn nobody_gets_the_name_of_another_machine() {
    let mut story = Story::new("");
    story.join("pi-2", 1);
    (1..=2).for_each(|token| invite(&mut story, token));
    assert_eq!(enrol(&mut story, 1, 10, named("pi-2")), Err(Refusal::NameTaken(agent("pi-2"))));
    let pi = || WantedName::Like { host: agent("pi"), own: Some(agent("pi")) };
    assert_eq!(enrol(&mut story, 1, 10, pi()).unwrap(), "pi-3");
    assert_eq!(enrol(&mut story, 2, 11, pi()).unwrap(), "pi-4");
}

#[test]
fn a_revoked_agents_work_goes_elsewhere_at_no_cost() {
    let mut story = Story::new("");
    invite(&mut story, 1);
    enrol(&mut story, 1, 10, named("stolen")).unwrap();
    story.join("stolen", 1);
    story.submit(plan(&["a"]));
    let lost = story.granted("a");
    story.join("mini", 1);

    story.step(|core| core.revoke(&agent("stolen"))).unwrap();
    assert_eq!(story.hang_ups, [agent("stolen")]);
    assert_eq!(story.events[1].change, LeaseChange::Revoked);
    assert_eq!(
        (story.granted("a").agent, story.ticket("a").tally),
        (agent("mini"), Default::default())
    );
    assert!(story.core().lease_of(&lost.agent, lost.task).is_none());
    assert_eq!(story.step(|core| core.revoke(&agent("mini"))), Err(Refusal::Local(agent("mini"))));
}

#[test]
fn agents_of_a_reusable_token_are_forgotten_at_once_if_they_said_so_and_else_in_time() {
    let mut story = Story::new("coordinator.lease_ttl = '5s'");
    let invite = |story: &mut Story, token| {
        story.step(|core| core.invite(key(token), MemberRole::Agent, Uses::Many, secs(1000)));
    };
    invite(&mut story, 1);
    for (own, name) in [(10, "polite"), (11, "killed"), (12, "staying")] {
        assert_eq!(enrol(&mut story, 1, own, named(name)).unwrap(), name);
        story.join(name, 1);
    }
    story.change("polite", |machine| machine.is_leaving = true);
    for name in ["polite", "killed"] {
        story.silence(name);
        story.step(|core| core.disconnect(&agent(name)));
    }
    let left = |story: &mut Story, seconds| {
        story.wait(seconds);
        assert_eq!(story.core().agents().count(), story.core().members().count());
        story.core().agents().map(|member| member.name.to_string()).collect::<Vec<_>>()
    };
    assert_eq!(left(&mut story, 1), ["killed", "staying"]);
    assert_eq!(left(&mut story, 98), ["killed", "staying"]);
    assert_eq!(left(&mut story, 1), ["staying"]);

    invite(&mut story, 2);
    assert_eq!(enrol(&mut story, 1, 13, named("late")), Err(Refusal::UnknownToken));
}

#[test]
fn only_tickets_that_lack_a_machine_are_startable() {
    let mut story = Story::new("pools.claude.cap = 2");
    story.submit(plan(&["a", "b", "c", "d needs a"]));
    assert_eq!(story.core().startable(), 3);
    story.join("mini", 1);
    assert_eq!(story.core().startable(), 2);
    story.join("tower", 4);
    assert_eq!((story.building().len(), story.core().startable()), (2, 0));
}
