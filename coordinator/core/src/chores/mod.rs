//! Consultations: commands such as `review` and `doctor`, and the chores that they have agents do.
//!
//! Somebody is waiting for a chore. So it goes before any new build, and it waits only for what work
//! under way will free. Anything else ends it at once, with the reason. Nothing here is stored.

mod placement;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use agb_model::{
    AgentName, Callee, Chore, ChoreId, ChoreResult, Needs, Question, Rehearsal, Tier, Timestamp,
    ToAgent,
};

use crate::box_check::Weight;
use crate::load::Load;
use crate::quota::Draw;
use crate::wait::Wait;
use crate::{Core, Refusal};

/// How long a chore waits for its turn.
const PATIENCE: Duration = Duration::from_hours(1);
/// What a chore may take beyond its own time limits, such as for a first checkout.
const LEEWAY: Duration = Duration::from_mins(30);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ConsultationId(u64);

/// What a consultation asks for.
#[derive(Debug, Clone)]
pub enum Wish {
    /// One call, within the caps, on a machine that `needs` allows.
    Answer {
        tier: Tier,
        question: Question,
        needs: Needs,
    },
    /// Many calls at once to `pool`, `pool/model` or a model. No cap holds them, since they are
    /// there to find one.
    Burst {
        choice: Option<String>,
        question: Question,
        width: u32,
    },
    /// An answer to a probe from every login.
    Readings,
    Checkup(AgentName),
    /// It takes the agent's slot for checks.
    Rehearsal {
        agent: AgentName,
        rehearsal: Box<Rehearsal>,
        needs: Needs,
    },
}

#[derive(Debug, Clone, Default)]
pub struct ChoreReport {
    /// Who made its calls, and to whom.
    pub called: Option<(AgentName, Callee)>,
    pub result: ChoreResult,
}

#[derive(Clone, Default)]
pub(crate) struct Chores {
    consultations: BTreeSet<ConsultationId>,
    all: BTreeMap<ChoreId, (ConsultationId, Step)>,
    last_id: u64,
}

#[derive(Clone)]
enum Step {
    Waiting { wish: Wish, wait: Wait, deadline: Timestamp },
    Running { placed: Placed, deadline: Timestamp },
    Over(Result<ChoreReport, String>),
}

/// A chore on an agent, and what it counts as there.
#[derive(Clone)]
pub(crate) struct Placed {
    pub(crate) agent: AgentName,
    pub(crate) chore: Chore,
    pub(crate) weight: Weight,
    pub(crate) draw: Option<Draw>,
}

impl Chores {
    pub(crate) fn is_idle(&self) -> bool {
        self.consultations.is_empty() && self.all.is_empty()
    }

    pub(crate) fn running(&self) -> impl Iterator<Item = &Placed> {
        self.all.values().filter_map(|(_, step)| match step {
            Step::Running { placed, .. } => Some(placed),
            _ => None,
        })
    }

    pub(crate) fn waits(&self) -> impl Iterator<Item = &Wait> {
        self.all.values().filter_map(|(_, step)| match step {
            Step::Waiting { wait, .. } => Some(wait),
            _ => None,
        })
    }

    fn is_measuring(&self) -> bool {
        self.all.values().any(|(_, step)| match step {
            Step::Waiting { wish, .. } => matches!(wish, Wish::Burst { .. }),
            Step::Running { placed, .. } => placed.is_burst(),
            Step::Over(_) => false,
        })
    }

    /// Ids follow the clock, so that none is that of a coordinator that has been reloaded.
    fn next_id(&mut self, now: Timestamp) -> u64 {
        self.last_id = now.0.max(self.last_id + 1);
        self.last_id
    }

    fn set(&mut self, id: ChoreId, step: Step) {
        let Some((owner, current)) = self.all.get_mut(&id) else { return };
        *current = step;
        if !self.consultations.contains(owner) {
            self.all.remove(&id);
        }
    }
}

impl Core {
    /// Its first call waits for a new reading of the quota.
    pub fn open_consultation(&mut self) -> ConsultationId {
        let id = ConsultationId(self.chores.next_id(self.now));
        self.chores.consultations.insert(id);
        self.forget_rebuffs();
        self.doubt_readings();
        id
    }

