//! Credit slots, costs and dollar limits.

use agb_model::{Cause, Credit, Machine, Merge, Source, Usage, Usd};

use crate::tests::fixtures::{self, credit, machine};
use crate::tests::inputs::Inputs;
use crate::tests::story::{Story, plan};
use crate::{Checks, RunState};

const HOUR: u64 = 3600;

fn with_credit(settings: &str, credit: Credit) -> Story {
    let mut story = Story::new(settings);
    story.quota_is(100.0, None);
    story.connect(
        "mini",
        Machine { credit: Some(credit), ..machine(1, &["claude", "codex"]) },
        &[],
    );
    story
}

/// A ticket's first call ends, having cost this much.
fn spend(story: &mut Story, name: &str, dollars: f64) {
    let usage = Usage { output_tokens: 10, cost: Usd::from_dollars(dollars), ..Usage::default() };
    story.report(&mut story.granted(name), |progress| {
        progress.calls_ended = 1;
        progress.usage = usage;
    });
}

fn ask_again(story: &mut Story, name: &str) {
    let mut granted = story.granted(name);
    granted.progress = story.core().fleet.leases()[&granted.task].progress.clone();
    story.report(&mut granted, |progress| progress.calls_asked = 2);
}

#[test]
fn credit_slots_come_last_and_on_top_of_every_cap() {
    let mut story = with_credit("coordinator.max_total = 1\npools.claude.cap = 1", credit());
    let mut plan = plan(&["a", "b", "c", "d"]);
    plan.spec.max_in_project = Some(1);
    story.submit(plan);
    assert_eq!(
        story.permits("mini"),
        ["a 1 claude", "b 1 claude on credit", "c 1 claude on credit"]
    );
    assert_eq!(story.core().pool_use()[0].in_use, 1);
    story.succeed("a");
    assert_eq!(story.permits("mini"), ["d 1 claude"]);
}

#[test]
fn credit_stays_closed_with_no_key_or_no_way_to_count_its_cost() {
    let codex = Credit { provider: "codex".parse().unwrap(), ..credit() };
    let priced = "prices.'gpt-6.2-sol' = { input = 1, output = 2 }";
    for (settings, credit, builds) in
        [("", Credit { has_key: false, ..credit() }, 1), ("", codex.clone(), 1), (priced, codex, 2)]
    {
        let mut story = with_credit(settings, credit);
        story.submit(plan(&["a", "b"]));
        assert_eq!(story.building().len(), builds, "{}", story.standing("b"));
    }
}

#[test]
fn credit_takes_over_from_a_depleted_account_but_not_from_an_unread_one() {
    let mut story = with_credit("pools.claude = {}", credit());
    story.quota = None;
    story.submit(plan(&["a"]));
    assert_eq!(story.standing("a"), "pending: reading the quota of claude");
    story.quota_is(0.0, None);
    story.rejoin("mini", &[]);
    story.change("mini", |machine| machine.credit = Some(credit()));
    assert_eq!(story.permits("mini"), ["a 1 claude on credit"]);
}

#[test]
fn credit_closes_until_midnight_when_it_is_spent() {
    let mut story = with_credit("", credit());
    story.submit(plan(&["a", "b"]));
    spend(&mut story, "b", 1.0);
    ask_again(&mut story, "b");
    story.fail("b", Cause::Revoked);
    assert!(
        story
            .standing("b")
            .ends_with("the daily credit of mini, $1.00, is spent until 2027-01-16T00:00:00Z")
    );
    story.skip(16 * HOUR);
    assert_eq!(story.building(), ["a", "b"]);
}

#[test]
fn a_billing_error_closes_credit_for_six_hours_and_costs_nothing_else() {
    let mut story = with_credit("", credit());
    let run = story.submit(plan(&["a", "b"]));
    story.miss("b", Cause::ProviderRefused, None);
    story.skip(6 * HOUR - 1);
    assert_eq!(
        (story.building().len(), story.state(&run), story.caps()),
        (1, RunState::Running, vec![4, 4])
    );
    story.wait(1);
    assert_eq!((story.building().len(), story.ticket("b").strikes()), (2, 0));
}

