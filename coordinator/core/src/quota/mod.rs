//! What each account's quota allows.
//!
//! [`meter`] keeps the readings, and [`caps`] turns them into caps. [`closure`] acts on what calls
//! themselves run into, and [`starvation`] on runs that have nothing left to call. No cap is stored:
//! each follows from the stored readings and the time, so it recovers by itself.

pub(crate) mod caps;
pub(crate) mod closure;
pub(crate) mod meter;
mod starvation;
mod stop;
mod view;

use std::fmt;

use agb_model::{Account, Family, Provider, ProviderName, Reading};
use serde::{Deserialize, Serialize};

use self::caps::{Level, Rules};
pub(crate) use self::starvation::Starvation;
pub(crate) use self::stop::{Depletion, Stop};
pub use self::view::{PoolState, PoolUse};
use crate::Core;

/// One provider's login in one account. It has a reading of its own.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Login {
    pub(crate) account: Account,
    pub(crate) provider: ProviderName,
}

impl Login {
    pub(crate) fn new(account: &Account, provider: &Provider) -> Self {
        Self { account: account.clone(), provider: provider.name.clone() }
    }
}

impl fmt::Display for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.account == Account::default() {
            true => self.provider.fmt(f),
            false => write!(f, "{} (account {})", self.provider, self.account),
        }
    }
}

/// The quota that a call draws on.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Draw {
    pub(crate) account: Account,
    pub(crate) family: Family,
}

/// What is known of one family's quota under one login.
#[derive(Debug, Clone)]
pub(crate) struct Supply {
    /// `None` if the login is unmetered, or has not been read.
    pub(crate) level: Option<Level>,
    pub(crate) depletion: Option<Stop>,
    /// Why the quota cannot be read at present.
    pub(crate) blindness: Option<Stop>,
    pub(crate) knowledge: Knowledge,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Knowledge {
    None,
    /// Good enough for work that is under way, but not to start more.
    Stale,
    Fresh,
}

impl Supply {
    /// A pool's cap within its family's.
    pub(crate) fn cap(&self, configured: u32) -> u32 {
        self.level.map_or(configured, |level| level.cap.min(configured))
    }

    /// Why no build may start on it.
    pub(crate) fn stop(&self) -> Option<&Stop> {
        self.depletion.as_ref().or(self.blindness.as_ref())
    }
}

impl Core {
    pub(crate) fn supply(&self, account: &Account, provider: &Provider, family: &Family) -> Supply {
        let (login, meter) = (Login::new(account, provider), self.meter(account, provider));
        let reading = meter.and_then(|meter| meter.reading.as_ref());
        let mut knowledge = match meter.filter(|_| reading.is_some()) {
            _ if !provider.can_be_probed() => Knowledge::Fresh,
            Some(meter) if self.is_fresh(meter) => Knowledge::Fresh,
            Some(_) => Knowledge::Stale,
            None => Knowledge::None,
        };
        let mut unreadable = meter.and_then(|it| Some(it.failure.as_ref()?.cause.clone()));

        let groups = reading.map(|it| it.groups_of(family)).unwrap_or_default();
        let (quota, offset) = (&self.settings.quota, self.utc_offset);
        let rules = Rules { quota, offset, base: self.pools.base(family), groups: &groups };
        let level = rules.level_at(self.now);
        if level.is_none() && matches!(reading, Some(Reading::Metered(_))) {
            knowledge = Knowledge::None;
            unreadable.get_or_insert(format!("its report has no window for the family {family}"));
        }

        let draw = Draw { account: account.clone(), family: family.clone() };
        let spent = level.filter(|level| level.cap == 0);
        let spent = spent.map(|level| (Depletion::Window(level), rules.next_opening(self.now)));
        let depleted = |(why, until)| Stop::Depleted {
            login: login.clone(),
            family: family.clone(),
            why,
            until,
        };
        Supply {
            level,
            depletion: self
                .closure_of(&draw)
                .into_iter()
                .chain(spent)
                .max_by_key(|it| it.1)
                .map(depleted),
            blindness: unreadable.map(|cause| Stop::Unreadable { login: login.clone(), cause }),
            knowledge,
        }
    }
}