    /// A chore that is running is called off, and counts until its agent has stopped it.
    pub fn close_consultation(&mut self, id: ConsultationId) {
        self.chores.consultations.remove(&id);
        for (chore, (owner, step)) in std::mem::take(&mut self.chores.all) {
            match &step {
                _ if owner != id => {}
                Step::Running { placed, .. } => self.send(&placed.agent, ToAgent::CallOff(chore)),
                Step::Waiting { .. } | Step::Over(_) => continue,
            }
            self.chores.all.insert(chore, (owner, step));
        }
    }

    pub fn wish(&mut self, owner: ConsultationId, wish: Wish) -> Result<ChoreId, Refusal> {
        if matches!(wish, Wish::Burst { .. }) && self.chores.is_measuring() {
            return Err(Refusal::Measuring);
        }
        let id = ChoreId(self.chores.next_id(self.now));
        if self.chores.consultations.contains(&owner) {
            let step = Step::Waiting { wish, wait: Wait::NoAgent, deadline: self.now + PATIENCE };
            self.chores.all.insert(id, (owner, step));
        }
        Ok(id)
    }

    /// `None` while it is under way.
    pub fn chore_report(&self, id: ChoreId) -> Option<Result<ChoreReport, String>> {
        match self.chores.all.get(&id) {
            Some((_, Step::Over(report))) => Some(report.clone()),
            Some(_) => None,
            None => Some(Err("the coordinator has lost the request; try again".to_owned())),
        }
    }

    pub fn chore_of(&self, agent: &AgentName, id: ChoreId) -> Option<&Chore> {
        self.placed_on(agent, id).map(|placed| &placed.chore)
    }

    pub(crate) fn dispatch_chores(&mut self, load: &mut Load) {
        for id in self.chores.all.keys().copied().collect::<Vec<_>>() {
            let step = match &self.chores.all[&id].1 {
                Step::Waiting { wish, deadline, .. } => match self.place_chore(wish, load) {
                    Ok(None) => Step::Over(Ok(ChoreReport::default())),
                    Ok(Some(placed)) => {
                        load.add_chore(&placed);
                        let chore = Box::new(placed.chore.clone());
                        self.send(&placed.agent, ToAgent::Chore { id, chore });
                        Step::Running { deadline: self.now + placed.time_limit() + LEEWAY, placed }
                    }
                    Err(wait) if self.now < *deadline && self.will_end(&wait, load) => {
                        Step::Waiting { wish: wish.clone(), wait, deadline: *deadline }
                    }
                    Err(wait) => Step::Over(Err(wait.to_string())),
                },
                Step::Running { placed, deadline } if *deadline <= self.now => {
                    let agent = placed.agent.clone();
                    self.send(&agent, ToAgent::CallOff(id));
                    Step::Over(Err(format!("{agent} did not answer")))
                }
                Step::Running { .. } | Step::Over(_) => continue,
            };
            self.chores.set(id, step);
        }
    }

    pub(crate) fn take_chore(&mut self, from: &AgentName, id: ChoreId, result: ChoreResult) {
        let Some(Placed { agent, chore, draw, .. }) = self.placed_on(from, id).cloned() else {
            return;
        };
        let mut called = None;
        if let (Chore::Calls { callee, .. }, Some(draw)) = (chore, draw) {
            for reply in &result.replies {
                self.charge_day(&callee, reply.usage);
                if let Err(miss) = &reply.answer {
                    self.take_miss(from, &callee, &draw, miss);
                }
            }
            called = Some((agent, callee));
        }
        self.chores.set(id, Step::Over(Ok(ChoreReport { called, result })));
    }

    pub(crate) fn forget_chores_on(&mut self, agent: &AgentName) {
        for id in self.chores.all.keys().copied().collect::<Vec<_>>() {
            if self.placed_on(agent, id).is_some() {
                let why = format!("the connection to {agent} was lost");
                self.chores.set(id, Step::Over(Err(why)));
            }
        }
    }

    fn placed_on(&self, agent: &AgentName, id: ChoreId) -> Option<&Placed> {
        match &self.chores.all.get(&id)?.1 {
            Step::Running { placed, .. } if placed.agent == *agent => Some(placed),
            _ => None,
        }
    }

    fn will_end(&self, wait: &Wait, load: &Load) -> bool {
        wait.is_passing()
            || wait.logins().any(|login| self.is_in_question(login))
            || wait.crowded_agents().any(|agent| load.weight_on(agent) != Weight::default())
    }
}
