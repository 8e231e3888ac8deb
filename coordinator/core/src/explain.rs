//! Where each ticket stands and why, in words. Reading only: nothing here decides.

use agb_model::text::listing;
use agb_model::{AgentName, Brief, Phase, RunId, Stage, TicketId};

use crate::landing::Landing;
use crate::pulls::Next;
use crate::scan::Bar;
use crate::ticket::State;
use crate::wait::Wait;
use crate::{Core, Delivery, Lease, Ticket};

/// A ticket that a resubmission dropped. Notes, events and lingering leases may still name it.
pub(crate) const FORGOTTEN: &str = "no longer in any run";

#[derive(Debug, Clone, PartialEq)]
pub struct Standing {
    pub phase: Phase,
    pub reason: String,
    /// The agent that is working on it.
    pub agent: Option<AgentName>,
}

/// How far a run has come.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Counts {
    pub total: u32,
    pub delivered: u32,
    pub abandoned: u32,
}

impl Core {
    pub fn tickets(&self) -> impl Iterator<Item = &Ticket> {
        self.tickets.iter()
    }

    pub fn ticket(&self, id: &TicketId) -> Option<&Ticket> {
        self.tickets.get(id)
    }

    /// Whether more may happen to a ticket without anybody asking for it.
    pub fn is_under_way(&self, id: &TicketId) -> bool {
        self.tickets.get(id).is_some_and(|ticket| {
            !ticket.state.is_settled() && ticket.runs.keys().any(|it| self.active_runs.contains(it))
        })
    }

    /// A run's tickets, in its order.
    pub fn tickets_of(&self, run: &RunId) -> impl Iterator<Item = &Ticket> {
        self.tickets.members(run).map(|id| &self.tickets[id])
    }

    /// The tickets of a run that are being worked on or are next, in its order.
    pub fn foreground(&self, run: &RunId) -> Vec<&Ticket> {
        let building = self.live_leases().filter(|it| it.is_build()).map(|lease| &lease.ticket);
        let next = self.tickets.frontier_heads(run);
        let ids = building.chain(self.tickets.candidates(run)).chain(&next);
        let tickets = ids.filter_map(|id| self.tickets.get(id));
        let mut tickets: Vec<_> = tickets.filter(|it| it.runs.contains_key(run)).collect();
        tickets.sort_by_key(|ticket| (ticket.runs[run], &ticket.id));
        // An attempt that was cut short may still be stopping when the next one is due.
        tickets.dedup_by_key(|ticket| &ticket.id);
        tickets
    }

    pub fn brief_of(&self, ticket: &Ticket) -> &Brief {
        &self.tickets.spec(&ticket.id).brief
    }

    /// The tickets that must merge before it starts.
    pub fn predecessors_of(&self, ticket: &Ticket) -> &[TicketId] {
        &self.tickets.spec(&ticket.id).needs
    }

    /// The number of the spec that a ticket is a slice of.
    pub fn spec_of(&self, ticket: &Ticket) -> Option<u64> {
        self.tickets.spec(&ticket.id).slice.map(|slice| slice.of)
    }

    /// How many clumps lack nothing but a machine, with each ready ticket counted as one.
    pub fn startable(&self) -> usize {
        let queues = self.queue_waits.iter().filter(|(_, wait)| wait.is_for_machine());
        queues.map(|((run, route), _)| self.tickets.count_ready(run, route)).sum()
    }

    pub fn counts(&self, run: &RunId) -> Counts {
        self.tickets_of(run).fold(Counts::default(), |counts, ticket| Counts {
            total: counts.total + 1,
            delivered: counts.delivered + u32::from(ticket.delivery().is_some()),
            abandoned: counts.abandoned + u32::from(ticket.state.is_dead_end()),
        })
    }

