//! The names under which quota is read and spent, and a day's spending.

use agb_model::{Account, Family, Provider, ProviderName, Usd};
use serde::{Deserialize, Serialize};

/// One provider's login in one account. Each has a quota reading of its own.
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

/// Names the quota that a call uses up: that of one family of models in one account.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct QuotaKey {
    pub(crate) account: Account,
    pub(crate) family: Family,
}

/// What was spent on the latest day on which anything was.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct DailyCost {
    day: u64,
    cost: Usd,
}

impl DailyCost {
    /// An earlier day counts as the latest one, so setting a clock back brings no new allowance.
    pub(crate) fn on(self, day: u64) -> Usd {
        if day > self.day { Usd(0) } else { self.cost }
    }

    pub(crate) fn add(&mut self, day: u64, cost: Usd) {
        self.cost = self.on(day);
        self.cost += cost;
        self.day = day;
    }
}
