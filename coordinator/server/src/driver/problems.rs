//! What is going wrong in background work, which has no caller to return an error to.

use std::collections::BTreeMap;

/// A kind of work that goes on without anybody asking for it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Background {
    Settings,
    Dashboard,
    Webhook,
    Upkeep,
    Triage,
    Health,
    Witness,
    Standby,
}

impl Background {
    /// Returns whether the fleet's health is red while this work fails.
    pub(crate) fn is_vital(self) -> bool {
        matches!(self, Self::Webhook | Self::Upkeep | Self::Triage | Self::Witness)
    }
}

impl std::fmt::Display for Background {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Health => f.write_str("health port"),
            other => f.write_str(&format!("{other:?}").to_lowercase()),
        }
    }
}

/// The current problem of each kind of background work that has one.
#[derive(Default)]
pub(super) struct Problems(BTreeMap<Background, String>);

impl Problems {
    /// Sets or clears a problem. A problem is logged when it first appears.
    pub(super) fn set(&mut self, work: Background, problem: Option<String>) {
        match problem {
            Some(problem) if self.0.get(&work) == Some(&problem) => {}
            Some(problem) => {
                tracing::warn!("{problem}");
                self.set_without_logging(work, problem);
            }
            None => _ = self.0.remove(&work),
        }
    }

    pub(super) fn set_without_logging(&mut self, work: Background, problem: String) {
        self.0.insert(work, problem);
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (Background, &String)> {
        self.0.iter().map(|(work, problem)| (*work, problem))
    }
}
