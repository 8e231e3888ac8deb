//! Which tier an issue starts on: the one with the lowest expected cost to a merge.
//!
//! A ticket that fails on a tier climbs to the next, so a cheap start pays unless it mostly fails. Each
//! tier's chance and cost come from the project's latest trials of that kind of ticket. A trial is all
//! that a ticket does on one tier. It is good once it has a pull request, and bad if it ends in a
//! strike, or if that pull request is closed or reverted.

use std::sync::Arc;

use agb_model::{ChangeKind, RepoId, TicketId, Tier, Timestamp, Usd};
use serde::{Deserialize, Serialize};

use crate::explain::{TierChoice, TierEstimate};
use crate::table::{Changes, Row, Table};

/// How many ended trials count, on each tier. Older ones may have been of other models.
const WINDOW: usize = 20;
const MAX_OPEN_TRIALS: usize = 100;
/// With fewer ended trials than this, a run of bad luck would look like a finding.
const MIN_TRIALS: usize = 6;
/// A higher tier is chosen only if it is expected to cost at most this share of a lower one.
const MARGIN: f64 = 0.9;
/// How many trials the guess about a tier is worth, beside the real ones.
const PRIOR_TRIALS: f64 = 2.0;
/// One in this many of the tickets that would start higher tries the tier below.
const RETRIAL_PERIOD: u32 = 8;

#[derive(Clone)]
pub(crate) struct TierHistory {
    records: Table<TierRecord>,
}

/// The trials of one kind of ticket in one project.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TierRecord {
    repo: RepoId,
    kind: ChangeKind,
    /// The oldest comes first.
    trials: Vec<Trial>,
    /// How many tickets have started higher since the last retrial.
    higher_starts: u32,
    changed_at: Timestamp,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Trial {
    issue: u64,
    tier: Tier,
    /// It is `None` while the trial is open.
    is_good: Option<bool>,
    /// It is `None` if any call had no price.
    dollars: Option<Usd>,
    /// Its calls, each weighed by [`weight`].
    calls: u32,
}

/// What one answered call has cost.
pub(crate) struct CallCost {
    /// The lowest tier that its model serves.
    pub(crate) tier: Tier,
    pub(crate) dollars: Usd,
}

/// How many cheap calls one call on `tier` counts as, where prices are not known.
fn weight(tier: Tier) -> u32 {
    match tier {
        Tier::Cheap => 1,
        Tier::Mid => 3,
        Tier::Frontier => 5,
    }
}

impl TierHistory {
    pub(super) fn restore(records: Table<TierRecord>) -> Self {
        Self { records }
    }

    pub(super) fn collect_changes<Record: From<Arc<TierRecord>>>(
        &mut self,
        changes: &mut Changes<Record>,
    ) {
        self.records.collect_changes(changes);
    }

    /// Chooses among the tiers that `is_served`, for a ticket that gets `strikes` attempts.
    pub(crate) fn choose(
        &mut self,
        repo: &RepoId,
        kind: ChangeKind,
        strikes: u32,
        is_served: impl Fn(Tier) -> bool,
    ) -> TierChoice {
        let id = format!("{repo}/{kind}");
        let trials = self.records.get(&id).map_or(&[][..], |record| &record.trials);
        let ended: Vec<_> = trials.iter().filter(|trial| trial.is_good.is_some()).collect();
        let is_in_dollars = ended.iter().all(|trial| trial.dollars.is_some());
        let mut choice = TierChoice {
            kind,
            tier: Tier::Cheap,
            is_retrial: false,
            is_in_dollars,
            estimates: Vec::new(),
        };
        if ended.iter().filter(|trial| trial.tier == Tier::Cheap).count() < MIN_TRIALS {
            return choice;
        }
        choice.estimates = estimate(&ended, is_in_dollars, strikes);
        choice
            .estimates
            .retain(|estimate| estimate.tier == Tier::Cheap || is_served(estimate.tier));
        let mut best = 0;
        for (place, estimate) in choice.estimates.iter().enumerate() {
            if estimate.merge_cost < choice.estimates[best].merge_cost * MARGIN {
                best = place;
            }
        }
        if best > 0
            && let Some(record) = self.records.get_mut(&id)
        {
            record.higher_starts = (record.higher_starts + 1) % RETRIAL_PERIOD;
            choice.is_retrial = record.higher_starts == 0;
        }
        choice.tier = choice.estimates[best - usize::from(choice.is_retrial)].tier;
        choice
    }

