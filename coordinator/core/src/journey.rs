//! Each ticket's way from being claimed to being done, and how long each leg of it takes.
//!
//! A leg follows from the ticket's state, so it is worked out once, at the end of a step.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use agb_model::{AgentName, Stage, TaskId, TicketId, Timestamp};
use serde::{Deserialize, Serialize};

use crate::history::Fact;
use crate::pulls::Next;
use crate::ticket::State;
use crate::{Core, Delivery, Ticket};

const MAX_QUIET: Duration = Duration::from_mins(10);
const MAX_QUIET_IN_MERGE_GATE: Duration = Duration::from_mins(35);

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Leg {
    #[default]
    Queue,
    Plan,
    Build,
    Gate,
    Review,
    /// Its pull request is being opened, or is open.
    Pull,
    Merge,
    Done,
}

impl Leg {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Queue => "queue",
            Self::Plan => "plan",
            Self::Build => "build",
            Self::Gate => "gate",
            Self::Review => "review",
            Self::Pull => "pull",
            Self::Merge => "merge",
            Self::Done => "done",
        }
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Journey {
    /// Where it is, or where it stopped.
    pub leg: Leg,
    /// When it came there or stopped. `None` only within the step that defines its ticket.
    pub since: Option<Timestamp>,
    is_stopped: bool,
    /// The milliseconds of the legs that are over.
    spent: BTreeMap<Leg, u64>,
    /// Whether its work was ever sent back or thrown away for a fault in it.
    pub(crate) was_mended: bool,
    /// As `pool/model`.
    pub(crate) models: BTreeSet<String>,
    /// Whether the question that it has stopped on has its answer.
    pub(crate) is_answered: bool,
}

impl Core {
    /// An agent has sent more of a task's log.
    pub fn hear_of(&mut self, agent: &AgentName, task: TaskId) {
        if let Some(lease) = self.leases.get_volatile(&task).filter(|it| it.agent == *agent) {
            lease.heard_at = self.now;
        }
    }

    /// Whether a ticket should be getting on by itself, and nothing has been heard of it for long.
    pub fn is_stalled(&self, ticket: &Ticket) -> bool {
        let lead = &self.tickets[&self.lead_of(&ticket.id)];
        let patience = match (&lead.state, self.leg_of(lead)) {
            (State::Building { .. }, _) => MAX_QUIET,
            (State::Candidate { .. }, _) | (_, Some(Leg::Merge)) if self.goes_on(lead) => {
                MAX_QUIET_IN_MERGE_GATE
            }
            _ => return false,
        };
        let check = self.landing_of(&lead.id).and_then(|landing| landing.check_of(&lead.id));
        let leases = self.live_leases_of(&lead.id).chain(check.map(|task| &self.leases[&task]));
        let heard = leases.map(|lease| lease.heard_at);
        let latest = heard.chain(lead.journey.since).fold(self.awake_since, Ord::max);
        self.now.since(latest) >= patience
    }

    pub(crate) fn follow_journeys(&mut self) {
        let leases = self.leases.changed().filter_map(|task| self.leases.get(task));
        let leads = leases
            .map(|it| &it.ticket)
            .chain(self.landings.iter().flat_map(|it| it.entrants()).map(|it| &it.ticket));
        let changed = self.tickets.changed().map(|ticket| ticket.id.clone());
        let moved: BTreeSet<_> =
            leads.flat_map(|lead| self.clump_of(lead)).chain(changed).collect();
        moved.iter().for_each(|id| self.follow_journey(id));
    }

    fn follow_journey(&mut self, id: &TicketId) {
        let Some(ticket) = self.tickets.get(id) else { return };
        let lead = &self.tickets[&self.lead_of(id)];
        let (leg, known) = (self.leg_of(ticket), &ticket.journey);
        if known.since.is_some() && leg == (!known.is_stopped).then_some(known.leg) {
            return;
        }
        let mut journey =
            Journey { since: Some(self.now), is_answered: false, ..(**known).clone() };
        if let Some(since) = known.since.filter(|_| !known.is_stopped && known.leg != Leg::Done) {
            *journey.spent.entry(known.leg).or_default() +=
                self.now.since(since).as_millis() as u64;
        }
        (journey.leg, journey.is_stopped) = (leg.unwrap_or(known.leg), leg.is_none());
        journey.was_mended |= lead.journey.was_mended
            || matches!(&lead.state, State::Building { task } if self.leases[task].progress.round > 1);

        // A plan that is run again finds tickets merged that nobody has built now.
        if leg == Some(Leg::Done) && known.leg != Leg::Queue {
            let landed = Fact::Landed {
                ticket: id.clone(),
                title: self.brief_of(ticket).title.clone(),
                is_first_try: !journey.was_mended,
                spent: std::mem::take(&mut journey.spent),
                models: std::mem::take(&mut journey.models),
            };
            self.record(landed);
        }
        self.tickets.edit(id, |ticket| *ticket.journey = journey);
    }

    /// `None` if it has stopped.
    fn leg_of(&self, ticket: &Ticket) -> Option<Leg> {
        let lead = &self.tickets[&self.lead_of(&ticket.id)];
        Some(match &ticket.state {
            State::Joined if lead.id != ticket.id => return self.leg_of(lead),
            state if state.is_dead_end() => return None,
            State::Building { task } => match self.leases[task].progress.stage {
                Stage::Planning => Leg::Plan,
                Stage::Building => Leg::Build,
                Stage::Gating => Leg::Gate,
                Stage::Reviewing => Leg::Review,
            },
            State::Candidate { .. } if matches!(ticket.id, TicketId::Entry { .. }) => Leg::Merge,
            State::Candidate { .. } => Leg::Pull,
            State::Delivered(Delivery::PullRequest(_)) => match self.next_for(lead) {
                Some(Next::Merge | Next::Rebase) => Leg::Merge,
                _ => Leg::Pull,
            },
            State::Delivered(Delivery::Merged { .. }) => Leg::Done,
            _ => Leg::Queue,
        })
    }
}
