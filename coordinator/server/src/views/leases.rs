//! Leases: the live ones, the events in their stream, and their spans on the timeline.

use std::collections::BTreeMap;

use agb_core::{Lease, LeaseChange, LeaseEvent};
use agb_model::Timestamp;
use agb_proto::v1;
use anyhow::Result;

use super::{enums, tickets};

/// The timeline's chart has no room for more leases than this.
const MAX_SPANS: usize = 1500;

pub(super) fn lease(lease: &Lease) -> v1::LeaseView {
    v1::LeaseView {
        ticket: lease.ticket.short(),
        agent: lease.agent.to_string(),
        fence: lease.fence.0,
        task: enums::task_kind(&lease.kind),
        run_id: lease.run.to_string(),
        since: lease.granted_at.to_string(),
    }
}

pub(crate) fn lease_event(event: &LeaseEvent) -> v1::LeaseEvent {
    v1::LeaseEvent {
        seq: event.seq,
        at: event.at.to_string(),
        event: enums::lease_change(event.change),
        ticket: event.ticket.short(),
        agent: event.agent.to_string(),
        fence: event.fence.0,
        task: enums::task_kind(&event.kind),
        run_id: event.run.to_string(),
    }
}

/// Returns the time from which the leases are listed, and the leases. That time is later than
/// `since` if there are too many.
///
/// `events` come newest first, and `live_count` is how many leases are live now.
pub(crate) fn lease_spans(
    mut since: Timestamp,
    events: impl Iterator<Item = Result<LeaseEvent>>,
    mut live_count: usize,
) -> Result<(Timestamp, Vec<v1::LeaseSpan>)> {
    let mut spans = Vec::new();
    // These are the ends whose grants are still to come. An end before the period is `None`.
    let mut ends = BTreeMap::new();
    for event in events {
        let event = event?;
        if spans.len() == MAX_SPANS {
            since = since.max(event.at);
        }
        let is_before_period = event.at < since || spans.len() >= MAX_SPANS;
        if is_before_period && ends.is_empty() && live_count == 0 {
            break;
        }
        if event.change != LeaseChange::Granted {
            ends.insert(event.fence, (!is_before_period).then_some(event));
            continue;
        }
        match ends.remove(&event.fence) {
            Some(None) => {}
            Some(Some(end)) => spans.push(span(&event, Some(&end))),
            None => {
                live_count = live_count.saturating_sub(1);
                spans.push(span(&event, None));
            }
        }
    }
    spans.reverse();
    Ok((since, spans))
}

fn span(grant: &LeaseEvent, end: Option<&LeaseEvent>) -> v1::LeaseSpan {
    v1::LeaseSpan {
        agent: grant.agent.to_string(),
        ticket: grant.ticket.to_string(),
        ticket_name: tickets::issue_name(&grant.ticket).unwrap_or_else(|| grant.ticket.short()),
        task: enums::task_kind(&grant.kind),
        from: grant.at.to_string(),
        to: end.map(|end| end.at.to_string()),
        ending: end.map(|end| enums::lease_change(end.change)),
    }
}
