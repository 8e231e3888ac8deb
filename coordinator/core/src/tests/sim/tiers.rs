//! What it costs to choose each issue's first tier by history, beside starting all of them on the cheap
//! one. The real core builds the same seeded issues both ways, on models whose chances it is not told.

use std::collections::VecDeque;

use agb_model::{
    Cause, FromAgent, Outcome, Progress, Reading, Source, Stage, Tier, ToAgent, Usd, Work,
};

use crate::tests::fixtures::{self, START, agent, commit, failed, hello, machine, passed, tree};
use crate::tests::inputs::Inputs;
use crate::{Core, Delivery, Effect, EffectResult};

const ISSUES: u64 = 100;
const MAX_SEEDS: u64 = 40;
const SETTINGS: &str = "providers.script.command = ['script']\npools.all.provider = 'script'";
/// An attempt that fails has used all of its rounds.
const ROUNDS: u32 = 3;

#[derive(Clone, Copy)]
struct Models {
    /// For each tier, the share of the issues that it can do.
    chances: [f64; 3],
    /// For each tier, the cents that a call costs.
    prices: [u64; 3],
    /// Whether calls report that.
    reports_cost: bool,
}

struct Project {
    core: Core,
    models: Models,
    messages: VecDeque<ToAgent>,
    cents: u64,
    merged: u64,
}

impl Project {
    /// Returns the cents for each merge, and the tier on which each issue has started.
    fn run(models: impl Fn(u64) -> Models, chooses: bool, seed: u64) -> (f64, Vec<Tier>) {
        let core = Core::load(Vec::new(), fixtures::settings(SETTINGS), START);
        let mut project =
            Self { core, models: models(0), messages: VecDeque::new(), cents: 0, merged: 0 };
        project.core.connect(hello(&agent("mini"), []));
        project.send(FromAgent::Heartbeat(machine(1, &["script"]).into()));
        let mut dice = fastrand::Rng::with_seed(seed);
        let starts = (1..=ISSUES).map(|number| {
            project.models = models(number);
            project.build(number, chooses, dice.f64())
        });
        let starts = starts.collect();
        (project.cents as f64 / project.merged as f64, starts)
    }

    /// Takes an issue to its end. One that a tier cannot do is too hard for those below it too.
    fn build(&mut self, number: u64, chooses: bool, hardness: f64) -> Tier {
        let mut submission = fixtures::issues(Source::Issue(number), &[number.to_string()]);
        submission.spec.policy.backoff = None;
        let spec = &mut submission.tickets[0];
        spec.route.tier = Tier::Cheap;
        spec.climbs = true;
        spec.has_open_tier = chooses;
        self.core.submit(submission).unwrap();
        self.step();
        let mut tiers = Vec::new();
        while let Some(message) = self.messages.pop_front() {
            let ToAgent::Grant { fence, task } = message else { continue };
            let mut progress = Progress::default();
            let mut outcome = passed();
            if let Work::Build(build) = &task.work {
                let mut call = |stage| {
                    progress.stage = stage;
                    progress.calls_asked += 1;
                    progress.revision += 1;
                    self.send(FromAgent::Progress {
                        task: task.id,
                        fence,
                        progress: progress.clone(),
                    });
                    let tier = self.take_permit();
                    let cents = self.models.prices[tier as usize];
                    self.cents += cents;
                    progress.usage.cost +=
                        Usd(cents * 10_000 * u64::from(self.models.reports_cost));
                    progress.calls_ended += 1;
                    progress.revision += 1;
                    self.send(FromAgent::Progress {
                        task: task.id,
                        fence,
                        progress: progress.clone(),
                    });
                    (tier, hardness < self.models.chances[tier as usize])
                };
                let (tier, can_do_it) = call(Stage::Building);
                tiers.push(tier);
                outcome = if can_do_it {
                    call(Stage::Reviewing);
                    Outcome::Candidate(commit((number, build.attempt)))
                } else {
                    (1..ROUNDS).for_each(|_| _ = call(Stage::Building));
                    failed(Cause::GateFailed, None)
                };
            }
            progress.revision += 1;
            self.send(FromAgent::Finished { task: task.id, fence, progress, outcome });
        }
        tiers[0]
    }

