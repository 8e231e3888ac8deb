//! The evidence about a candidate: the one record that `why` shows, and that its pull request's
//! description is written from.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::words::worded;
use crate::{Artifacts, Commit, Consent};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    pub commit: Commit,
    pub base: Commit,
    /// The kind of machine, such as `linux-x86_64`.
    pub platform: String,
    /// The sandbox that its gates ran in.
    pub sandbox: Option<String>,
    pub lane: Lane,
    pub round: u32,
    /// The results of the gates that were run. Later gates may not have been.
    pub gates: Vec<GateResult>,
    /// `None` if nothing could be measured, and passing gates decide.
    pub verdict: Option<Verdict>,
    pub metrics: Vec<Metric>,
    /// Whether the changed tests fail on the base. It is `None` if that was not tried.
    pub proof: Option<RedThenGreen>,
    pub test_changes: Vec<TestChange>,
    /// How many clean reviews in a row it had.
    pub reviews: u32,
    pub findings: Vec<Finding>,
    /// The files that its builder wrote and that are not in it: ignored, or named like secrets.
    #[serde(default)]
    pub left_out: Vec<String>,
    /// The kind of change that it was held to, if a label or the planner named one.
    #[serde(default)]
    pub kind: Option<ChangeKind>,
    /// Whether an issue's change needed no new test, because it changes no code.
    #[serde(default)]
    pub changes_no_code: bool,
    /// The changed files and functions that no gate runs. Only a change that is to keep behaviour
    /// the same is tried for this.
    #[serde(default)]
    pub unexercised: Vec<String>,
    /// What only a person can allow in it.
    #[serde(default)]
    pub consent: Option<Consent>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub artifacts: Option<Box<Artifacts>>,
}

impl Evidence {
    /// Whether only a person may merge it.
    pub fn needs_person(&self) -> bool {
        !self.test_changes.is_empty()
            || self.consent.is_some()
            || !self.unexercised.is_empty()
            || self.has_flaked()
            || self.gates.iter().any(|gate| !gate.has_passed)
    }

    /// Whether a model is to review it. An altered test needs that even if it is in a text file.
    pub fn needs_review(&self) -> bool {
        self.lane == Lane::Heavy || !self.test_changes.is_empty()
    }

    /// Whether a gate passed only on its second run. The change itself may be what is flaky.
    pub fn has_flaked(&self) -> bool {
        self.gates.iter().any(|gate| gate.was_flaky)
    }
}

worded! {
    /// How much checking a change gets.
    Lane {
        Light = "light",
        Heavy = "heavy",
    }
}

worded! {
    /// What a ticket is for, which decides the proof that its change needs.
    ChangeKind {
        Fix = "fix",
        Feature = "feature",
        Refactor = "refactor",
        Docs = "docs",
        Test = "test",
        Chore = "chore",
    }
}

impl ChangeKind {
    /// Whether such a change is meant to leave the code's behaviour as it is.
    pub fn is_neutral(self) -> bool {
        !matches!(self, Self::Fix | Self::Feature)
    }
}

worded! {
    Role {
        Plan = "plan",
        Build = "build",
        Review = "review",
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct GateResult {
    pub name: String,
    pub command: String,
    pub has_passed: bool,
    #[serde(with = "humantime_serde")]
    pub time: Duration,
    pub tests: Option<TestCounts>,
    /// Whether it failed once, and passed when it was run again.
    pub was_flaky: bool,
    /// The tests that failed, all of which fail on the base too.
    pub inherited_failures: Vec<String>,
    /// A variable that its output misses, and that the agent has but does not pass on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub withheld_variable: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct TestCounts {
    pub passed: u32,
    pub failed: u32,
    pub skipped: u32,
}

worded! {
    /// How a candidate measures against its base.
    Verdict {
        Improved = "improved",
        Unchanged = "unchanged",
        Mixed = "mixed",
        Regressed = "regressed",
    }
}

worded! {
    Better {
        Higher = "higher",
        Lower = "lower",
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Metric {
    pub name: String,
    pub better: Better,
    pub base: Option<f64>,
    pub candidate: Option<f64>,
    /// How this metric counts towards the overall verdict. It is never `Mixed`.
    pub verdict: Verdict,
}

/// The result of running the candidate's changed tests, which pass with it, on the base's code.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RedThenGreen {
    pub files: Vec<String>,
    /// The tests that failed on the base, or the gate if its tests are not known. It is empty if
    /// they pass without the change.
    pub failed_on_base: Vec<String>,
}

/// A change that weakens the tests that later changes must pass.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TestChange {
    pub what: String,
    /// Whether the ticket announced this change.
    pub is_declared: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub severity: Severity,
    pub file: String,
    pub claim: String,
}

worded! {
    /// Severities are ordered from the worst to the mildest.
    Severity {
        Critical = "critical",
        High = "high",
        Medium = "medium",
        Low = "low",
    }
}

impl Severity {
    pub fn must_be_fixed(self) -> bool {
        self <= Self::High
    }
}

/// What a planner wrote.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Design {
    pub text: String,
    pub tasks: Vec<String>,
    /// The files that it expects to be touched.
    pub files: Vec<String>,
    #[serde(default)]
    pub kind: Option<ChangeKind>,
}
