//! How long a ticket spends in each stage, from being claimed to being done.
//!
//! A stage follows from the ticket's state, so it is worked out once, at the end of a step.

use std::collections::{BTreeMap, BTreeSet};

use agb_model::{GateRuns, TicketId, Timestamp, Usd};
use serde::{Deserialize, Serialize};

use super::{Env, Event, State, Workload};
use crate::context::Context;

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
    /// The stage that it is in, or in which it stopped.
    #[serde(rename = "leg")]
    pub stage: TimedStage,
    /// When it came there or stopped. This is `None` only within the step that defines the ticket.
    pub since: Option<Timestamp>,
    is_stopped: bool,
    /// The milliseconds that it has spent in each earlier stage.
    spent: BTreeMap<TimedStage, u64>,
    /// Whether its work was ever sent back or thrown away for a fault in it.
    #[serde(rename = "was_mended")]
    pub(super) was_reworked: bool,
    /// The models that have worked on it, each as `pool/model`.
    models: Vec<String>,
    /// Whether the question that it has stopped on has its answer.
    pub(crate) is_answered: bool,
    /// Most tickets in a large plan have had none yet.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    effort: Option<Box<Effort>>,
}

/// What a ticket has taken, besides money.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Effort {
    pub calls: u32,
    pub gate_runs: GateRuns,
    /// The milliseconds for which it has waited for its owner, up to `awaits_owner_since`.
    pub owner_wait_ms: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    awaits_owner_since: Option<Timestamp>,
}

impl StageTimes {
    pub(super) fn add_model(&mut self, model: String) {
        if let Err(place) = self.models.binary_search(&model) {
            self.models.reserve_exact(1);
            self.models.insert(place, model);
        }
    }

    pub(super) fn effort_mut(&mut self) -> &mut Effort {
        self.effort.get_or_insert_default()
    }
}

/// What it took to merge a ticket.
#[derive(Clone)]
pub(crate) struct Landed {
    pub(crate) ticket: TicketId,
    pub(crate) title: String,
    pub(crate) is_first_try: bool,
    pub(crate) spent: BTreeMap<TimedStage, u64>,
    pub(crate) models: BTreeSet<String>,
    pub(crate) effort: Effort,
    pub(crate) cost: Usd,
}

impl Workload {
    pub(crate) fn count_gate_runs(&mut self, id: &TicketId, runs: GateRuns) {
        self.tickets.edit_stage_times(id, |times| times.effort_mut().gate_runs += runs);
    }

    pub(crate) fn record_owner_wait(&mut self, id: &TicketId, awaits_owner: bool, cx: &Context) {
        let effort = self.tickets[id].stage_times.effort.as_ref();
        let since = effort.and_then(|effort| effort.awaits_owner_since);
        if since.is_some() != awaits_owner {
            self.tickets.edit_stage_times(id, |times| {
                let effort = times.effort_mut();
                effort.owner_wait_ms +=
                    since.map_or(0, |since| cx.now.since(since).as_millis() as u64);
                effort.awaits_owner_since = awaits_owner.then_some(cx.now);
            });
        }
    }

    /// A ticket is in `stage` now. `None` says that it has stopped.
    pub(crate) fn record_stage(&mut self, id: &TicketId, stage: Option<TimedStage>, env: Env) {
        let known = &self.tickets[id].stage_times;
        let known_stage = (!known.is_stopped).then_some(known.stage);
        if known.since.is_some() && stage == known_stage {
            return;
        }
        let now = env.cx.now;
        let mut times = StageTimes {
            stage: stage.unwrap_or(known.stage),
            since: Some(now),
            is_stopped: stage.is_none(),
            is_answered: false,
            ..(**known).clone()
        };
        if let Some(since) = known.since
            && let Some(ended) = known_stage.filter(|stage| *stage != TimedStage::Done)
        {
            *times.spent.entry(ended).or_default() += now.since(since).as_millis() as u64;
        }
        let lead = &self.tickets[self.tickets.lead_of(id)];
        let is_in_later_round = matches!(lead.state(), State::Building { task } if env.fleet.leases()[task].progress.round > 1);
        times.was_reworked |= lead.stage_times.was_reworked || is_in_later_round;

        // A plan that is run again finds tickets merged that go straight from the queue to done.
        // Nobody has built those now, so they are not reported.
        if stage == Some(TimedStage::Done) && known.stage != TimedStage::Queue {
            self.events.push(Event::Landed(Box::new(Landed {
                ticket: id.clone(),
                title: self.tickets.spec(id).brief.title.clone(),
                is_first_try: !times.was_reworked,
                spent: std::mem::take(&mut times.spent),
                models: std::mem::take(&mut times.models).into_iter().collect(),
                effort: *times.effort.take().unwrap_or_default(),
                cost: self.tickets[id].usage.cost,
            })));
        }
        self.tickets.edit_stage_times(id, |known| *known = times);
    }
}
