//! What each account's quota allows, what has been spent, and when a project's failures say stop.
//!
//! [`meters`] keeps the readings, and [`caps`] turns a reading into a cap. [`limits`] keeps what
//! calls themselves have run into. No cap is stored: each follows from the stored readings and the
//! time, so it recovers by itself.

mod breakers;
mod caps;
mod limits;
mod meters;
mod spending;

use std::collections::BTreeSet;
use std::sync::Arc;

use agb_model::settings::Way;
use agb_model::{
    Account, AgentName, Callee, Cause, Family, Group, Miss, Provider, ProviderName, Reading,
    ToAgent, Window,
};

pub use self::breakers::Breaker;
pub(crate) use self::breakers::{Breakers, FailedAttempt};
use self::caps::{Level, RESET_MARGIN, Rules};
pub(crate) use self::limits::{Limits, UsageLimit};
pub(crate) use self::meters::{Meter, Meters};
pub use self::spending::ProjectUsage;
pub(crate) use self::spending::Spending;
use crate::accounts::{DailyCost, Login, QuotaKey};
use crate::context::Context;
use crate::explain::{Alarm, Depletion, ProbeFault, Stop};
use crate::fleet::Fleet;
use crate::table::{Changes, Table};

#[derive(Clone)]
pub(crate) struct Quota {
    meters: Meters,
    limits: Limits,
    spending: Spending,
    breakers: Breakers,
    events: Vec<Event>,
}

/// What the quota reads besides itself.
#[derive(Clone, Copy)]
pub(crate) struct Env<'a> {
    pub(crate) cx: &'a Context,
    pub(crate) fleet: &'a Fleet,
}

#[derive(Clone)]
pub(crate) enum Event {
    Send(AgentName, Box<ToAgent>),
    Alarm(Alarm),
}

/// What the store has of the quota.
pub(crate) struct Stored {
    pub(crate) meters: Table<Meter>,
    pub(crate) limits: Table<UsageLimit>,
    pub(crate) spent: DailyCost,
    pub(crate) project_usage: Table<ProjectUsage>,
    pub(crate) breakers: Table<Breaker>,
}

/// What is known of one family's quota under one login.
#[derive(Debug, Clone)]
pub(crate) struct Allowance {
    /// The window that sets the level, or else the one that a usage limit is of, if that is known.
    pub(crate) limiting_window: Option<Window>,
    /// This is `None` if the login is unmetered, or has not been read.
    pub(crate) level: Option<Level>,
    /// Why nothing is left.
    pub(crate) depletion: Option<Stop>,
    /// Why the quota cannot be read at present.
    pub(crate) unreadable: Option<Stop>,
    pub(crate) freshness: Freshness,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Freshness {
    Unread,
    /// The reading is good enough for work that is under way, but not to start more.
    Stale,
    Fresh,
}

impl Allowance {
    /// A pool's cap, within that of its family.
    pub(crate) fn cap(&self, configured: u32) -> u32 {
        self.level.map_or(configured, |level| level.cap.min(configured))
    }

    /// Why no build may start on it.
    pub(crate) fn stop(&self) -> Option<&Stop> {
        self.depletion.as_ref().or(self.unreadable.as_ref())
    }
}

impl Quota {
    pub(crate) fn restore(stored: Stored) -> Self {
        Self {
            meters: Meters::restore(stored.meters),
            limits: Limits::restore(stored.limits),
            spending: Spending::restore(stored.spent, stored.project_usage),
            breakers: Breakers::restore(stored.breakers),
            events: Vec::new(),
        }
    }

    pub(crate) fn collect_changes<Record>(&mut self, changes: &mut Changes<Record>)
    where
        Record:
            From<Arc<Meter>> + From<Arc<UsageLimit>> + From<Arc<ProjectUsage>> + From<Arc<Breaker>>,
    {
        self.meters.collect_changes(changes);
        self.limits.collect_changes(changes);
        self.spending.collect_changes(changes);
        self.breakers.collect_changes(changes);
    }

