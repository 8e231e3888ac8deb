//! Consultations: commands such as `review` and `doctor`, and the ad-hoc tasks that they have agents do.
//!
//! Somebody is waiting for an ad-hoc task. So it goes before any new build, and it waits only for what work
//! under way will free. Anything else ends it at once, with the reason. Nothing here is stored.

mod placement;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use agb_model::{
    AdHocId, AdHocResult, AdHocTask, AgentName, Callee, Needs, Question, Rehearsal, Tier,
    Timestamp, ToAgent,
};

use crate::box_check::Weight;
use crate::load::Load;
use crate::quota::Draw;
use crate::wait::Wait;
use crate::{Core, Refusal};

/// How long an ad-hoc task waits for its turn.
const PATIENCE: Duration = Duration::from_hours(1);
/// What an ad-hoc task may take beyond its own time limits, such as for a first checkout.
const LEEWAY: Duration = Duration::from_mins(30);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct AdHocGroupId(u64);

/// What a consultation asks for.
#[derive(Debug, Clone)]
pub enum AdHocRequest {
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
pub struct AdHocReport {
    /// Who made its calls, and to whom.
    pub called: Option<(AgentName, Callee)>,
    pub result: AdHocResult,
}

#[derive(Clone, Default)]
pub(crate) struct AdHocTasks {
    groups: BTreeSet<AdHocGroupId>,
    all: BTreeMap<AdHocId, (AdHocGroupId, Step)>,
    last_id: u64,
}

#[derive(Clone)]
enum Step {
    Waiting { wish: AdHocRequest, wait: Wait, deadline: Timestamp },
    Running { placed: Placed, deadline: Timestamp },
    Over(Result<AdHocReport, String>),
}

/// An ad-hoc task on an agent, and what it counts as there.
#[derive(Clone)]
pub(crate) struct Placed {
    pub(crate) agent: AgentName,
    pub(crate) ad_hoc: AdHocTask,
    pub(crate) weight: Weight,
    pub(crate) draw: Option<Draw>,
}

impl AdHocTasks {
    pub(crate) fn is_idle(&self) -> bool {
        self.groups.is_empty() && self.all.is_empty()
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
            Step::Waiting { wish, .. } => matches!(wish, AdHocRequest::Burst { .. }),
            Step::Running { placed, .. } => placed.is_burst(),
            Step::Over(_) => false,
        })
    }

    /// Ids follow the clock, so that none is that of a coordinator that has been reloaded.
    fn next_id(&mut self, now: Timestamp) -> u64 {
        self.last_id = now.0.max(self.last_id + 1);
        self.last_id
    }

    fn set(&mut self, id: AdHocId, step: Step) {
        let Some((owner, current)) = self.all.get_mut(&id) else { return };
        *current = step;
        if !self.groups.contains(owner) {
            self.all.remove(&id);
        }
    }
}

impl Core {
    /// Its first call waits for a new reading of the quota.
    pub fn open_ad_hoc_group(&mut self) -> AdHocGroupId {
        let id = AdHocGroupId(self.ad_hoc_tasks.next_id(self.now));
        self.ad_hoc_tasks.groups.insert(id);
        self.forget_rebuffs();
        self.doubt_readings();
        id
    }

    /// An ad-hoc task that is running is called off, and counts until its agent has stopped it.
    pub fn close_ad_hoc_group(&mut self, id: AdHocGroupId) {
        self.ad_hoc_tasks.groups.remove(&id);
        for (ad_hoc, (owner, step)) in std::mem::take(&mut self.ad_hoc_tasks.all) {
            match &step {
                _ if owner != id => {}
                Step::Running { placed, .. } => self.send(&placed.agent, ToAgent::CallOff(ad_hoc)),
                Step::Waiting { .. } | Step::Over(_) => continue,
            }
            self.ad_hoc_tasks.all.insert(ad_hoc, (owner, step));
        }
    }

    pub fn wish(&mut self, owner: AdHocGroupId, wish: AdHocRequest) -> Result<AdHocId, Refusal> {
        if matches!(wish, AdHocRequest::Burst { .. }) && self.ad_hoc_tasks.is_measuring() {
            return Err(Refusal::Measuring);
        }
        let id = AdHocId(self.ad_hoc_tasks.next_id(self.now));
        if self.ad_hoc_tasks.groups.contains(&owner) {
            let step = Step::Waiting { wish, wait: Wait::NoAgent, deadline: self.now + PATIENCE };
            self.ad_hoc_tasks.all.insert(id, (owner, step));
        }
        Ok(id)
    }

    /// `None` while it is under way.
    pub fn ad_hoc_report(&self, id: AdHocId) -> Option<Result<AdHocReport, String>> {
        match self.ad_hoc_tasks.all.get(&id) {
            Some((_, Step::Over(report))) => Some(report.clone()),
            Some(_) => None,
            None => Some(Err("the coordinator has lost the request; try again".to_owned())),
        }
    }

    pub fn ad_hoc_task_of(&self, agent: &AgentName, id: AdHocId) -> Option<&AdHocTask> {
        self.placed_on(agent, id).map(|placed| &placed.ad_hoc)
    }

    pub(crate) fn dispatch_chores(&mut self, load: &mut Load) {
        for id in self.ad_hoc_tasks.all.keys().copied().collect::<Vec<_>>() {
            let step = match &self.ad_hoc_tasks.all[&id].1 {
                Step::Waiting { wish, deadline, .. } => match self.place_chore(wish, load) {
                    Ok(None) => Step::Over(Ok(AdHocReport::default())),
                    Ok(Some(placed)) => {
                        load.add_ad_hoc_task(&placed);
                        let ad_hoc = Box::new(placed.ad_hoc.clone());
                        self.send(&placed.agent, ToAgent::AdHocTask { id, ad_hoc });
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
            self.ad_hoc_tasks.set(id, step);
        }
    }

    pub(crate) fn take_chore(&mut self, from: &AgentName, id: AdHocId, result: AdHocResult) {
        let Some(Placed { agent, ad_hoc, draw, .. }) = self.placed_on(from, id).cloned() else {
            return;
        };
        let mut called = None;
        if let (AdHocTask::Calls { callee, .. }, Some(draw)) = (ad_hoc, draw) {
            for reply in &result.replies {
                self.charge_day(&callee, reply.usage);
                if let Err(miss) = &reply.answer {
                    self.take_miss(from, &callee, &draw, miss);
                }
            }
            called = Some((agent, callee));
        }
        self.ad_hoc_tasks.set(id, Step::Over(Ok(AdHocReport { called, result })));
    }

    pub(crate) fn forget_chores_on(&mut self, agent: &AgentName) {
        for id in self.ad_hoc_tasks.all.keys().copied().collect::<Vec<_>>() {
            if self.placed_on(agent, id).is_some() {
                let why = format!("the connection to {agent} was lost");
                self.ad_hoc_tasks.set(id, Step::Over(Err(why)));
            }
        }
    }

    fn placed_on(&self, agent: &AgentName, id: AdHocId) -> Option<&Placed> {
        match &self.ad_hoc_tasks.all.get(&id)?.1 {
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
