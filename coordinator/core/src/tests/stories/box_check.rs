//! What a machine can afford.

use agb_model::Machine;

use crate::tests::fixtures::{self, gb, machine, secs};
use crate::tests::story::{Story, plan};

const TICKETS: [&str; 6] = ["a", "b", "c", "d", "e", "f"];

/// Six tickets for the six slots of `mini`, all in one pass.
fn story_with(settings: &str, change: impl FnOnce(&mut Machine)) -> Story {
    let mut story = Story::new(&format!("pools.claude.cap = 9\n{settings}"));
    let mut mini = machine(6, &["claude"]);
    change(&mut mini);
    story.connect("mini", mini, &[]);
    story.submit(plan(&TICKETS));
    story
}

#[test]
fn a_disk_below_the_minimum_takes_no_work_until_it_has_room() {
    let mut story = story_with("", |machine| machine.headroom.disk_free = Some(gb(12.2)));
    assert_eq!(story.standing("a"), "pending: 12.2 GB free on mini, minimum 15");
    story.change("mini", |machine| machine.headroom.disk_free = Some(gb(14.99)));
    assert_eq!(story.standing("a"), "pending: 14.9 GB free on mini, minimum 15");
    story.change("mini", |machine| machine.headroom.disk_free = Some(gb(15.0)));
    assert_eq!(story.building(), TICKETS);
}

#[test]
fn every_job_of_a_pass_counts_at_its_peak() {
    let story = story_with("", |machine| machine.headroom.coding_processes = Some(26));
    assert_eq!(story.building(), ["a", "b"]);
    assert_eq!(
        story.standing("c"),
        "pending: agent processes on mini would peak at 29, maximum 28"
    );

    let story = story_with("providers.claude.sub_agents = true", |machine| {
        machine.headroom.coding_processes = Some(13)
    });
    assert_eq!(story.building(), ["a", "b", "c"]);
    assert_eq!(
        story.standing("d"),
        "pending: agent processes on mini would peak at 33, maximum 28"
    );
}

#[test]
fn a_job_that_has_been_measured_is_not_counted_twice() {
    let mut story = story_with("", |machine| {
        machine.headroom.coding_processes = Some(26);
        machine.headroom.memory_available = Some(gb(4.5));
    });
    story.change("mini", |machine| {
        machine.headroom.coding_processes = Some(27);
        machine.headroom.job_coding_processes = 2;
        machine.headroom.memory_available = Some(gb(3.0));
        machine.headroom.job_memory = gb(3.0);
    });
    assert_eq!(story.building(), ["a", "b", "c"]);
}

#[test]
fn memory_budgets_fit_the_ceiling_the_machine_and_what_is_available() {
    let story = story_with("guards.job_memory_gb = 8", |_| {});
    assert_eq!(story.standing("d"), "pending: job memory on mini would total 32 GB, maximum 24");
    let story = story_with("", |machine| machine.headroom.memory_total = Some(gb(4.0)));
    assert_eq!(story.standing("c"), "pending: job memory on mini would total 6 GB, maximum 4");
    let story = story_with("", |machine| machine.headroom.memory_available = Some(gb(5.5)));
    assert_eq!(story.building(), ["a", "b"]);
    assert_eq!(story.standing("c"), "pending: 5.5 GB of memory available on mini, 6 needed");
}

#[test]
fn a_job_over_its_budget_lends_the_next_one_nothing() {
    let mut story = story_with("", |machine| machine.headroom.memory_available = Some(gb(2.0)));
    story.change("mini", |machine| {
        machine.headroom.memory_available = Some(gb(1.0));
        machine.headroom.job_memory = gb(9.0);
    });
    assert_eq!(story.standing("b"), "pending: 1 GB of memory available on mini, 2 needed");
}

#[test]
fn with_room_for_one_job_a_landing_goes_before_the_next_build() {
    let mut story = story_with("guards.max_memory_gb = 2", |_| {});
    story.merge("a");
    assert_eq!(story.building(), ["b"]);
}

#[test]
fn what_cannot_be_measured_refuses_except_for_the_disk() {
    assert_eq!(story_with("", |machine| machine.headroom.disk_free = None).building(), TICKETS);
    let story = story_with("", |machine| machine.headroom.memory_available = None);
    assert_eq!(story.standing("a"), "pending: mini cannot read its available memory");

    let mut story = story_with("", |machine| machine.headroom.coding_processes = None);
    assert_eq!(
        story.standing("a"),
        "pending: mini cannot count its agent processes; give --processes N"
    );
    let mut counted = fixtures::plan("other.json", &["x", "y"]);
    counted.spec.assumed_processes = Some(27);
    story.submit(counted);
    assert_eq!(story.building(), ["x"]);
}

#[test]
fn a_machines_own_guards_override_the_coordinators_key_by_key() {
    let story = story_with("guards = { min_disk_gb = 500, max_agent_processes = 3 }", |machine| {
        machine.guards.min_disk = Some(gb(1.0));
    });
    assert_eq!(story.building(), ["a", "b", "c"]);
}

#[test]
fn a_laptop_takes_no_work_on_battery_or_just_after_waking() {
    let mut story = story_with("", |machine| machine.is_on_battery = true);
    assert!(story.standing("a").starts_with("pending: mini is on battery"));
    story.change("mini", |machine| {
        machine.guards.work_on_battery = Some(true);
        machine.awake_for = Some(secs(59));
    });
    assert_eq!(story.standing("a"), "pending: mini has only just woken");
    story.change("mini", |machine| machine.awake_for = Some(secs(60)));
    assert_eq!(story.building(), TICKETS);
}
