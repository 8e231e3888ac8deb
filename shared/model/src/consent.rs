//! Consent: a person's leave for the parts of a change that no check can vouch for.

use serde::{Deserialize, Serialize};

use crate::Waivers;
use crate::words::worded;

/// What a change needs its owner's consent for, with all that the owner needs in order to decide.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Consent {
    pub items: Vec<ConsentItem>,
    /// What the builder said when it was asked to undo these things or to say why.
    pub reason: String,
    /// The start of the change's diff, with the files of the items first.
    pub diff: String,
    /// Who has allowed it, if anybody has.
    pub given_by: Option<String>,
}

/// One thing that only a person can allow.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ConsentItem {
    pub topic: ConsentTopic,
    pub what: String,
    /// A digest of what is being allowed. Consent carries over to a later commit of the same ticket
    /// only for items with the same key.
    pub key: String,
}

worded! {
    ConsentTopic {
        /// A protected file changes.
        Gates = "gates",
        /// A test is lost or, in a plan, altered.
        Tests = "tests",
        /// Code changes, and no test shows the effect.
        Behaviour = "behaviour",
    }
}

impl ConsentTopic {
    /// The label with which an issue gives this consent in advance.
    pub fn label(self) -> &'static str {
        match self {
            Self::Gates => Waivers::CHANGES_GATES,
            Self::Tests => Waivers::CHANGES_TESTS,
            Self::Behaviour => Waivers::REFACTOR,
        }
    }
}

impl Consent {
    pub const MAX_ITEMS: usize = 200;
    pub const MAX_DIFF_BYTES: usize = 16 << 10;
    pub const MAX_REASON_BYTES: usize = 4 << 10;

    /// Returns whether it has been given, and for each of `items`.
    pub fn covers(&self, items: &[ConsentItem]) -> bool {
        self.given_by.is_some()
            && items.iter().all(|item| self.items.iter().any(|own| own.key == item.key))
    }

    /// Returns whether an issue's labels allow all of it.
    pub fn is_waived_by(&self, waivers: Waivers) -> bool {
        let changes_tests = self.items.iter().any(|item| item.topic == ConsentTopic::Tests);
        self.items.iter().all(|item| match item.topic {
            ConsentTopic::Gates => waivers.changes_gates,
            ConsentTopic::Tests => waivers.changes_tests,
            // Behaviour that goes away together with its tests leaves no test to show that.
            ConsentTopic::Behaviour => waivers.is_neutral || changes_tests,
        })
    }

    /// Lists the items on one line.
    pub fn summary(&self) -> String {
        const SHOWN: usize = 4;
        let shown: Vec<_> = self.items.iter().take(SHOWN).map(|item| &*item.what).collect();
        match self.items.len().saturating_sub(SHOWN) {
            0 => shown.join("; "),
            more => format!("{}; and {more} more", shown.join("; ")),
        }
    }
}
