//! Permits, caps and slots.

use agb_model::{Cause, Stage, Tier, Usd};

use crate::RunState;
use crate::tests::fixtures::{self, commit, machine, settings};
use crate::tests::inputs::Inputs;
use crate::tests::story::{Story, plan};

const TWO_POOLS: &str = r#"
    providers.local.command = ["local"]
    pools = { claude.cap = 1, local.cap = 1 }
    tiers.frontier = ["claude"]
"#;

#[test]
fn gates_hold_no_permit_and_a_fix_round_goes_before_a_new_build() {
    let mut story = Story::new("pools.claude.cap = 1");
    story.join("mini", 3);
    story.submit(plan(&["a", "b", "c"]));
    assert_eq!(story.permits("mini"), ["a 1 claude"]);

    let mut a = story.granted("a");
    story.report(&mut a, |progress| {
        progress.calls_asked = 1;
        progress.calls_ended = 1;
        progress.stage = Stage::Gating;
    });
    assert_eq!(story.permits("mini"), ["b 1 claude"]);

    story.report(&mut a, |progress| {
        progress.calls_asked = 2;
        progress.round = 2;
        progress.stage = Stage::Building;
    });
    let waiting = "building: attempt 1, round 2 on mini, waiting for room in a pool";
    assert_eq!(story.standing("a"), waiting);

    story.succeed("b");
    assert_eq!(story.permits("mini"), ["a 2 claude"]);
    assert_eq!(story.standing("c"), "pending: pool claude is at its cap of 1");
}

#[test]
fn one_slot_and_one_permit_are_enough_for_everything() {
    let mut story = Story::new("pools.claude.cap = 1\ncoordinator.max_total = 1");
    story.join("mini", 1);
    let run = story.submit(plan(&["a", "b", "c needs a"]));

    story.succeed("a");
    assert_eq!(story.building(), ["b"], "the check must not need this slot");
    story.land("a");
    story.merge("b");
    story.merge("c");
    assert_eq!(story.state(&run), RunState::Finished);
}

#[test]
fn a_permit_ends_with_its_lease_however_that_ends() {
    let endings: [fn(&mut Story); 5] = [
        |story| _ = story.succeed("a"),
        |story| story.miss("a", Cause::UsageLimit, None),
        |story| story.fail("a", Cause::BuilderQuestion),
        |story| story.cancel("a").unwrap(),
        |story| story.silence("mini"),
    ];
    for ending in endings {
        let (mut story, _) = Story::running(1, &["a"]);
        assert_eq!(story.core().pool_use()[0].in_use, 1);
        ending(&mut story);
        story.wait(15);
        assert_eq!(story.core().pool_use()[0].in_use, 0);
    }
}

#[test]
fn a_plans_cap_leaves_the_rest_of_the_pool_to_others() {
    let mut story = Story::new("pools.claude.cap = 3");
    story.join("mini", 8);
    let mut capped = plan(&["a", "b"]);
    capped.spec.caps.insert("claude".parse().unwrap(), 1);
    story.submit(capped);
    story.submit(fixtures::plan("other.json", &["x", "y", "z"]));
    assert_eq!(story.building(), ["a", "x", "y"]);
    assert_eq!(story.standing("b"), "pending: the plan caps pool claude at 1");
}

#[test]
fn a_ticket_whose_pool_is_full_holds_up_no_other() {
    let mut story = Story::new(TWO_POOLS);
    story.connect("mini", machine(4, &["claude", "local"]), &[]);
    let mut plan = plan(&["a", "b", "c"]);
    plan.tickets[0].route.tier = Tier::Frontier;
    plan.tickets[1].route.tier = Tier::Frontier;
    story.submit(plan);
    assert_eq!(story.permits("mini"), ["a 1 claude", "c 1 local"]);
}

#[test]
fn a_hint_is_followed_while_its_pool_has_room() {
    let mut story = Story::new(TWO_POOLS);
    story.connect("mini", machine(4, &["claude", "local"]), &[]);
    let mut plan = plan(&["a", "b"]);
    for ticket in &mut plan.tickets {
        ticket.route.hint = Some("local".to_owned());
    }
    story.submit(plan);
    assert_eq!(story.permits("mini"), ["a 1 local", "b 1 claude"]);
}

#[test]
fn a_checkpoint_is_gated_before_it_gets_a_permit() {
    let (mut story, _) = Story::running(1, &["a"]);
    story.report(&mut story.granted("a"), |progress| progress.checkpoint = Some(commit("half")));
    story.rejoin("mini", &[]);
    assert!(story.permits("mini").is_empty());
    story.report(&mut story.granted("a"), |progress| progress.calls_asked = 1);
    assert_eq!(story.permits("mini"), ["a 1 claude"]);
}

#[test]
fn a_lowered_cap_stops_nothing_and_starts_nothing() {
    let (mut story, _) = Story::running(2, &["a", "b", "c"]);
    story.step(|core| core.configure(settings("pools.claude.cap = 1")));
    story.succeed("a");
    assert_eq!(story.building(), ["b"]);
    story.succeed("b");
    assert_eq!(story.building(), ["c"]);
}

#[test]
fn a_repeated_report_is_charged_once() {
    let (mut story, run) = Story::running(1, &["a"]);
    let mut a = story.granted("a");
    for _ in 0..2 {
        story.report(&mut a, |progress| {
            progress.calls_ended = 1;
            progress.usage.cost = Usd(700);
        });
    }
    assert_eq!(story.ticket("a").usage.cost, Usd(700));
    assert_eq!(story.core().run(&run).unwrap().requests.values().sum::<u32>(), 1);
}

#[test]
fn a_run_that_no_provider_could_serve_is_refused() {
    for (settings, why) in [
        ("pools.claude.cap = 0", "every pool of the mid tier has a cap of 0"),
        ("", "no agent finds agy or claude or codex or gemini"),
    ] {
        let mut story = Story::new(settings);
        story.connect("mini", machine(1, &[]), &[]);
        let refusal = story.step(|core| core.submit(plan(&["a"]))).unwrap_err().to_string();
        assert!(refusal.contains(why), "{refusal}");
        assert_eq!((story.core().runs().count(), story.core().tickets().count()), (0, 0));
    }
}
