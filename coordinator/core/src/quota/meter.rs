//! Each login's latest reading, and the probes that keep it fresh.
//!
//! A login is probed only while there is work that could use it, by one agent at a time. The
//! exception is one whose probe has failed: that is tried until it works, so that the alarm ends.

use std::collections::BTreeSet;
use std::time::Duration;

use agb_model::{
    Account, AgentName, Callee, Provider, ProviderName, Reading, Tier, Timestamp, ToAgent,
};
use serde::{Deserialize, Serialize};

use super::Login;
use super::caps::RESET_MARGIN;
use crate::blame::doubling;
use crate::record::Record;
use crate::table::{Row, Wrap};
use crate::wait::Wait;
use crate::{Agent, Core, Mode};

const ALARM: &str = "CRITICAL: Quota probe failed; fleet dispatch suspended";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Meter {
    account: Account,
    /// As it was set up then. The readings say nothing of another program under the same name.
    provider: Provider,
    pub(super) reading: Option<Reading>,
    pub(super) read_at: Timestamp,
    /// Whether there is cause to probe again, however new the last answer is.
    is_doubted: bool,
    pub(super) failure: Option<ProbeFailure>,
    #[serde(skip)]
    probe: Option<Probe>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct ProbeFailure {
    pub(super) cause: String,
    agent: AgentName,
    /// How many there have been in a row.
    count: u32,
    at: Timestamp,
}

/// One that is under way.
#[derive(Debug, Clone)]
struct Probe {
    agent: AgentName,
    deadline: Timestamp,
}

fn key(account: &Account, provider: &ProviderName) -> String {
    format!("{account}/{provider}")
}

impl Row for Meter {
    type Id = String;
    const KIND: &'static str = "meter";
    const RECORD: Wrap<Self> = Record::Meter;

    fn id(&self) -> String {
        key(&self.account, &self.provider.name)
    }
}

impl Meter {
    fn login(&self) -> Login {
        Login::new(&self.account, &self.provider)
    }

    fn alarm(&self) -> Option<String> {
        let ProbeFailure { cause, agent, .. } = self.failure.as_ref()?;
        Some(format!("{ALARM} for {}, as read on {agent}: {cause}", self.login()))
    }
}

impl Core {
    /// One line for each login that cannot be read.
    pub fn quota_alarms(&self) -> impl Iterator<Item = String> {
        self.meters.iter().filter(|meter| self.is_in_use(meter)).filter_map(Meter::alarm)
    }

    pub(super) fn meter(&self, account: &Account, provider: &Provider) -> Option<&Meter> {
        self.meters.get(&key(account, &provider.name)).filter(|meter| meter.provider == *provider)
    }

    pub(super) fn is_fresh(&self, meter: &Meter) -> bool {
        !meter.is_doubted && self.is_within(meter.read_at, self.settings.quota.interval())
    }

    /// Whether a probe is owed that could change what is known of a login.
    pub(crate) fn is_in_question(&self, login: &Login) -> bool {
        let meter = self.provider_of(login).and_then(|it| self.meter(&login.account, it));
        meter.is_some_and(|it| it.is_doubted || it.failure.is_none() && !self.is_fresh(it))
    }

    pub(super) fn doubt(&mut self, login: &Login) {
        if let Some(meter) = self.meters.get_mut(&key(&login.account, &login.provider)) {
            meter.is_doubted = true;
        }
    }

    /// Has each login read again before anything new starts on it.
    pub fn doubt_readings(&mut self) {
        for login in self.meters.iter().map(Meter::login).collect::<Vec<_>>() {
            self.doubt(&login);
        }
    }

    /// The logins of the agents that are online, as far as their probes are owed an answer.
    pub(crate) fn unread_logins(&self) -> impl Iterator<Item = Login> {
        let ways = Tier::ALL.into_iter().flat_map(|tier| self.pools.serving(tier));
        ways.map(|way| way.provider).filter(|it| it.can_be_probed()).flat_map(move |provider| {
            let is_unread = move |agent: &&Agent| {
                self.meter(&agent.account, provider)
                    .is_none_or(|it| it.is_doubted || it.reading.is_none() && it.failure.is_none())
            };
            let able = self.agents.iter().filter(|agent| agent.serves(provider));
            able.filter(is_unread).map(|agent| Login::new(&agent.account, provider))
        })
    }

    /// For when the owner asks for work, perhaps having logged in or bought quota.
    pub(crate) fn doubt_bad_readings(&mut self) {
        let is_bad = |meter: &&Meter| {
            let mut pools =
                self.pools.iter().filter(|it| it.providers().any(|it| *it == meter.provider));
            pools
                .any(|it| self.supply(&meter.account, &meter.provider, &it.family).stop().is_some())
        };
        for login in self.meters.iter().filter(is_bad).map(Meter::login).collect::<Vec<_>>() {
            self.doubt(&login);
        }
    }

    pub(crate) fn start_probes(&mut self) {
        for login in self.logins_of_interest() {
            let mut ways = Tier::ALL.into_iter().flat_map(|tier| self.pools.serving(tier));
            let cheapest = ways.find(|way| way.provider.name == login.provider);
            let Some(way) = cheapest.filter(|way| way.provider.can_be_probed()) else { continue };
            let provider = way.provider;
            let meter = self.meter(&login.account, provider);
            if meter.is_some_and(|meter| !self.is_due(meter)) {
                continue;
            }
            // A failure may be that machine's alone, so the next try is another's.
            let last = meter.and_then(|it| it.failure.as_ref()).map(|failure| &failure.agent);
            let able =
                self.agents.iter().filter(|it| it.account == login.account && it.serves(provider));
            let rank =
                |it: &&Agent| (it.mode != Mode::Active, last.is_some_and(|last| it.name <= *last));
            if let Some(agent) = able.min_by_key(rank) {
                self.send_probe(agent.name.clone(), login.account, way.callee());
            }
        }
    }

    /// Takes in a reading that came with a call.
    pub(crate) fn take_reading(
        &mut self,
        from: &AgentName,
        provider: &ProviderName,
        mut reading: Reading,
    ) {
        let Some(meter) = self.meters.get_mut(&key(&self.agents[from].account, provider)) else {
            return;
        };
        if let Reading::Metered(groups) = &mut reading {
            // What is left was measured after such a reset, and is not undone by it.
            for window in groups.iter_mut().flat_map(|group| &mut group.windows) {
                window.resets_at.take_if(|reset| *reset + RESET_MARGIN <= self.now);
            }
        }
        (meter.reading, meter.read_at) = (Some(reading), self.now);
    }

    pub(crate) fn take_probe(
        &mut self,
        from: &AgentName,
        provider: &ProviderName,
        answer: Result<Reading, String>,
    ) {
        let was_asked = |meter: &Meter| {
            meter.provider.name == *provider
                && meter.probe.as_ref().is_some_and(|it| it.agent == *from)
        };
        let Some(id) = self.meters.ids_where(was_asked).pop() else { return };
        let Some(meter) = self.meters.get_mut(&id) else { return };
        let earlier = meter.failure.take();
        (meter.probe, meter.is_doubted) = (None, false);
        match answer {
            Ok(reading) => {
                let login = meter.login();
                self.take_reading(from, provider, reading);
                self.reopen_early(&login);
            }
            Err(cause) => {
                let count = earlier.map_or(1, |failure| failure.count.saturating_add(1));
                meter.failure =
                    Some(ProbeFailure { cause, agent: from.clone(), count, at: self.now });
                self.output.alarms.extend(meter.alarm().filter(|_| count == 1));
            }
        }
    }

    /// Answers the probes under way as they were answered last, for a forecast.
    pub(crate) fn repeat_last_answers(&mut self) {
        let asked = self.meters.iter().filter_map(|meter| {
            let answer = match &meter.failure {
                Some(failure) => Err(failure.cause.clone()),
                None => Ok(meter.reading.clone().unwrap_or(Reading::Unmetered)),
            };
            Some((meter.probe.as_ref()?.agent.clone(), meter.provider.name.clone(), answer))
        });
        for (agent, provider, answer) in asked.collect::<Vec<_>>() {
            self.take_probe(&agent, &provider, answer);
        }
    }

    pub(crate) fn end_overdue_probes(&mut self) {
        let overdue = self.meters.iter().filter_map(|meter| {
            let probe = meter.probe.as_ref().filter(|probe| probe.deadline <= self.now)?;
            Some((probe.agent.clone(), meter.provider.name.clone()))
        });
        for (agent, provider) in overdue.collect::<Vec<_>>() {
            self.take_probe(&agent, &provider, Err("the agent did not answer".to_owned()));
        }
    }

    /// No answer will come from a connection that has ended, which is no failure of the probe's.
    pub(crate) fn forget_probes_on(&mut self, agent: &AgentName) {
        for meter in self.meters.iter_volatile() {
            meter.probe.take_if(|probe| probe.agent == *agent);
        }
    }

    /// For when the clock has jumped, and their deadlines mean nothing.
    pub(crate) fn restart_probes(&mut self) {
        self.meters.iter_volatile().for_each(|meter| meter.probe = None);
    }

    pub(crate) fn forget_unused_meters(&mut self) {
        for id in self.meters.ids_where(|meter| !self.is_in_use(meter)) {
            self.meters.remove(&id);
        }
    }

    fn is_in_use(&self, meter: &Meter) -> bool {
        let has_it = |it: &Agent| {
            it.account == meter.account && it.programs.contains(&meter.provider.program)
        };
        self.provider_of(&meter.login()) == Some(&meter.provider) && self.agents.iter().any(has_it)
    }

    fn provider_of(&self, login: &Login) -> Option<&Provider> {
        self.pools.providers().find(|provider| provider.name == login.provider)
    }

    /// Those that a build under way could call, that something waits for, or that have failed.
    fn logins_of_interest(&self) -> BTreeSet<Login> {
        let builds = self.live_leases().filter(|lease| lease.is_working());
        let usable = builds.filter(|it| !it.is_on_credit || it.wants_permit()).flat_map(|lease| {
            let (agent, run) = (&self.agents[&lease.agent], &self.runs[&lease.run]);
            let route = self.route_for(&lease.ticket, lease.progress.stage.role(), run, agent);
            let ways = self.usable_ways(&route, &run.spec, agent);
            ways.into_iter().map(|way| Login::new(&agent.account, way.provider))
        });
        let waits = self.queue_waits.values().chain(self.ad_hoc_tasks.waits());
        let failed = self.meters.iter().filter(|meter| meter.failure.is_some()).map(Meter::login);
        usable.chain(waits.flat_map(Wait::logins).cloned()).chain(failed).collect()
    }

    fn is_due(&self, meter: &Meter) -> bool {
        let may_wait = match &meter.failure {
            None => meter.reading.is_some() && self.is_fresh(meter),
            Some(failure) => {
                let pause = doubling(failure.count, Duration::from_secs(1));
                let pause = pause.min(self.settings.quota.interval());
                !meter.is_doubted && self.is_within(failure.at, pause)
            }
        };
        meter.probe.is_none() && !may_wait
    }

    fn send_probe(&mut self, agent: AgentName, account: Account, callee: Callee) {
        let provider = &callee.provider;
        let id = key(&account, &provider.name);
        if self.meter(&account, provider).is_none() {
            self.meters.insert(Meter {
                account,
                provider: provider.clone(),
                reading: None,
                read_at: Timestamp::default(),
                is_doubted: false,
                failure: None,
                probe: None,
            });
        }
        let time_limit = self.settings.quota.probe_timeout();
        let deadline = self.now + time_limit + self.settings.coordinator.lease_ttl();
        self.send(&agent, ToAgent::Probe { callee, time_limit });
        if let Some(meter) = self.meters.get_volatile(&id) {
            meter.probe = Some(Probe { agent, deadline });
        }
    }
}
