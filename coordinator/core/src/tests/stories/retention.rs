//! What is forgotten, and when.

use crate::Core;
use crate::tests::fixtures;
use crate::tests::inputs::Inputs;
use crate::tests::story::Story;

const DAY: u64 = 24 * 60 * 60;

#[test]
fn a_run_is_forgotten_a_month_after_it_ended_with_the_leases_that_nobody_came_back_for() {
    let (mut story, old) = Story::running(1, &["a", "b needs a"]);
    story.stop(&old);
    let waiting = story.submit(fixtures::plan("other.json", &["x"]));
    story.restart(29 * DAY);
    story.step(Core::forget_old);
    assert!(story.core().run(&old).is_some());

    story.restart(2 * DAY);
    story.step(Core::forget_old);
    let core = story.core();
    assert!(core.runs().map(|run| &run.id).eq([&waiting]));
    assert!(core.tickets().map(|ticket| ticket.id.short()).eq(["x"]));
    assert!(core.fleet.leases().iter().all(|lease| lease.run == waiting));
}