    pub fn standing(&self, id: &TicketId) -> Standing {
        let Some(ticket) = self.tickets.get(id) else {
            return Standing { phase: Phase::Cancelled, reason: FORGOTTEN.to_owned(), agent: None };
        };
        if let Some(bar) = self.bar_on(ticket) {
            return Standing { phase: Phase::Pending, reason: bar.reason.clone(), agent: None };
        }
        let (phase, reason) = match &ticket.state {
            State::Building { task } => return self.explain_build(&self.leases[task]),
            State::Candidate { .. } => return self.explain_candidate(ticket),
            State::Joined => return self.explain_follower(id),
            State::Waiting => {
                let needs: Vec<_> = self.tickets.unmet_needs(id).map(TicketId::short).collect();
                (Phase::Pending, format!("waits for {}", listing(&needs)))
            }
            State::Ready if self.is_paused(ticket) => (Phase::Paused, self.explain_ready(ticket)),
            State::Ready => (Phase::Pending, self.explain_ready(ticket)),
            State::Backoff { until, after } => {
                let backoff = format!("tries again at {until}, after {after}");
                (Phase::Pending, self.explain_stop(ticket).unwrap_or(backoff))
            }
            State::AwaitingBase { reason } => {
                (Phase::Pending, format!("waits for the base to move: {reason}"))
            }
            State::Delivered(Delivery::Merged { commit }) => {
                (Phase::Merged, format!("merged as {}", commit.short()))
            }
            State::Delivered(Delivery::PullRequest(pull)) => {
                let lead = &self.tickets[&self.lead_of(id)];
                match self.next_for(lead) {
                    Some(Next::Await(why) | Next::Rest(why)) => {
                        let unchecked = lead.tracking.proposal.unchecked_head().map(|head| {
                            format!("; agb has not checked its head, {}", head.short())
                        });
                        let unchecked = unchecked.unwrap_or_default();
                        (Phase::InReview, format!("{}: {why}{unchecked}", pull.url))
                    }
                    Some(Next::Mend) => (Phase::InReview, format!("{}: is to be mended", pull.url)),
                    Some(Next::Merge | Next::Rebase) => return self.explain_candidate(lead),
                    None => return self.explain_follower(id),
                }
            }
            State::Blocked { .. } => (Phase::Blocked, "blocked by failed predecessor".to_owned()),
            State::Failed { reason } => (Phase::Failed, reason.clone()),
            State::Parked { reason } => (Phase::Parked, reason.clone()),
            State::Cancelled => (Phase::Cancelled, "cancelled".to_owned()),
            State::Withdrawn { reason } => (Phase::Cancelled, reason.clone()),
        };
        Standing { phase, reason, agent: None }
    }

    /// Whether a ticket's turn has come, and something stands in its way.
    pub fn is_ticket_held_up(&self, ticket: &Ticket) -> bool {
        match ticket.state {
            State::Ready if ticket.hold.collision.is_some() => true,
            State::Ready => self.queue_wait(ticket).is_some_and(|it| !it.is_for_reading()),
            _ => self.landing_of(&ticket.id).is_some_and(|landing| self.is_held_up(landing)),
        }
    }

    /// Whether a landing waits on something that may never come.
    pub(crate) fn is_held_up(&self, landing: &Landing) -> bool {
        self.hindrance(landing).is_some()
    }

    fn hindrance(&self, landing: &Landing) -> Option<String> {
        match landing.effect() {
            Some(effect) => self.outbox[&effect].retry.as_ref().map(|retry| retry.reason.clone()),
            None => landing.wait.as_ref().filter(|_| landing.awaits_agent()).map(Wait::to_string),
        }
    }

