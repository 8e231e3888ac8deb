//! Which receiver gets which notification, and what happens while a receiver is unreachable.

use agb_model::Cause;

use crate::tests::inputs::Inputs;
use crate::tests::story::{Story, plan};

const RECEIVERS: &str = "notify.all.command = ['a']\n\
    notify.few = { command = ['b'], events = ['run-ended', 'breaker'] }\n";

/// Delivers all that is due, and returns the titles that each receiver got.
fn deliver(story: &mut Story) -> Vec<String> {
    let mut titles = Vec::new();
    for first in std::mem::take(&mut story.notifications) {
        let mut next = Some(first);
        while let Some(sent) = next {
            titles.push(format!("{}: {}", sent.receiver, sent.message.title));
            next = story.step(|core| core.finish_notification(&sent, None));
        }
    }
    titles
}

#[test]
fn each_receiver_hears_what_it_wants_in_order() {
    let mut story = Story::standing_by(RECEIVERS, 1, 5);
    story.open_pull(1);
    story.fail("2", Cause::BuilderQuestion);
    assert_eq!(
        deliver(&mut story),
        ["all: acme/shop#1 is ready for review", "all: acme/shop#2 has a question"]
    );
    for name in ["3", "4", "5"] {
        story.fail(name, Cause::EmptyDiff);
    }
    let tripped = "The failure breaker has tripped, on acme/shop#5";
    assert_eq!(deliver(&mut story), [format!("all: {tripped}"), format!("few: {tripped}")]);
}

#[test]
fn a_receiver_that_is_away_holds_up_nothing_and_is_tried_again_for_a_day() {
    let mut story = Story::new("notify.all.command = ['a']");
    story.join("mini", 1);
    let names: Vec<_> = (0..120).map(|number| format!("t{number}")).collect();
    let run = story.submit(plan(&names.iter().map(String::as_str).collect::<Vec<_>>()));
    while let [name] = &story.building()[..] {
        story.fail(name, Cause::BuilderQuestion);
    }
    assert!(story.state(&run).has_ended() && story.core().is_idle());
    assert_eq!((story.notifications.len(), story.core().notifications().count()), (1, 100));

    let first = story.notifications.remove(0);
    assert!(story.step(|core| core.finish_notification(&first, Some("no".to_owned()))).is_none());
    assert!(story.notifications.is_empty());
    story.wait(1);
    story.restart(1);
    assert_eq!(
        story.notifications.iter().map(|notification| notification.id).collect::<Vec<_>>(),
        [first.id; 2]
    );
    assert!(story.core().notifications().last().unwrap().message.title.ends_with("has finished"));
    story.skip(24 * 3600);
    assert_eq!(story.core().notifications().count(), 0);
}

#[test]
fn a_digest_replaces_single_messages_and_comes_once_a_day() {
    // The story starts at 08:00.
    let mut story =
        Story::standing_by("notify.daily = { command = ['a'], digest = '09:30' }", 2, 2);
    story.open_pull(1);
    story.fail("2", Cause::BuilderQuestion);
    story.skip(89 * 60);
    assert!(story.notifications.is_empty());
    for _ in 0..2 {
        story.skip(60);
        let text = &story.notifications[0].message.text;
        assert!(
            text.contains("\n- answer acme/shop#2: ") && text.contains("\n- approve acme/shop#1: ")
        );
        assert_eq!(deliver(&mut story), ["daily: 2 tickets wait for you"]);
        story.restart(1);
        story.skip(24 * 3600 - 61);
        assert!(story.notifications.is_empty());
    }
}

#[test]
fn a_commands_own_coordinator_sends_the_digest_when_its_run_ends() {
    let mut story = Story::new("notify.daily = { command = ['a'], digest = '07:00' }");
    story.join("mini", 1);
    story.submit(plan(&["a"]));
    story.fail("a", Cause::BuilderQuestion);
    assert_eq!(deliver(&mut story), ["daily: 1 ticket waits for you"]);
}
