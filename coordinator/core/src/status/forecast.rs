//! What a scan would start, as read from a copy of the core that has acted on that scan.

use agb_model::{AgentName, RunId, TicketId};

use super::standing;
use crate::explain::{Prediction, ScanDeferral};
use crate::fleet::Leases;
use crate::schedule::{Env, Schedule};

#[derive(Debug, PartialEq)]
pub struct Forecast {
    pub ticket: TicketId,
    pub title: String,
    /// Where it would start.
    pub agent: Option<AgentName>,
    pub reason: String,
}

/// `schedule` and `env` are the copy's, and `real_leases` are those of the core that was copied.
pub(crate) fn forecast_of(
    (ticket, title): (TicketId, String),
    run: &RunId,
    deferral: Option<&ScanDeferral>,
    real_leases: &Leases,
    schedule: &Schedule,
    env: Env,
) -> Forecast {
    let mut new_leases =
        env.fleet.leases().live_of(&ticket).filter(|lease| real_leases.get(&lease.task).is_none());
    let agent = new_leases
        .find(|lease| lease.run == *run && lease.is_build())
        .map(|lease| lease.agent.clone());
    let reason = match (&agent, deferral) {
        (Some(agent), _) => Prediction::Starts(agent).to_string(),
        (None, Some(deferral)) => Prediction::ScanDeferred(deferral).to_string(),
        (None, None) => Prediction::Stands(&standing(&ticket, schedule, env)).to_string(),
    };
    Forecast { ticket, title, agent, reason }
}