    fn take_permit(&mut self) -> Tier {
        let mut messages = std::iter::from_fn(|| self.messages.pop_front());
        let model = messages.find_map(|message| match message {
            ToAgent::Permit { permit, .. } => Some(permit.callee.model),
            _ => None,
        });
        Tier::ALL.into_iter().find(|tier| Some(tier.as_str()) == model.as_deref()).unwrap()
    }

    fn send(&mut self, message: FromAgent) {
        self.core.receive(&agent("mini"), message);
        self.step();
    }

    /// Plays the forge, whose owner merges every pull request.
    fn step(&mut self) {
        let output = self.core.decide();
        for (_, message) in output.messages {
            match message {
                ToAgent::Probe { callee, .. } => {
                    let reading = Ok(Reading::Unmetered);
                    self.send(FromAgent::Probed { provider: callee.provider.name, reading });
                }
                message => self.messages.push_back(message),
            }
        }
        for (_, ticket) in output.posts {
            let revision = self.core.post(&ticket).unwrap().revision;
            self.core.finish_post(&ticket, revision, None);
            self.step();
        }
        for (_, id) in output.effects {
            let result = match self.core.effect_input(id).unwrap().effect {
                Effect::Compose { candidate } => {
                    let composition =
                        fixtures::composition(&candidate, &commit("base"), &tree("base"));
                    EffectResult::Composed(composition, Vec::new())
                }
                _ => {
                    self.merged += 1;
                    EffectResult::Delivered(Delivery::PullRequest(fixtures::pull(
                        1000 + self.merged,
                    )))
                }
            };
            self.core.finish_effect(id, Some(result));
            self.step();
        }
    }
}

const USUAL_PRICES: [u64; 3] = [10, 30, 50];
/// At these, a cheap failure costs so little that skipping it can hardly pay.
const STEEP_PRICES: [u64; 3] = [5, 20, 100];

/// Returns what choosing costs, as a share of what always starting cheap does.
fn share(chances: [f64; 3], prices: [u64; 3], reports_cost: bool) -> f64 {
    let models = |_| Models { chances, prices, reports_cost };
    let seeds = 0..(super::seeds() / 500).clamp(1, MAX_SEEDS);
    let cost =
        |chooses| seeds.clone().map(|seed| Project::run(models, chooses, seed).0).sum::<f64>();
    let share = cost(true) / cost(false);
    println!("chances {chances:?}, prices {prices:?}, reported: {reports_cost}: {share:.2}");
    share
}

#[test]
fn choosing_costs_less_where_the_cheap_tier_mostly_fails() {
    assert!(share([0.05, 0.9, 0.95], USUAL_PRICES, true) < 0.95);
    assert!(share([0.1, 0.2, 0.9], USUAL_PRICES, false) < 0.95);
}

#[test]
fn choosing_costs_little_more_where_starting_cheap_pays() {
    assert!(share([0.6, 0.9, 0.95], USUAL_PRICES, true) <= 1.05);
    assert!(share([0.85, 0.9, 0.95], USUAL_PRICES, false) <= 1.05);
    assert!(share([0.2, 0.85, 0.95], STEEP_PRICES, true) <= 1.05);
}

#[test]
fn a_cheap_tier_that_has_become_good_is_found_again() {
    let models = |number| Models {
        chances: [if number <= 30 { 0.0 } else { 0.95 }, 1.0, 1.0],
        prices: USUAL_PRICES,
        reports_cost: true,
    };
    let (_, starts) = Project::run(models, true, 0);
    let cheap_among = |starts: &[Tier]| starts.iter().filter(|tier| **tier == Tier::Cheap).count();
    assert_eq!((cheap_among(&starts[10..26]), cheap_among(&starts[80..])), (2, 20));
}