    /// What a scan has found against a ticket, unless the ticket goes on all the same.
    pub(crate) fn bar_on<'a>(&self, ticket: &'a Ticket) -> Option<&'a Bar> {
        let bar = ticket.tracking.bar.as_ref().filter(|_| !ticket.state.is_settled())?;
        let has_other_run =
            ticket.runs.keys().any(|run| !bar.runs.contains(run) && self.is_running(run));
        (!has_other_run && !self.is_in_flight(&ticket.id)).then_some(bar)
    }

    fn explain_stop(&self, ticket: &Ticket) -> Option<String> {
        if ticket.runs.keys().any(|run| self.is_running(run)) {
            return None;
        }
        let reason = ticket.runs.keys().find_map(|run| self.runs[run].state.stop_reason());
        Some(match reason {
            Some(reason) => format!("its run has stopped: {reason}"),
            None => "waits for the next burn or scan".to_owned(),
        })
    }

    fn queue_wait(&self, ticket: &Ticket) -> Option<&Wait> {
        let route = self.tickets.route(&ticket.id);
        let mut runs = ticket.runs.keys().filter(|run| !ticket.is_barred_from(run));
        runs.find_map(|run| self.queue_waits.get(&(run.clone(), route.clone())))
    }

    /// Whether a ready ticket waits for quota, or did when its run stopped.
    fn is_paused(&self, ticket: &Ticket) -> bool {
        let has_starved = |run| self.runs[run].starvation.is_some_and(|it| it.is_spent);
        let waits = self.queue_wait(ticket).map(Wait::is_pause);
        ticket.hold.collision.is_none()
            && waits.unwrap_or_else(|| ticket.runs.keys().any(has_starved))
    }

    fn explain_ready(&self, ticket: &Ticket) -> String {
        let wait = self.queue_wait(ticket).map(ToString::to_string);
        let held = ticket.hold.collision.as_ref().map(ToString::to_string);
        held.or(self.explain_stop(ticket)).or(wait).unwrap_or_else(|| "ready to start".to_owned())
    }

    fn explain_follower(&self, id: &TicketId) -> Standing {
        let Some(lead) = Some(self.lead_of(id)).filter(|lead| lead != id) else {
            let reason = "its clump has ended".to_owned();
            return Standing { phase: Phase::Pending, reason, agent: None };
        };
        let standing = self.standing(&lead);
        Standing { reason: format!("with {}: {}", lead.cited(), standing.reason), ..standing }
    }

    fn explain_build(&self, lease: &Lease) -> Standing {
        let Lease { agent, progress, .. } = lease;
        let attempt = self.tickets[&lease.ticket].attempts;
        let mut reason = format!("attempt {attempt}, round {} on {agent}", progress.round.max(1));
        if !self.agents[agent].is_online {
            reason += ", which is not connected";
        } else if lease.wants_permit() {
            reason += ", waiting for room in a pool";
        }
        let phase = match progress.stage {
            Stage::Planning => Phase::Planning,
            Stage::Reviewing => Phase::Reviewing,
            Stage::Building => Phase::Building,
            Stage::Gating => Phase::Gating,
        };
        Standing { phase, reason, agent: Some(agent.clone()) }
    }

    fn explain_candidate(&self, ticket: &Ticket) -> Standing {
        let landing = ticket.runs.keys().find_map(|run| self.landings.get(&self.runs[run].repo));
        let mut agent = None;
        let reason = match landing {
            Some(landing) if landing.entrant(&ticket.id).is_some() => {
                match (self.hindrance(landing), landing.check_of(&ticket.id)) {
                    (Some(hindrance), _) => format!("cannot land yet: {hindrance}"),
                    (None, Some(task)) if !self.is_being_merged(&ticket.id) => {
                        let checker = agent.insert(self.leases[&task].agent.clone());
                        let batch = match landing.entrants().count() {
                            1 => String::new(),
                            size => format!(" in a batch of {size}"),
                        };
                        format!("being tested on top of the base{batch}, on {checker}")
                    }
                    (None, _) => "landing".to_owned(),
                }
            }
            other => self.explain_stop(ticket).unwrap_or_else(|| match other {
                Some(landing) => format!("lands after {}", landing.lead.ticket.short()),
                None if self.is_leased(&ticket.id) => "waits for its last check to stop".to_owned(),
                None => {
                    let wait =
                        ticket.runs.keys().find_map(|run| self.wait_of_term(&self.runs[run]));
                    wait.map_or("ready to land".to_owned(), |wait| wait.to_string())
                }
            }),
        };
        Standing { phase: Phase::Merging, reason, agent }
    }
}
