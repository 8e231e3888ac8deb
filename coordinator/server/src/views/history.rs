//! What the history and the lease stream say of a period.

use std::collections::{BTreeMap, BTreeSet};

use agb_core::{Fact, HistoryEntry, LeaseChange, LeaseEvent, QuotaSample, TimedStage};
use agb_model::text::one_line;
use agb_model::{TicketId, Timestamp, Usd};
use agb_proto::v1;
use anyhow::Result;

/// A chart has no room for more.
const MAX_LEASES: usize = 1500;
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
    legs: BTreeMap<TimedStage, Vec<u64>>,
    models: BTreeMap<String, ModelSums>,
    cost: Usd,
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
            Fact::Landed { ticket, title, is_first_try, spent, models } => {
                spent.into_iter().for_each(|(leg, ms)| self.legs.entry(leg).or_default().push(ms));
                models.into_iter().for_each(|it| self.models.entry(it).or_default().landed += 1);
                self.landed.push(v1::LandedTicket {
                    id: ticket.short(),
                    full_id: ticket.to_string(),
                    title: one_line(&title, 200),
                    at: at.to_string(),
                    first_try: is_first_try,
                });
            }
            Fact::Opened { .. } => self.opened += 1,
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
        failures.sort_by_key(|it| std::cmp::Reverse(it.attempts));
        let stage = |(leg, mut times): (TimedStage, Vec<u64>)| {
            times.sort_unstable();
            v1::StageTime {
                stage: leg.as_str().to_owned(),
                tickets: times.len() as u32,
                median_ms: times[(times.len() - 1) / 2].midpoint(times[times.len() / 2]),
                total_ms: times.iter().sum(),
            }
        };
        let model = |(model, ModelSums { calls, cost, landed })| {
            let (cost_usd, cost_per_landed_usd) =
                (cost.dollars(), per(cost.dollars(), landed as usize));
            v1::ModelCost { model, calls, cost_usd, landed, cost_per_landed_usd }
        };
        let first_tries = self.landed.iter().filter(|it| it.first_try).count();
        v1::PeriodReport {
            since: since.to_string(),
            first_try_rate: per(first_tries as f64, self.landed.len()),
            cost_per_landed_usd: per(self.cost.dollars(), self.landed.len()),
            cost_usd: self.cost.dollars(),
            landed: self.landed,
            opened: self.opened,
            failures,
            stages: self.legs.into_iter().map(stage).collect(),
            models: self.models.into_iter().map(model).collect(),
        }
    }
}

/// The leases of a period, as far back as there is room, and when that is. `events` come newest
/// first, and `live` is how many leases there are now.
pub(crate) fn lease_spans(
    mut since: Timestamp,
    events: impl Iterator<Item = Result<LeaseEvent>>,
    mut live: usize,
) -> Result<(Timestamp, Vec<v1::LeaseSpan>)> {
    let (mut spans, mut ends) = (Vec::new(), BTreeMap::new());
    for event in events {
        let event = event?;
        if spans.len() == MAX_LEASES {
            since = since.max(event.at);
        }
        let is_early = event.at < since || spans.len() >= MAX_LEASES;
        if is_early && ends.is_empty() && live == 0 {
            break;
        }
        if event.change != LeaseChange::Granted {
            ends.insert(event.fence, (!is_early).then_some(event));
            continue;
        }
        let end = match ends.remove(&event.fence) {
            Some(None) => continue,
            Some(Some(end)) => Some(super::lease_event(&end)),
            None => None,
        };
        live = live.saturating_sub(usize::from(end.is_none()));
        let v1::LeaseEvent { agent, task, at: from, .. } = super::lease_event(&event);
        let (to, ending) = end.map(|it| (it.at, it.event)).unzip();
        spans.push(v1::LeaseSpan {
            agent,
            ticket: event.ticket.to_string(),
            task,
            from,
            to,
            ending,
        });
    }
    spans.reverse();
    Ok((since, spans))
}

/// Each pool's last sample before `since`, and its last in each step of the period.
pub(crate) fn quota_points(
    (since, until): (Timestamp, Timestamp),
    history: impl Iterator<Item = Result<HistoryEntry>>,
) -> Result<Vec<v1::QuotaPoint>> {
    let (mut points, mut step) = (BTreeMap::new(), None);
    for entry in history {
        let HistoryEntry { at, fact: Fact::Quota(sample) } = entry? else { continue };
        // A young fleet has less to show than was asked for.
        let step =
            *step.get_or_insert(until.0.saturating_sub(at.max(since).0) / MAX_QUOTA_POINTS + 1);
        let QuotaSample { account, pool, remaining_pct, cap } = sample;
        let place = (at.0.checked_sub(since.0).map(|it| it / step), account.clone(), pool.clone());
        let (at, account, pool) = (at.to_string(), account.into(), pool.into());
        points.insert(place, v1::QuotaPoint { at, account, pool, remaining_pct, cap });
    }
    Ok(points.into_values().collect())
}
