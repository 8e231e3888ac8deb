//! Which agent does an ad-hoc task, and which model its calls go to.

use std::time::Duration;

use agb_model::settings::Way;
use agb_model::{AdHocTask, AgentName, Needs, Question, Route, Tier, Topic};

use super::{AdHocRequest, Placed};
use crate::box_check::Weight;
use crate::load::Load;
use crate::quota::{Draw, Knowledge, Login};
use crate::routing::{Choice, Need};
use crate::wait::Wait;
use crate::{Agent, Core, Mode};

impl Placed {
    pub(super) fn is_burst(&self) -> bool {
        matches!(&self.ad_hoc, AdHocTask::Calls { question, .. } if question.topic == Topic::Probe)
    }

    pub(super) fn time_limit(&self) -> Duration {
        match &self.ad_hoc {
            AdHocTask::Calls { question, .. } => question.time_limit,
            AdHocTask::Checkup(_) => Duration::ZERO,
            AdHocTask::Rehearsal(it) => {
                it.gates.longest_timeout() * (it.set_up.len() + it.gates.0.len()) as u32
            }
        }
    }
}

impl Core {
    /// `None` if it is fulfilled with no agent.
    pub(super) fn place_chore(
        &self,
        wish: &AdHocRequest,
        load: &Load,
    ) -> Result<Option<Placed>, Wait> {
        let placed = match wish {
            AdHocRequest::Answer { tier, question, needs } => {
                self.place_answer(*tier, question, needs, load)?
            }
            AdHocRequest::Burst { choice, question, width } => {
                self.place_burst(choice.as_deref(), question, *width, load)?
            }
            AdHocRequest::Readings => {
                let unread: Vec<_> = self.unread_logins().map(Wait::Reading).collect();
                return if unread.is_empty() { Ok(None) } else { Err(Wait::each(unread)) };
            }
            AdHocRequest::Checkup(agent) => {
                let agent = self.reporting(agent)?.name.clone();
                let mut providers: Vec<_> = self.pools.providers().cloned().collect();
                providers.sort_by(|a, b| a.name.cmp(&b.name));
                providers.dedup();
                let ad_hoc = AdHocTask::Checkup(providers);
                Placed { agent, ad_hoc, weight: Weight::default(), draw: None }
            }
            AdHocRequest::Rehearsal { agent, rehearsal, needs } => {
                let on = self.reporting(agent)?;
                self.check_fitness(on)?;
                if load.checks_on.get(agent) > 0 {
                    return Err(Wait::CheckSlot { agent: agent.clone() });
                }
                let usual = self.room(on).map(|room| room.guards.job_memory()).unwrap_or_default();
                let weight = Weight { processes: 0, memory: needs.job_memory.unwrap_or(usual) };
                self.check_room(on, weight, load)?;
                let ad_hoc = AdHocTask::Rehearsal((**rehearsal).clone());
                Placed { agent: agent.clone(), ad_hoc, weight, draw: None }
            }
        };
        Ok(Some(placed))
    }

    fn place_answer(
        &self,
        tier: Tier,
        question: &Question,
        needs: &Needs,
        load: &Load,
    ) -> Result<Placed, Wait> {
        if self.meta.mode != Mode::Active {
            return Err(Wait::Pool(self.meta.mode));
        }
        self.check_daily_limit()?;
        let mut agents: Vec<_> = self.online().filter(|it| needs.allows(&it.name)).collect();
        agents.sort_by_key(|agent| load.weight_on(&agent.name).processes);
        first_place(agents.into_iter().map(|agent| {
            self.check_fitness(agent)?;
            let route = &self.nearest_route(tier, agent);
            let weight =
                Weight { processes: self.peak_processes(route, agent), ..Weight::default() };
            self.check_room(agent, weight, load)?;
            let (run, session, shunned) = (None, None, None);
            let need = Need { route, run, agent, session, shunned, is_under_way: false };
            let Choice { callee, draw } = self.choose_way(&need, load)?;
            let ad_hoc = AdHocTask::Calls { callee, question: question.clone(), width: 1 };
            Ok(Placed { agent: agent.name.clone(), ad_hoc, weight, draw })
        }))
    }

    fn place_burst(
        &self,
        choice: Option<&str>,
        question: &Question,
        width: u32,
        load: &Load,
    ) -> Result<Placed, Wait> {
        self.check_daily_limit()?;
        let try_on = |way: &Way, agent: &Agent| {
            self.check_fitness(agent)?;
            let processes = width.saturating_mul(way.peak_processes);
            let weight = Weight { processes, ..Weight::default() };
            self.check_room(agent, weight, load)?;
            let (account, family) = (agent.account.clone(), way.pool.family.clone());
            let supply = self.supply(&account, way.provider, &family);
            let draw = match (supply.stop(), supply.knowledge) {
                (Some(stop), _) => return Err(Wait::Stopped(stop.clone())),
                (None, Knowledge::Fresh) => Some(Draw { account, family }),
                (None, _) => return Err(Wait::Reading(Login::new(&account, way.provider))),
            };
            let ad_hoc =
                AdHocTask::Calls { callee: way.callee(), question: question.clone(), width };
            Ok(Placed { agent: agent.name.clone(), ad_hoc, weight, draw })
        };
        let ways = self.ways_called(choice);
        let able = ways.iter().flat_map(|way| {
            self.online().filter(|agent| agent.serves(way.provider)).map(move |agent| (way, agent))
        });
        let unable = self.online().filter(|agent| !ways.iter().any(|it| agent.serves(it.provider)));
        let lacks = unable.map(|agent| Err(Wait::lacks(agent, &ways)));
        first_place(able.map(|(way, agent)| try_on(way, agent)).chain(lacks))
    }

    fn online(&self) -> impl Iterator<Item = &Agent> {
        self.agents.iter().filter(|agent| agent.machine.is_some())
    }

    fn reporting(&self, name: &AgentName) -> Result<&Agent, Wait> {
        self.online().find(|agent| agent.name == *name).ok_or(Wait::Offline(name.clone()))
    }

    /// Of the tiers that `agent` has a model for.
    fn nearest_route(&self, wanted: Tier, agent: &Agent) -> Route {
        let routes = Tier::ALL.into_iter().map(|tier| Route { tier, hint: None });
        let served = routes.filter(|it| self.ways_on(it, agent).iter().any(|way| way.pool.cap > 0));
        let nearest = served.min_by_key(|it| (it.tier as u8).abs_diff(wanted as u8));
        nearest.unwrap_or(Route { tier: wanted, hint: None })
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

/// A try that waits for a reading keeps its turn, or the choice would go by which probe is quicker.
fn first_place(tries: impl Iterator<Item = Result<Placed, Wait>>) -> Result<Placed, Wait> {
    let mut waits = Vec::new();
    for tried in tries {
        match tried {
            Ok(_) | Err(Wait::Reading(_)) => return tried,
            Err(wait) => waits.push(wait),
        }
    }
    Err(if waits.is_empty() { Wait::NoAgent } else { Wait::each(waits) })
}
