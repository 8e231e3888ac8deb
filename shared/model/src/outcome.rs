//! How a task ended.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::text::one_line;
use crate::{Commit, OwnerQuestion};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// A build's commit passed its gates.
    Candidate(Commit),
    /// A check's commit passed its gates on this kind of machine, such as `linux-x86_64`.
    Passed {
        platform: String,
        /// The gates that passed only on a second run.
        #[serde(default)]
        flaky_gates: Vec<String>,
    },
    /// The task failed. `rescued` holds whatever the attempt left in its worktree.
    Failed { failure: Failure, rescued: Option<Commit> },
}

impl Outcome {
    /// The commit that the coordinator must have before it hears of this outcome.
    pub fn commit(&self) -> Option<&Commit> {
        match self {
            Self::Candidate(commit) => Some(commit),
            Self::Passed { .. } => None,
            Self::Failed { rescued, .. } => rescued.as_ref(),
        }
    }
}

/// Something that went wrong, with the evidence for it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub cause: Cause,
    /// One printable line.
    pub summary: String,
    /// What a builder needs in order to fix it, such as the end of a gate's output.
    pub evidence: String,
    /// All of a builder's question, of which `summary` may have only the start.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub question: Option<Box<OwnerQuestion>>,
}

impl Cause {
    /// Whether the ticket needs a person's answer before it can go on.
    pub fn is_question(self) -> bool {
        matches!(self, Self::BuilderQuestion | Self::TooVague)
    }
}

impl Failure {
    /// The most evidence that is kept. Longer evidence loses its beginning, since errors come last.
    pub const MAX_EVIDENCE_BYTES: usize = 16 * 1024;
    /// What a summary says of a program that was ended at its time limit.
    pub const OUT_OF_TIME: &str = "did not finish in";
    /// How the summary of a builder's question starts.
    pub const QUESTION_PREFIX: &str = "agent asks: ";

    pub fn new(cause: Cause, summary: impl AsRef<str>) -> Self {
        let summary = one_line(summary.as_ref(), 500);
        Self { cause, summary, evidence: String::new(), question: None }
    }

    /// Makes the failure of a builder that asks the owner a question.
    pub fn asking(question: OwnerQuestion) -> Self {
        let summary = format!("{}{}", Self::QUESTION_PREFIX, question.text);
        Self { question: Some(Box::new(question)), ..Self::new(Cause::BuilderQuestion, summary) }
    }

    /// What a builder or a planner has asked, if this is such a failure.
    pub fn asked(&self) -> Option<OwnerQuestion> {
        let text = match self.cause {
            _ if self.question.is_some() => return self.question.as_deref().cloned(),
            Cause::TooVague if !self.evidence.trim().is_empty() => &self.evidence,
            Cause::TooVague | Cause::BuilderQuestion => {
                self.summary.strip_prefix(Self::QUESTION_PREFIX).unwrap_or(&self.summary)
            }
            _ => return None,
        };
        Some(OwnerQuestion::new::<&str>(text, []))
    }

    pub fn with_evidence(self, evidence: &str) -> Self {
        let excess = evidence.len().saturating_sub(Self::MAX_EVIDENCE_BYTES);
        Self { evidence: evidence[evidence.ceil_char_boundary(excess)..].to_owned(), ..self }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.summary)
    }
}

/// Every way in which an attempt can end without landing. The core's table of blame says what
/// follows from each.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Cause {
    /// A file outside the ticket's scope changed.
    OutOfScope,
    /// A file inside the ticket's rails changed.
    Rails,
    EmptyDiff,
    /// The builder left a conflict's markers in place.
    ConflictMarkers,
    /// A protected file changed. Only records of earlier releases have this cause.
    Protected,
    /// The change has what looks like a secret in it.
    Secret,
    /// A changed file is under a git filter that agb cannot apply, so it was not committed.
    Unfiltered,
    /// The builder changed a submodule, which takes a commit in another repository.
    SubmoduleEdited,
    GateFailed,
    /// A gate ran out of time, and the base alone nearly does so on this machine too.
    GateTimedOut,
    /// A gate fails, and does so without the change too.
    BaseRed,
    /// A test was weakened. Only records of earlier releases have this cause.
    TestsWeakened,
    /// Code changed, and no test did. Only records of earlier releases have this cause.
    Untested,
    /// The change does not measure well enough against its base.
    NotImproved,
    /// A reviewer found something critical or high.
    ReviewFindings,
    /// The change adds more than the project allows, or more than a reviewer can be shown.
    TooLargeToReview,
    /// A planner or a reviewer was asked several times, and gave no answer that could be read.
    NoAnswer,
    /// The change has passed all else, and has something that only a person can allow.
    NeedsConsent,
    /// The planner or the builder has found the work done already.
    NothingToDo,
    /// The planner has questions for the owner.
    TooVague,
    /// The builder gave up.
    BuilderBlocked,
    /// The builder asks the owner something.
    BuilderQuestion,
    /// The provider ran and failed, for a reason other than its service.
    BuilderFailed,
    /// The model call ran too long, or fell silent.
    CallTimedOut,
    /// The model's service is down or overloaded.
    ProviderUnavailable,
    /// The service will not answer until a person acts: no login, no credit, no such model.
    ProviderRefused,
    /// The account has no quota left for the model.
    UsageLimit,
    /// The machine could not do its part: git failed, the disk is full, a program is missing.
    Machine,
    /// The agent fell silent or was restarted.
    LeaseLost,
    /// The coordinator took the lease back.
    Revoked,
    /// The candidate does not apply to the current base.
    Conflict,
    /// The candidate applies to the current base, and a gate fails there.
    IntegrationFailed,
    /// The candidate and the base have changed the same files, and the project has a generator.
    Stale,
    /// The pull request has a failed check, or a maintainer has asked for a change.
    FixWanted,
    /// The forge will not take the branch or the pull request.
    PublishRefused,
}