    pub(crate) fn take_events(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.events)
    }

    pub(crate) fn meters(&self) -> &Meters {
        &self.meters
    }

    pub(crate) fn meters_mut(&mut self) -> &mut Meters {
        &mut self.meters
    }

    pub(crate) fn limits(&self) -> &Limits {
        &self.limits
    }

    pub(crate) fn limits_mut(&mut self) -> &mut Limits {
        &mut self.limits
    }

    pub(crate) fn spending(&self) -> &Spending {
        &self.spending
    }

    pub(crate) fn spending_mut(&mut self) -> &mut Spending {
        &mut self.spending
    }

    pub(crate) fn breakers(&self) -> &Breakers {
        &self.breakers
    }

    pub(crate) fn breakers_mut(&mut self) -> &mut Breakers {
        &mut self.breakers
    }

    /// Whether this step has changed a reading or a usage limit.
    pub(crate) fn has_changed(&self) -> bool {
        self.meters.have_changed() || self.limits.have_changed()
    }

    pub(crate) fn allowance(
        &self,
        account: &Account,
        provider: &Provider,
        family: &Family,
        cx: &Context,
    ) -> Allowance {
        let login = Login::new(account, provider);
        let meter = self.meters.get(account, provider);
        let reading = meter.and_then(Meter::reading);
        let mut freshness = match meter.filter(|_| reading.is_some()) {
            _ if !provider.can_be_probed() => Freshness::Fresh,
            Some(meter) if meter.is_fresh(cx) => Freshness::Fresh,
            Some(_) => Freshness::Stale,
            None => Freshness::Unread,
        };
        let mut fault = meter.and_then(Meter::fault);

        let groups = reading.map(|reading| reading.groups_of(family)).unwrap_or_default();
        let rules = Rules::of(family, &groups, cx);
        let level = rules.level_at(cx.now);
        if level.is_none() && matches!(reading, Some(Reading::Metered(_))) {
            freshness = Freshness::Unread;
            fault.get_or_insert_with(|| ProbeFault::NoWindow(family.clone()));
        }

        let depletion = self.depletion(&login, family, None, &rules, cx);
        let limiting_window = match &depletion {
            Some(Stop::Depleted { why: Depletion::Limit { resets_at: Some(reset) }, .. }) => {
                rules.window_resetting_at(*reset)
            }
            _ => level.map(|level| level.window),
        };
        Allowance {
            level,
            limiting_window,
            depletion,
            unreadable: fault.map(|fault| Stop::Unreadable { login, fault }),
            freshness,
        }
    }

    /// The allowance of a way's family, unless its model has a quota of its own and that is spent.
    pub(crate) fn allowance_on(&self, account: &Account, way: &Way, cx: &Context) -> Allowance {
        let Way { provider, model, pool, .. } = *way;
        let mut allowance = self.allowance(account, provider, &pool.family, cx);
        let groups = self.groups_of_model(account, provider, model);
        let rules = Rules::of(&pool.family, &groups, cx);
        let own =
            self.depletion(&Login::new(account, provider), &pool.family, Some(model), &rules, cx);
        allowance.depletion = allowance.depletion.into_iter().chain(own).max_by_key(Stop::until);
        allowance
    }

    fn groups_of_model(&self, account: &Account, provider: &Provider, model: &str) -> Vec<&Group> {
        let reading = self.meters.get(account, provider).and_then(Meter::reading);
        reading.map(|reading| reading.groups_of_model(model)).unwrap_or_default()
    }

