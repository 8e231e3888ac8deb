//! The checks that a change must pass besides its gates.

use serde::{Deserialize, Serialize};

use crate::ChangeKind;

/// A run has one check policy for all its tickets.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct CheckPolicy {
    /// Whether a planner comes before the builder.
    pub plans: bool,
    /// How many clean reviews in a row a change needs.
    pub reviews: u32,
    /// Whether the tickets are a tracker's issues, and not a plan's. The checks do not read this.
    /// They ask the methods below, each of which names one rule that follows from it.
    pub is_for_tracker: bool,
    /// Whether a change must measure better than its base, and not only no worse.
    pub needs_improvement: bool,
    /// Globs of the tests. If it is empty, the usual names apply.
    pub test_paths: Vec<String>,
    /// Globs of the code that needs tests. If it is empty, the common languages do.
    pub code_paths: Vec<String>,
    /// Globs of the files that may hold what looks like a secret.
    pub allow_secrets: Vec<String>,
    /// The command that brings generated files up to date.
    pub generator: Option<String>,
    /// Globs of those files.
    pub generated: Vec<String>,
    /// Globs of the ignored files that survive from one run of the gates to the next.
    #[serde(default)]
    pub keep: Vec<String>,
    /// How many megabytes a change may add, if that is not the default.
    #[serde(default)]
    pub max_added_mb: Option<u32>,
    /// The lines of the checkout's `.git/info/attributes` that name a filter.
    #[serde(default)]
    pub local_filters: String,
    /// The files and variables with credentials that set-up may read.
    #[serde(default)]
    pub secrets: Vec<String>,
    /// What a provider's call may reach, besides its service and the registries.
    #[serde(default)]
    pub hosts: Vec<String>,
    /// Whether a provider's call may reach any host.
    #[serde(default)]
    pub has_open_network: bool,
    /// The commands that mend each round's work before the gates see it.
    #[serde(default)]
    pub fix: Vec<String>,
    /// Whether those commands are to be inferred from the base's commit hooks.
    #[serde(default)]
    pub infers_fix: bool,
    /// The command that takes pictures of the base and of the change.
    #[serde(default)]
    pub screenshot: Option<String>,
}

impl CheckPolicy {
    pub fn max_added_mb(&self) -> u32 {
        self.max_added_mb.unwrap_or(10)
    }

    /// Sets the `fix` commands. With `None`, they are inferred.
    pub fn with_fix(self, fix: Option<Vec<String>>) -> Self {
        Self { infers_fix: fix.is_none(), fix: fix.unwrap_or_default(), ..self }
    }

    /// Returns whether changed code must come with a test that shows its effect.
    pub fn requires_tests(&self) -> bool {
        self.is_for_tracker
    }

    /// Returns whether a gate's failure is put down to the base if the base has it too. A plan gets
    /// no such excuse, since its gate may be one that only its tickets can make pass.
    pub fn excuses_base_failures(&self) -> bool {
        self.is_for_tracker
    }

    /// Returns whether a test may come to assert something else without a waiver. That is so where
    /// a person sees the work before it merges.
    pub fn allows_altered_tests(&self) -> bool {
        self.is_for_tracker
    }

    /// Returns whether the builder writes the commit's message. A plan's ticket has its own.
    pub fn asks_for_message(&self) -> bool {
        self.is_for_tracker
    }

    /// Returns whether a check is waived by a label on the issue. Otherwise the ticket's scope must
    /// name the file.
    pub fn waives_by_label(&self) -> bool {
        self.is_for_tracker
    }
}

/// The checks that an issue's labels switch off.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Waivers {
    pub skips_planner: bool,
    /// The issue is meant to change no behaviour, so it needs no improvement and no test.
    pub is_neutral: bool,
    pub changes_tests: bool,
    pub changes_gates: bool,
    /// The issue is labelled as a fix or a feature, so no planner can spare it the proof of one.
    #[serde(default)]
    pub needs_proof: bool,
}

impl Waivers {
    pub const CHANGES_GATES: &str = "changes-gates";
    pub const CHANGES_TESTS: &str = "changes-tests";
    pub const REFACTOR: &str = "refactor";
    pub const CHORE: &str = "chore";

    /// Returns the kind that a change is held to. The labels overrule the `planned` one.
    pub fn kind(self, planned: Option<ChangeKind>) -> Option<ChangeKind> {
        if self.is_neutral {
            planned.filter(|kind| kind.is_neutral()).or(Some(ChangeKind::Refactor))
        } else if self.needs_proof {
            planned.filter(|kind| !kind.is_neutral()).or(Some(ChangeKind::Fix))
        } else {
            planned
        }
    }

    /// Returns whether these allow something that `earlier` do not.
    pub fn exceed(self, earlier: Self) -> bool {
        self.is_neutral && !earlier.is_neutral
            || self.changes_tests && !earlier.changes_tests
            || self.changes_gates && !earlier.changes_gates
    }

    /// The waivers of a change that is for two issues: those that both have.
    pub fn shared_with(self, other: Self) -> Self {
        Self {
            skips_planner: self.skips_planner && other.skips_planner,
            is_neutral: self.is_neutral && other.is_neutral,
            changes_tests: self.changes_tests && other.changes_tests,
            changes_gates: self.changes_gates && other.changes_gates,
            needs_proof: self.needs_proof || other.needs_proof,
        }
    }
}
