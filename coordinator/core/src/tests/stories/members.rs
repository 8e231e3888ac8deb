//! Joining the fleet, and being put out of it.

use agb_model::{KeyId, MemberRole};

use crate::tests::fixtures::{agent, secs};
use crate::tests::story::{Story, plan};
use crate::{Application, LeaseChange, Refusal, WantedName};

fn key(number: u32) -> KeyId {
    format!("{number:064}").parse().unwrap()
}

fn invite(story: &mut Story, token: u32) {
    story.step(|core| core.invite(key(token), MemberRole::Agent, crate::Uses::One, secs(10)));
}

fn enrol(story: &mut Story, token: u32, own: u32, name: WantedName) -> Result<String, Refusal> {
    let application = Application { invitation: key(token), key: key(own), role: None, name };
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