    /// If both a usage limit and a window have run out, the one that lasts longer is given.
    fn depletion(
        &self,
        login: &Login,
        family: &Family,
        model: Option<&str>,
        rules: &Rules,
        cx: &Context,
    ) -> Option<Stop> {
        let limit = self.limits.depletion(login, family, model, cx.now);
        let spent = rules.level_at(cx.now).filter(|level| level.cap == 0);
        let window = spent.map(|Level { window, reserve, .. }| {
            (Depletion::Window { window, reserve }, rules.next_opening(cx.now))
        });
        let (why, until) = limit.into_iter().chain(window).max_by_key(|(_, until)| *until)?;
        Some(Stop::Depleted {
            login: login.clone(),
            models: model.map_or_else(|| family.to_string(), str::to_owned),
            ends_at_reset: why.resets_at().map(|reset| reset + RESET_MARGIN) == until,
            why,
            until,
        })
    }

    /// Has an agent read each of `logins` whose reading is due.
    pub(crate) fn start_probes(&mut self, logins: BTreeSet<Login>, env: Env) {
        for login in logins {
            if let Some((agent, probe)) = self.meters.start_probe(login, env) {
                self.events.push(Event::Send(agent, Box::new(probe)));
            }
        }
    }

    pub(crate) fn finish_probe(
        &mut self,
        from: &AgentName,
        provider: &ProviderName,
        answer: Result<Reading, ProbeFault>,
        env: Env,
    ) {
        match self.meters.finish_probe(from, provider, answer, env) {
            Some(Ok(login)) => self.lift_limits_early(&login, env.cx),
            Some(Err(alarm)) => self.events.push(Event::Alarm(alarm)),
            None => {}
        }
    }

    pub(crate) fn end_overdue_probes(&mut self, env: Env) {
        for (agent, provider) in self.meters.overdue_probes(env.cx.now) {
            self.finish_probe(&agent, &provider, Err(ProbeFault::NoAnswer), env);
        }
    }

    /// Answers the probes under way as they were answered last. This is for a forecast.
    pub(crate) fn repeat_last_answers(&mut self, env: Env) {
        for (agent, provider, answer) in self.meters.last_answers() {
            self.finish_probe(&agent, &provider, answer, env);
        }
    }

    /// Records that a call got no answer, as far as that concerns other calls.
    pub(crate) fn record_miss(
        &mut self,
        agent: &AgentName,
        callee: &Callee,
        key: &QuotaKey,
        miss: &Miss,
        cx: &Context,
    ) {
        // Some providers say no more than this when their quota has run out.
        if miss.cause == Cause::ProviderUnavailable {
            self.meters.doubt(&Login::new(&key.account, &callee.provider));
        }
        self.limits.record_miss(agent, callee, key, miss, cx.now);
    }

    /// Gives each provider that has said no another try. The owner has asked for work, and may have
    /// logged in or bought quota.
    pub(crate) fn retry_providers(&mut self, cx: &Context) {
        let is_stopped = |meter: &&Meter| {
            let mut pools = cx
                .pools
                .iter()
                .filter(|pool| pool.providers().any(|provider| provider == meter.provider()));
            pools.any(|pool| {
                self.allowance(meter.account(), meter.provider(), &pool.family, cx).stop().is_some()
            })
        };
        for login in self.meters.iter().filter(is_stopped).map(Meter::login).collect::<Vec<_>>() {
            self.meters.doubt(&login);
        }
        self.limits.forget_rejections();
    }

    /// Ends the usage limits that a probe has just shown to be over.
    fn lift_limits_early(&mut self, login: &Login, cx: &Context) {
        let Some(provider) = cx.pools.providers().find(|provider| provider.name == login.provider)
        else {
            return;
        };
        let has_quota = |limit: &&UsageLimit| {
            let level = match limit.model() {
                None => self.allowance(&login.account, provider, limit.family(), cx).level,
                Some(model) => Rules::of(
                    limit.family(),
                    &self.groups_of_model(&login.account, provider, model),
                    cx,
                )
                .level_at(cx.now),
            };
            level.is_some_and(|level| level.cap > 0)
        };
        let lifted: Vec<_> = self.limits.liftable(login, cx).filter(has_quota).cloned().collect();
        for limit in lifted {
            self.limits.lift(&limit);
        }
    }
}
