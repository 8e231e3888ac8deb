//! What scans would start, worked out on a copy of the core.

use agb_model::{AgentName, Phase, Source, TicketId};

use crate::{Core, ScanResult};

/// Dispatch reads one login's quota at a time.
const MAX_PASSES: usize = 8;

#[derive(Debug, PartialEq)]
pub struct Forecast {
    pub ticket: TicketId,
    pub title: String,
    /// Where it would start.
    pub agent: Option<AgentName>,
    pub reason: String,
}

impl Core {
    /// Every issue that `findings` have seen, in their order. Quota is taken to be as last read.
    pub fn forecast(&self, findings: Vec<ScanResult>) -> Vec<Forecast> {
        let (mut copy, mut seen) = (self.clone(), Vec::new());
        for findings in findings {
            let Some(repo) = findings.spec.as_ref().map(|it| it.destination.repo_id()) else {
                continue;
            };
            let Some(scans) = copy.scans.get_volatile(&repo) else { continue };
            (scans.now.touched, scans.now.is_fresh) = Default::default();
            scans.now.is_layout_old = false;
            let tickets = findings.issues.iter().map(|sighting| &sighting.ticket);
            let tickets: Vec<_> =
                tickets.map(|it| (it.id.clone(), it.brief.title.clone())).collect();
            let decisions = copy.take_findings(&repo, findings);
            let is_taken = copy.scans[&repo].now.is_fresh;
            let deferral = decisions.first().filter(|_| !is_taken).cloned();
            seen.push((Source::Scan.run_id(&repo), tickets, deferral));
        }
        for _ in 0..MAX_PASSES {
            copy.dispatch();
            copy.start_probes();
            copy.repeat_last_answers();
        }

        let mut forecasts = Vec::new();
        for (run, tickets, deferral) in seen {
            for (ticket, title) in tickets {
                let mut new = copy.live_leases().filter(|it| self.leases.get(&it.task).is_none());
                let lease = new.find(|it| it.ticket == ticket && it.run == run && it.is_build());
                let standing = copy.standing(&ticket);
                let reason = match (lease, &deferral) {
                    (Some(lease), _) => format!("would start on {}", lease.agent),
                    (None, Some(deferral)) => format!("the scan would do {deferral}"),
                    (None, None) if standing.phase == Phase::Pending => standing.reason,
                    (None, None) => format!("{}: {}", standing.phase, standing.reason),
                };
                let agent = lease.map(|lease| lease.agent.clone());
                forecasts.push(Forecast { ticket, title, agent, reason });
            }
        }
        forecasts
    }
}
