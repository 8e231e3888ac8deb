//! Sums up the history of a period, for the report and the quota chart.

use std::collections::{BTreeMap, BTreeSet};

use agb_core::{Fact, HistoryEntry, QuotaSample, TimedStage};
use agb_model::text::one_line;
use agb_model::{GateRuns, TicketId, Timestamp, Usd};
use agb_proto::v1;
use anyhow::Result;

use super::enums;

/// The chart has no room for more points of one pool than this.
const MAX_QUOTA_POINTS: u64 = 300;

pub(crate) fn period_report(
    since: Timestamp,
    history: impl Iterator<Item = Result<HistoryEntry>>,
) -> Result<v1::PeriodReport> {
    let mut sums = Sums::default();
    for entry in history {
        sums.add(entry?);
    }
    Ok(sums.into_report(since))
}

#[derive(Default)]
struct Sums {
    landed: Vec<v1::LandedTicket>,
    opened: u32,
    failures: BTreeMap<String, (u32, BTreeSet<TicketId>)>,
    stage_times: BTreeMap<TimedStage, Vec<u64>>,
    models: BTreeMap<String, ModelSums>,
    cost: Usd,
    gate_runs: GateRuns,
    /// Whether each pull request that has ended was merged, by its page.
    ended_pulls: BTreeMap<String, bool>,
    reverted: Vec<v1::RevertedTicket>,
    shadow: v1::ShadowAgreement,
}

#[derive(Default)]
struct ModelSums {
    calls: u32,
    cost: Usd,
    landed: u32,
}

impl Sums {
    fn add(&mut self, HistoryEntry { at, fact }: HistoryEntry) {
        match fact {
            Fact::Landed { ticket, title, is_first_try, spent, models, effort, cost } => {
                for (stage, millis) in spent {
                    self.stage_times.entry(stage).or_default().push(millis);
                }
                for model in models {
                    self.models.entry(model).or_default().landed += 1;
                }
                self.landed.push(v1::LandedTicket {
                    id: ticket.short(),
                    full_id: ticket.to_string(),
                    title: one_line(&title, 200),
                    at: at.to_string(),
                    first_try: is_first_try,
                    calls: effort.calls,
                    cost_usd: cost.dollars(),
                    gate_runs: Some(effort.gate_runs.into()),
                    owner_wait_ms: effort.owner_wait_ms,
                });
            }
            Fact::Opened { .. } => self.opened += 1,
            Fact::PullEnded { url, is_merged } => _ = self.ended_pulls.insert(url, is_merged),
            Fact::Reverted { ticket, kind, revert } => self.reverted.push(v1::RevertedTicket {
                id: ticket.short(),
                full_id: ticket.to_string(),
                kind: kind.to_string(),
                revert: revert.into(),
                at: at.to_string(),
            }),
            Fact::Shadowed { would_merge, was_merged } => {
                self.shadow.decisions += 1;
                self.shadow.would_have_merged += u32::from(would_merge && !was_merged);
                self.shadow.would_have_held += u32::from(was_merged && !would_merge);
            }
            Fact::Gated(runs) => self.gate_runs += runs,
            Fact::Failed { ticket, signature } => {
                let (attempts, tickets) = self.failures.entry(signature).or_default();
                *attempts += 1;
                tickets.insert(ticket);
            }
            Fact::Called { model, cost } => {
                let sums = self.models.entry(model).or_default();
                sums.calls += 1;
                sums.cost += cost;
                self.cost += cost;
            }
            Fact::Quota(_) => {}
        }
    }

    fn into_report(self, since: Timestamp) -> v1::PeriodReport {
        let per = |amount: f64, count: usize| (count > 0).then(|| amount / count as f64);
        let failures = self.failures.into_iter().map(|(signature, (attempts, tickets))| {
            v1::FailureCount { signature, attempts, tickets: tickets.len() as u32 }
        });
        let mut failures: Vec<_> = failures.collect();
        failures.sort_by_key(|failure| std::cmp::Reverse(failure.attempts));
        let stage = |(stage, times): (TimedStage, Vec<u64>)| v1::StageTime {
            stage: enums::stage(stage),
            tickets: times.len() as u32,
            total_ms: times.iter().sum(),
            median_ms: median(times),
        };
        let calls = self.models.values().map(|sums| sums.calls).sum();
        let pulls_merged = self.ended_pulls.values().filter(|is_merged| **is_merged).count() as u32;
        let owner_waits: Vec<_> = self.landed.iter().map(|ticket| ticket.owner_wait_ms).collect();
        let shadow = self.shadow;
        let agreements = shadow.decisions - shadow.would_have_merged - shadow.would_have_held;
        let model = |(model, ModelSums { calls, cost, landed })| {
            let cost_usd = cost.dollars();
            let cost_per_landed_usd = per(cost_usd, landed as usize);
            v1::ModelCost { model, calls, cost_usd, landed, cost_per_landed_usd }
        };
        let first_tries = self.landed.iter().filter(|ticket| ticket.first_try).count();
        v1::PeriodReport {
            since: since.to_string(),
            first_try_rate: per(first_tries as f64, self.landed.len()),
            cost_per_landed_usd: per(self.cost.dollars(), self.landed.len()),
            cost_usd: self.cost.dollars(),
            calls,
            calls_per_landed: per(calls.into(), self.landed.len()),
            gate_runs: Some(self.gate_runs.into()),
            whole_runs_per_landed: per(self.gate_runs.whole.into(), self.landed.len()),
            pulls_merged,
            pulls_closed: self.ended_pulls.len() as u32 - pulls_merged,
            merge_rate: per(pulls_merged.into(), self.ended_pulls.len()),
            reverted: self.reverted,
            owner_wait_total_ms: owner_waits.iter().sum(),
            owner_wait_median_ms: median(owner_waits),
            shadow: per(agreements.into(), shadow.decisions as usize)
                .map(|rate| v1::ShadowAgreement { rate, ..shadow }),
            landed: self.landed,
            opened: self.opened,
            failures,
            stages: self.stage_times.into_iter().map(stage).collect(),
            models: self.models.into_iter().map(model).collect(),
        }
    }
}

/// Returns zero if there are no `times`.
fn median(mut times: Vec<u64>) -> u64 {
    times.sort_unstable();
    let upper = times.get(times.len() / 2);
    upper.map_or(0, |upper| upper.midpoint(times[(times.len() - 1) / 2]))
}

/// Returns each pool's last sample before `since`, and its last in each step of the period.
pub(crate) fn quota_points(
    (since, until): (Timestamp, Timestamp),
    history: impl Iterator<Item = Result<HistoryEntry>>,
) -> Result<Vec<v1::QuotaPoint>> {
    let mut points = BTreeMap::new();
    let mut step = None;
    for entry in history {
        let HistoryEntry { at, fact: Fact::Quota(sample) } = entry? else { continue };
        // The steps divide the time since the first sample, which may be less than the period.
        let step =
            *step.get_or_insert(until.0.saturating_sub(at.max(since).0) / MAX_QUOTA_POINTS + 1);
        let QuotaSample { account, pool, remaining_pct, cap } = sample;
        let step_index = at.0.checked_sub(since.0).map(|elapsed| elapsed / step);
        let key = (step_index, account.clone(), pool.clone());
        let point = v1::QuotaPoint {
            at: at.to_string(),
            account: account.into(),
            pool: pool.into(),
            remaining_pct,
            cap,
        };
        points.insert(key, point);
    }
    Ok(points.into_values().collect())
}