#[test]
fn a_call_is_priced_recorded_and_summed() {
    let mut story = Story::new("prices.sonnet = { input = 3, cached = 0.5, output = 10 }");
    story.join("mini", 2);
    let run = story.submit(plan(&["a", "b"]));
    let usage = Usage { input_tokens: 3000, cached_tokens: 2000, output_tokens: 100, cost: Usd(0) };
    story.report(&mut story.granted("a"), |progress| {
        progress.calls_ended = 1;
        progress.usage = usage;
    });
    spend(&mut story, "b", 0.25);

    assert_eq!(story.ticket("a").calls[0].usage, Usage { cost: Usd(5000), ..usage });
    let core = story.core();
    let sums = [core.run(&run).unwrap().usage, core.project_usage().next().unwrap().usage];
    assert_eq!(sums.map(|sum| (sum.output_tokens, sum.cost)), [(110, Usd(255_000)); 2]);
    assert_eq!(core.spent_today(), Usd(255_000));
}

#[test]
fn a_ticket_at_its_dollar_limit_may_still_land_but_gets_no_further_call() {
    let mut story = Story::new("");
    story.join("mini", 3);
    let mut plan = plan(&["a", "b", "c"]);
    plan.spec.policy.max_ticket_cost = Some(Usd::from_dollars(2.0));
    story.submit(plan);
    ["a", "b", "c"].iter().for_each(|name| spend(&mut story, name, 2.0));
    story.merge("a");
    ask_again(&mut story, "b");
    story.fail("c", Cause::GateFailed);
    for name in ["b", "c"] {
        assert_eq!(story.standing(name), "parked: it has cost $2.00, and max_ticket_usd is $2.00");
    }
}

/// Issue 1 spends $3 on a pull request, whose check then fails.
fn spend_in_vain(story: &mut Story) {
    spend(story, "1", 3.0);
    story.open_pull(1);
    story.see(1, |snapshot| {
        snapshot.checks = Checks::Failed { name: "ci".into(), log: String::new() }
    });
}

#[test]
fn the_dollar_limit_covers_the_fix_rounds_until_a_person_retries() {
    let mut story = Story::standing_by("", 1, 1);
    story.tracker.spec.policy.max_ticket_cost = Some(Usd::from_dollars(5.0));
    story.scan();
    spend_in_vain(&mut story);
    spend_in_vain(&mut story);
    assert_eq!(story.standing("1"), "parked: it has cost $6.00, and max_ticket_usd is $5.00");
    story.retry("1").unwrap();
    story.scan();
    assert_eq!(story.building(), ["1"]);
}

#[test]
fn neither_the_next_burn_nor_an_answer_renews_it() {
    let (mut story, run) = Story::burning(1, Merge::Approved, &["1"]);
    spend(&mut story, "1", 3.0);
    story.open_pull(1);
    story.stop(&run);
    let mut burn = fixtures::issues(Source::Burn, &["1"]);
    let ticket = story.ticket("1");
    burn.delivered.insert(ticket.id.clone(), ticket.delivery().unwrap().clone());
    story.submit(burn);
    assert_eq!(story.ticket("1").tally.cost, Usd::from_dollars(3.0));

    let (mut story, _) = Story::running(2, &["a", "b"]);
    spend(&mut story, "a", 3.0);
    story.fail("a", Cause::BuilderQuestion);
    let id = story.ticket("a").id.clone();
    story.step(|core| core.answer(&id, "owner", "Yes.")).unwrap();
    assert_eq!(story.granted("a").build().attempt, 2);
    assert_eq!(story.ticket("a").tally.cost, Usd::from_dollars(3.0));
}

#[test]
fn the_daily_limit_pauses_everything_until_midnight() {
    let mut story = Story::new("quota.max_daily_usd = 5");
    story.skip(12 * HOUR);
    story.join("mini", 1);
    story.submit(plan(&["a", "b"]));
    spend(&mut story, "a", 5.0);
    story.merge("a");
    assert_eq!(
        story.standing("b"),
        "paused: today's max_daily_usd of $5.00 is spent until 2027-01-16T00:00:00Z"
    );
    story.skip(4 * HOUR);
    assert_eq!(story.building(), ["b"]);
}
