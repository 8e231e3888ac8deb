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
pub enum TimedStage {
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

impl TimedStage {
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
pub struct StageTimes {
    /// Where it is, or where it stopped.
    #[serde(rename = "leg")]
    pub stage: TimedStage,
    /// When it came there or stopped. `None` only within the step that defines its ticket.
    pub since: Option<Timestamp>,
    is_stopped: bool,
    /// The milliseconds of the legs that are over.
    spent: BTreeMap<TimedStage, u64>,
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
            (State::Candidate { .. }, _) | (_, Some(TimedStage::Merge)) if self.goes_on(lead) => {
                MAX_QUIET_IN_MERGE_GATE
            }
            _ => return false,
        };
        let check = self.landing_of(&lead.id).and_then(|landing| landing.check_of(&lead.id));
        let leases = self.live_leases_of(&lead.id).chain(check.map(|task| &self.leases[&task]));
        let heard = leases.map(|lease| lease.heard_at);
        let latest = heard.chain(lead.stage_times.since).fold(self.awake_since, Ord::max);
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
        let (stage, known) = (self.leg_of(ticket), &ticket.stage_times);
        if known.since.is_some() && stage == (!known.is_stopped).then_some(known.stage) {
            return;
        }
        let mut stage_times =
            StageTimes { since: Some(self.now), is_answered: false, ..(**known).clone() };
        if let Some(since) =
            known.since.filter(|_| !known.is_stopped && known.stage != TimedStage::Done)
        {
            *stage_times.spent.entry(known.stage).or_default() +=
                self.now.since(since).as_millis() as u64;
        }
        (stage_times.stage, stage_times.is_stopped) =
            (stage.unwrap_or(known.stage), stage.is_none());
        stage_times.was_mended |= lead.stage_times.was_mended
            || matches!(&lead.state, State::Building { task } if self.leases[task].progress.round > 1);

        // A plan that is run again finds tickets merged that nobody has built now.
        if stage == Some(TimedStage::Done) && known.stage != TimedStage::Queue {
            let landed = Fact::Landed {
                ticket: id.clone(),
                title: self.brief_of(ticket).title.clone(),
                is_first_try: !stage_times.was_mended,
                spent: std::mem::take(&mut stage_times.spent),
                models: std::mem::take(&mut stage_times.models),
            };
            self.record(landed);
        }
        self.tickets.edit(id, |ticket| *ticket.stage_times = stage_times);
    }

    /// `None` if it has stopped.
    fn leg_of(&self, ticket: &Ticket) -> Option<TimedStage> {
        let lead = &self.tickets[&self.lead_of(&ticket.id)];
        Some(match &ticket.state {
            State::Joined if lead.id != ticket.id => return self.leg_of(lead),
            state if state.is_dead_end() => return None,
            State::Building { task } => match self.leases[task].progress.stage {
                Stage::Planning => TimedStage::Plan,
                Stage::Building => TimedStage::Build,
                Stage::Gating => TimedStage::Gate,
                Stage::Reviewing => TimedStage::Review,
            },
            State::Candidate { .. } if matches!(ticket.id, TicketId::Entry { .. }) => {
                TimedStage::Merge
            }
            State::Candidate { .. } => TimedStage::Pull,
            State::Delivered(Delivery::PullRequest(_)) => match self.next_for(lead) {
                Some(Next::Merge | Next::Rebase) => TimedStage::Merge,
                _ => TimedStage::Pull,
            },
            State::Delivered(Delivery::Merged { .. }) => TimedStage::Done,
            _ => TimedStage::Queue,
        })
    }
}
