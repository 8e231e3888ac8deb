//! Each login's latest reading, and the probes that keep it fresh.
//!
//! A login is probed only while there is work that could use it, by one agent at a time. The
//! exception is a login whose probe has failed: that is tried until it works, so that the alarm ends.

use std::sync::Arc;
use std::time::Duration;

use agb_model::{Account, AgentName, Provider, ProviderName, Reading, Tier, Timestamp, ToAgent};
use serde::{Deserialize, Serialize};

use super::Env;
use super::caps::RESET_MARGIN;
use crate::accounts::Login;
use crate::backoff::backoff;
use crate::context::Context;
use crate::explain::{Alarm, ProbeFault};
use crate::fleet::{Agent, Mode};
use crate::table::{Changes, Row, Table};

const FIRST_RETRY: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(crate) struct Meters {
    table: Table<Meter>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Meter {
    account: Account,
    /// The provider as it was set up when it was read. The reading says nothing of another program
    /// under the same name.
    provider: Provider,
    reading: Option<Reading>,
    read_at: Timestamp,
    /// Whether there is cause to probe again, however new the last answer is.
    is_doubted: bool,
    failure: Option<ProbeFailure>,
    /// The probe that is under way.
    #[serde(skip)]
    probe: Option<Probe>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct ProbeFailure {
    cause: String,
    agent: AgentName,
    /// How many failures there have been in a row.
    count: u32,
    at: Timestamp,
}

#[derive(Debug, Clone)]
struct Probe {
    agent: AgentName,
    deadline: Timestamp,
}

impl Meter {
    pub(super) fn account(&self) -> &Account {
        &self.account
    }

    pub(super) fn provider(&self) -> &Provider {
        &self.provider
    }

    pub(super) fn login(&self) -> Login {
        Login::new(&self.account, &self.provider)
    }

    pub(super) fn reading(&self) -> Option<&Reading> {
        self.reading.as_ref()
    }

    pub(crate) fn read_at(&self) -> Option<Timestamp> {
        self.reading.as_ref().map(|_| self.read_at)
    }

    /// Why its latest probe failed.
    pub(super) fn fault(&self) -> Option<ProbeFault> {
        self.failure.as_ref().map(|failure| ProbeFault::Reported(failure.cause.clone()))
    }

    pub(super) fn is_fresh(&self, cx: &Context) -> bool {
        !self.is_doubted && cx.is_within(self.read_at, cx.settings.quota.interval())
    }

    fn alarm(&self) -> Option<Alarm> {
        let ProbeFailure { cause, agent, .. } = self.failure.clone()?;
        Some(Alarm::QuotaUnreadable { login: self.login(), agent, cause })
    }

    fn is_due(&self, cx: &Context) -> bool {
        let may_wait = match &self.failure {
            None => self.reading.is_some() && self.is_fresh(cx),
            Some(failure) => {
                let pause = backoff(failure.count, FIRST_RETRY, cx.settings.quota.interval());
                !self.is_doubted && cx.is_within(failure.at, pause)
            }
        };
        self.probe.is_none() && !may_wait
    }

    /// Whether the settings still have its provider, and some agent of its account has the program.
    fn is_in_use(&self, env: Env) -> bool {
        let has_program = |agent: &Agent| {
            agent.account == self.account && agent.programs.contains(&self.provider.program)
        };
        provider_named(&self.provider.name, env.cx) == Some(&self.provider)
            && env.fleet.agents().iter().any(has_program)
    }
}

impl Meters {
    pub(super) fn restore(table: Table<Meter>) -> Self {
        Self { table }
    }

    pub(super) fn collect_changes<Record: From<Arc<Meter>>>(
        &mut self,
        changes: &mut Changes<Record>,
    ) {
        self.table.collect_changes(changes);
    }

    pub(super) fn have_changed(&self) -> bool {
        self.table.changed().next().is_some()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Meter> {
        self.table.iter()
    }

    pub(crate) fn get(&self, account: &Account, provider: &Provider) -> Option<&Meter> {
        self.table.get(&row_id(account, &provider.name)).filter(|meter| meter.provider == *provider)
    }

    /// One alarm for each login that is in use and cannot be read.
    pub(crate) fn alarms<'a>(&'a self, env: Env<'a>) -> impl Iterator<Item = Alarm> + 'a {
        self.table.iter().filter(move |meter| meter.is_in_use(env)).filter_map(Meter::alarm)
    }

    /// The logins whose latest probe has failed.
    pub(crate) fn failed_logins(&self) -> impl Iterator<Item = Login> {
        self.table.iter().filter(|meter| meter.failure.is_some()).map(Meter::login)
    }

    /// The logins of the online agents that have no answer yet, or whose answer is doubted.
    pub(crate) fn unread_logins(&self, env: Env) -> Vec<Login> {
        let ways = Tier::ALL.into_iter().flat_map(|tier| env.cx.pools.serving(tier));
        let mut logins = Vec::new();
        for provider in ways.map(|way| way.provider).filter(|provider| provider.can_be_probed()) {
            for agent in env.fleet.agents().iter().filter(|agent| agent.serves(provider)) {
                let has_answer = |meter: &Meter| {
                    !meter.is_doubted && (meter.reading.is_some() || meter.failure.is_some())
                };
                if !self.get(&agent.account, provider).is_some_and(has_answer) {
                    logins.push(Login::new(&agent.account, provider));
                }
            }
        }
        logins
    }

    /// Whether a probe is owed that could change what is known of a login.
    pub(crate) fn is_in_question(&self, login: &Login, cx: &Context) -> bool {
        let meter = provider_named(&login.provider, cx)
            .and_then(|provider| self.get(&login.account, provider));
        meter.is_some_and(|meter| {
            meter.is_doubted || (meter.failure.is_none() && !meter.is_fresh(cx))
        })
    }

    /// Has a login read again before anything new starts on it.
    pub(super) fn doubt(&mut self, login: &Login) {
        if let Some(meter) = self.table.get_mut(&row_id(&login.account, &login.provider)) {
            meter.is_doubted = true;
        }
    }

    pub(crate) fn doubt_all(&mut self) {
        for login in self.table.iter().map(Meter::login).collect::<Vec<_>>() {
            self.doubt(&login);
        }
    }

    /// Returns the probe to send and the agent to send it to, if the login's reading is due.
    pub(super) fn start_probe(&mut self, login: Login, env: Env) -> Option<(AgentName, ToAgent)> {
        let Env { cx, fleet } = env;
        let mut ways = Tier::ALL.into_iter().flat_map(|tier| cx.pools.serving(tier));
        let cheapest = ways.find(|way| way.provider.name == login.provider)?;
        let provider = cheapest.provider;
        let meter = self.get(&login.account, provider);
        if !provider.can_be_probed() || meter.is_some_and(|meter| !meter.is_due(cx)) {
            return None;
        }

        // A failure may be that machine's alone, so the next try goes to the next machine by name.
        let failed_on =
            meter.and_then(|meter| meter.failure.as_ref()).map(|failure| &failure.agent);
        let able = fleet
            .agents()
            .iter()
            .filter(|agent| agent.account == login.account && agent.serves(provider));
        let rank = |agent: &&Agent| {
            (agent.mode != Mode::Active, failed_on.is_some_and(|failed| agent.name <= *failed))
        };
        let agent = able.min_by_key(rank)?.name.clone();

        let id = row_id(&login.account, &login.provider);
        if meter.is_none() {
            self.table.insert(Meter {
                account: login.account,
                provider: provider.clone(),
                reading: None,
                read_at: Timestamp::default(),
                is_doubted: false,
                failure: None,
                probe: None,
            });
        }
        let time_limit = cx.settings.quota.probe_timeout();
        let deadline = cx.now + time_limit + cx.settings.coordinator.lease_ttl();
        self.table.get_volatile(&id)?.probe = Some(Probe { agent: agent.clone(), deadline });
        Some((agent, ToAgent::Probe { callee: cheapest.callee(), time_limit }))
    }

    /// Records a probe's answer. It returns the login if that has been read, and an alarm if this
    /// is the first failure in a row.
    pub(super) fn finish_probe(
        &mut self,
        from: &AgentName,
        provider: &ProviderName,
        answer: Result<Reading, ProbeFault>,
        env: Env,
    ) -> Option<Result<Login, Alarm>> {
        let was_asked = |meter: &Meter| {
            meter.provider.name == *provider
                && meter.probe.as_ref().is_some_and(|probe| probe.agent == *from)
        };
        let id = self.table.ids_where(was_asked).pop()?;
        let meter = self.table.get_mut(&id)?;
        let earlier = meter.failure.take();
        meter.probe = None;
        meter.is_doubted = false;
        match answer {
            Ok(reading) => {
                let login = meter.login();
                self.record_reading(from, provider, reading, env);
                Some(Ok(login))
            }
            Err(fault) => {
                let count = earlier.map_or(1, |failure| failure.count.saturating_add(1));
                meter.failure = Some(ProbeFailure {
                    cause: fault.to_string(),
                    agent: from.clone(),
                    count,
                    at: env.cx.now,
                });
                meter.alarm().filter(|_| count == 1).map(Err)
            }
        }
    }

    /// Records a reading, which came from a probe or along with a call.
    pub(crate) fn record_reading(
        &mut self,
        from: &AgentName,
        provider: &ProviderName,
        mut reading: Reading,
        env: Env,
    ) {
        let account = &env.fleet.agents()[from].account;
        let Some(meter) = self.table.get_mut(&row_id(account, provider)) else { return };
        if let Reading::Metered(groups) = &mut reading {
            // If a reset has passed, what is left was measured after it, and it must not refill that.
            for window in groups.iter_mut().flat_map(|group| &mut group.windows) {
                window.resets_at.take_if(|reset| *reset + RESET_MARGIN <= env.cx.now);
            }
        }
        meter.reading = Some(reading);
        meter.read_at = env.cx.now;
    }

    pub(super) fn overdue_probes(&self, now: Timestamp) -> Vec<(AgentName, ProviderName)> {
        let overdue = self.table.iter().filter_map(|meter| {
            let probe = meter.probe.as_ref().filter(|probe| probe.deadline <= now)?;
            Some((probe.agent.clone(), meter.provider.name.clone()))
        });
        overdue.collect()
    }

    /// Each probe that is under way, with the answer that its login gave last.
    pub(super) fn last_answers(
        &self,
    ) -> Vec<(AgentName, ProviderName, Result<Reading, ProbeFault>)> {
        let asked = self.table.iter().filter_map(|meter| {
            let answer = match meter.fault() {
                Some(fault) => Err(fault),
                None => Ok(meter.reading.clone().unwrap_or(Reading::Unmetered)),
            };
            Some((meter.probe.as_ref()?.agent.clone(), meter.provider.name.clone(), answer))
        });
        asked.collect()
    }

    /// No answer will come over a connection that has ended, which is no failure of the probe's.
    pub(crate) fn forget_probes_on(&mut self, agent: &AgentName) {
        for meter in self.table.iter_volatile() {
            meter.probe.take_if(|probe| probe.agent == *agent);
        }
    }

    /// The clock has jumped, so the deadlines of the probes under way mean nothing.
    pub(crate) fn forget_probes(&mut self) {
        for meter in self.table.iter_volatile() {
            meter.probe = None;
        }
    }

    pub(crate) fn forget_unused(&mut self, env: Env) {
        self.table.remove_where(|meter| !meter.is_in_use(env));
    }
}

fn provider_named<'a>(name: &ProviderName, cx: &'a Context) -> Option<&'a Provider> {
    cx.pools.providers().find(|provider| provider.name == *name)
}

fn row_id(account: &Account, provider: &ProviderName) -> String {
    format!("{account}/{provider}")
}

impl Row for Meter {
    type Id = String;
    const KIND: &'static str = "meter";

    fn id(&self) -> String {
        row_id(&self.account, &self.provider.name)
    }
}
