//! A burst: many tiny calls at once, by which the owner measures what a provider really serves.
//!
//! It is held to no cap, since it is there to find one. It does need quota. There is one at a time,
//! and none outlasts its coordinator or its agent's connection.

use std::time::Duration;

use agb_model::settings::Way;
use agb_model::{AgentName, Burst, Callee, Tier, Timestamp, ToAgent, Trial};

use crate::box_check::Weight;
use crate::quota::{Draw, Knowledge, Login};
use crate::wait::Wait;
use crate::{Agent, Core, Refusal};

const CALL_LIMIT: Duration = Duration::from_mins(2);

#[derive(Clone)]
pub(crate) struct Measurement {
    id: u64,
    width: u32,
    /// `pool`, `pool/model` or a model.
    choice: Option<String>,
    step: Step,
}

#[derive(Clone)]
enum Step {
    Waiting(Wait),
    Running { agent: AgentName, callee: Callee, draw: Draw, deadline: Timestamp },
    Over(Result<BurstReport, String>),
}

#[derive(Debug, Clone)]
pub struct BurstReport {
    pub agent: AgentName,
    pub callee: Callee,
    pub trials: Vec<Trial>,
}

impl Core {
    /// Returns the id under which to ask for its report.
    pub fn start_burst(&mut self, width: u32, choice: Option<String>) -> Result<u64, Refusal> {
        if self.burst.as_ref().is_some_and(|burst| !matches!(burst.step, Step::Over(_))) {
            return Err(Refusal::Measuring);
        }
        let id = self.burst.as_ref().map_or(self.now.0, |last| last.id + 1);
        self.burst = Some(Measurement { id, width, choice, step: Step::Waiting(Wait::NoAgent) });
        self.doubt_bad_readings();
        Ok(id)
    }

    /// `None` while it is under way.
    pub fn burst_report(&self, id: u64) -> Option<Result<BurstReport, String>> {
        match self.burst.as_ref().filter(|burst| burst.id == id).map(|burst| &burst.step) {
            Some(Step::Over(report)) => Some(report.clone()),
            Some(_) => None,
            None => Some(Err("the coordinator has lost the measurement; try again".to_owned())),
        }
    }

    pub(crate) fn burst_wait(&self) -> Option<&Wait> {
        match &self.burst.as_ref()?.step {
            Step::Waiting(wait) => Some(wait),
            _ => None,
        }
    }

    pub(crate) fn dispatch_burst(&mut self) {
        let Some(burst) = &self.burst else { return };
        let step = match &burst.step {
            Step::Waiting(_) => match self.place_burst(burst) {
                Ok((agent, callee, draw)) => {
                    let (id, width, time_limit) = (burst.id, burst.width, CALL_LIMIT);
                    self.send(
                        &agent,
                        ToAgent::Burst(Burst { id, callee: callee.clone(), width, time_limit }),
                    );
                    let deadline = self.now + CALL_LIMIT + self.settings.coordinator.lease_ttl();
                    Step::Running { agent, callee, draw, deadline }
                }
                Err(wait @ Wait::Reading(_)) => Step::Waiting(wait),
                Err(wait) if wait.logins().any(|it| self.is_in_question(it)) => Step::Waiting(wait),
                Err(wait) => Step::Over(Err(wait.to_string())),
            },
            Step::Running { agent, deadline, .. } if *deadline <= self.now => {
                Step::Over(Err(format!("{agent} did not answer")))
            }
            Step::Running { .. } | Step::Over(_) => return,
        };
        self.set_burst_step(step);
    }

    pub(crate) fn take_trials(&mut self, from: &AgentName, id: u64, trials: Vec<Trial>) {
        let step = self.burst.as_ref().filter(|burst| burst.id == id).map(|burst| &burst.step);
        let Some(Step::Running { agent, callee, draw, .. }) = step else { return };
        let (agent, callee, draw) = (agent.clone(), callee.clone(), draw.clone());
        if agent != *from {
            return;
        }
        for trial in &trials {
            self.charge_day(&callee, trial.usage);
            trial.miss.iter().for_each(|miss| self.take_miss(from, &callee, &draw, miss));
        }
        self.set_burst_step(Step::Over(Ok(BurstReport { agent, callee, trials })));
    }

    pub(crate) fn forget_burst_on(&mut self, name: &AgentName) {
        let step = self.burst.as_ref().map(|burst| &burst.step);
        if matches!(step, Some(Step::Running { agent, .. }) if agent == name) {
            self.set_burst_step(Step::Over(Err(format!("the connection to {name} was lost"))));
        }
    }

    fn set_burst_step(&mut self, step: Step) {
        if let Some(burst) = &mut self.burst {
            burst.step = step;
        }
    }

    fn place_burst(&self, burst: &Measurement) -> Result<(AgentName, Callee, Draw), Wait> {
        self.check_daily_limit()?;
        let (ways, mut waits) = (self.ways_called(burst.choice.as_deref()), Vec::new());
        for way in &ways {
            for agent in self.agents.iter().filter(|agent| agent.serves(way.provider)) {
                match self.check_burst(agent, way, burst.width) {
                    Ok(draw) => return Ok((agent.name.clone(), way.callee(), draw)),
                    Err(wait @ Wait::Reading(_)) => return Err(wait),
                    Err(wait) => waits.push(wait),
                }
            }
        }
        if waits.is_empty() {
            let online = self.agents.iter().filter(|agent| agent.machine.is_some());
            waits.extend(online.map(|agent| Wait::lacks(agent, &ways)));
        }
        Err(if waits.is_empty() { Wait::NoAgent } else { Wait::each(waits) })
    }

    fn check_burst(&self, agent: &Agent, way: &Way, width: u32) -> Result<Draw, Wait> {
        self.check_fitness(agent)?;
        let weight =
            Weight { processes: width.saturating_mul(way.peak_processes), ..Weight::default() };
        self.room(agent).map_or(Ok(()), |room| room.afford(weight)).map_err(Wait::Short)?;
        let (account, family) = (agent.account.clone(), way.pool.family.clone());
        let supply = self.supply(&account, way.provider, &family);
        match (supply.stop(), supply.knowledge) {
            (Some(stop), _) => Err(Wait::Stopped(stop.clone())),
            (None, Knowledge::Fresh) => Ok(Draw { account, family }),
            (None, _) => Err(Wait::Reading(Login::new(&account, way.provider))),
        }
    }

    /// A model that no tier names is asked of the cheap tier's providers.
    fn ways_called<'a>(&'a self, choice: Option<&'a str>) -> Vec<Way<'a>> {
        let cheap = self.pools.serving(Tier::Cheap);
        let Some(choice) = choice else { return cheap };
        let all = Tier::ALL.into_iter().flat_map(|tier| self.pools.serving(tier));
        let readings = [
            self.pools.chosen(choice, Tier::Cheap),
            all.filter(|way| way.model == choice).collect(),
            cheap.into_iter().map(|way| Way { model: choice, ..way }).collect(),
        ];
        readings.into_iter().find(|ways| !ways.is_empty()).unwrap_or_default()
    }
}