    /// Adds a call to the trial of a ticket that is on `tier`. A fix round's call is part of the trial
    /// that has opened its pull request.
    pub(crate) fn charge(
        &mut self,
        (repo, kind): (&RepoId, ChangeKind),
        ticket: &TicketId,
        tier: Tier,
        cost: CallCost,
        now: Timestamp,
    ) {
        let Some(issue) = ticket.issue_number() else { return };
        let id = format!("{repo}/{kind}");
        if self.records.get(&id).is_none() {
            let repo = repo.clone();
            self.records.insert(TierRecord {
                repo,
                kind,
                trials: Vec::new(),
                higher_starts: 0,
                changed_at: now,
            });
        }
        let Some(record) = self.records.get_mut(&id) else { return };
        record.changed_at = now;
        if record.latest_trial(issue).is_none_or(|trial| trial.is_good == Some(false)) {
            record.trials.push(Trial {
                issue,
                tier,
                is_good: None,
                dollars: Some(Usd(0)),
                calls: 0,
            });
            record.keep_latest(MAX_OPEN_TRIALS, |trial| trial.is_good.is_none());
        }
        let Some(trial) = record.latest_trial(issue) else { return };
        trial.calls += weight(cost.tier);
        trial.dollars.take_if(|_| cost.dollars == Usd(0));
        trial.dollars.iter_mut().for_each(|dollars| *dollars += cost.dollars);
    }

    /// Ends a ticket's latest trial, or corrects how it has ended.
    pub(crate) fn end_trial(
        &mut self,
        (repo, kind): (&RepoId, ChangeKind),
        ticket: &TicketId,
        is_good: bool,
    ) {
        let Some(record) = self.records.get_mut(&format!("{repo}/{kind}")) else { return };
        let Some(trial) = ticket.issue_number().and_then(|issue| record.latest_trial(issue)) else {
            return;
        };
        trial.is_good = Some(is_good && trial.is_good != Some(false));
        let tier = trial.tier;
        record.keep_latest(WINDOW, |trial| trial.tier == tier && trial.is_good.is_some());
    }

    /// Forgets the kinds that have had no call since `time`.
    pub(crate) fn forget_before(&mut self, time: Timestamp) {
        self.records.remove_where(|record| record.changed_at < time);
    }
}

impl TierRecord {
    fn latest_trial(&mut self, issue: u64) -> Option<&mut Trial> {
        self.trials.iter_mut().rfind(|trial| trial.issue == issue)
    }

    /// Drops the oldest of the trials that `matches`, if there are more than `limit`.
    fn keep_latest(&mut self, limit: usize, matches: impl Fn(&Trial) -> bool) {
        if self.trials.iter().filter(|trial| matches(trial)).count() > limit
            && let Some(oldest) = self.trials.iter().position(matches)
        {
            self.trials.remove(oldest);
        }
    }
}

/// Estimates each tier from the `ended` trials, some of which are on the cheap one.
fn estimate(ended: &[&Trial], is_in_dollars: bool, strikes: u32) -> Vec<TierEstimate> {
    let cost_of = |trial: &Trial| match trial.dollars.filter(|_| is_in_dollars) {
        Some(dollars) => dollars.dollars(),
        None => f64::from(trial.calls),
    };
    let mut estimates = Vec::<TierEstimate>::new();
    let mut chances = Vec::<f64>::new();
    for tier in Tier::ALL {
        let own: Vec<_> = ended.iter().filter(|trial| trial.tier == tier).collect();
        let attempts = own.len() as u32;
        let successes = own.iter().filter(|trial| trial.is_good == Some(true)).count() as u32;
        // Until it is seen, a tier is taken to fail half as often as the one below, at its usual price.
        let guess = chances.last().copied().unwrap_or(0.0).midpoint(1.0);
        chances.push(
            (f64::from(successes) + guess * PRIOR_TRIALS) / (f64::from(attempts) + PRIOR_TRIALS),
        );
        let attempt_cost = match estimates.last().filter(|_| own.is_empty()) {
            Some(below) => {
                below.attempt_cost * f64::from(weight(tier)) / f64::from(weight(below.tier))
            }
            None => own.iter().map(|trial| cost_of(trial)).sum::<f64>() / f64::from(attempts),
        };
        estimates.push(TierEstimate { tier, attempts, successes, attempt_cost, merge_cost: 0.0 });
    }
    for start in Tier::ALL {
        let mut spent = 0.0;
        let mut still_failing = 1.0;
        for tier in (0..strikes.max(1)).map(|strike| start.up(strike) as usize) {
            spent += still_failing * estimates[tier].attempt_cost;
            still_failing *= 1.0 - chances[tier];
        }
        estimates[start as usize].merge_cost = spent / (1.0 - still_failing);
    }
    estimates
}

impl Row for TierRecord {
    type Id = String;
    const KIND: &'static str = "tiers";

    fn id(&self) -> String {
        format!("{}/{}", self.repo, self.kind)
    }
}
