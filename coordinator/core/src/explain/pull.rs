//! Why an open pull request has not merged, and what its builder is told in a fix round.

use std::fmt;

use agb_model::text::listing;
use agb_model::{ChangeKind, Failure, Intent, TicketId};

use super::{ProjectWait, cited};

/// Who is named as having given an approval through `agbctl` or the dashboard.
pub(crate) const OPERATOR: &str = "the operator";

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum PullWait {
    /// A scan has found this against one of its clump's tickets.
    Barred {
        ticket: TicketId,
        reason: String,
    },
    Unreadable(String),
    NextScan,
    /// No burn or scan run is there to act on it.
    NoRun,
    /// It is not up for merging, as when it is a draft.
    Obstacle(String),
    Unfixable {
        trouble: PullTrouble,
        why: NoFixRound,
    },
    /// Its last landing came to nothing, for this reason.
    Deferred(String),
    CheckPending(String),
    /// This check has not reported. With no name, no check has.
    CheckMissing(Option<String>),
    CheckInconclusive(String),
    CheckNotStarted {
        name: String,
        why: String,
    },
    CheckFailsOnBase(String),
    HeadUnlisted,
    Dequeued {
        by: String,
        why: String,
    },
    /// It has just been approved, and that may yet be taken back.
    Grace,
    Closing,
    MergeIsManual,
    Draft,
    /// The pull requests of these tickets must merge first.
    RestsOn {
        lowers: Vec<TicketId>,
        /// What it lacks besides.
        own: Option<Box<Self>>,
    },
    /// It has the work of this ticket, whose pull request was closed without being merged.
    LowerClosed {
        lower: TicketId,
        own: Box<Self>,
    },
    /// It has somebody else's commits, so agb cannot take the work below out of its history.
    NeedsRebaseByHand,
    /// No burn or scan has the ticket whose open pull request it rests on.
    LowerUnknown(TicketId),
    /// Somebody has merged it into a lower pull request.
    Carried(TicketId),
    ChangesRequested {
        by: String,
    },
    Approval {
        was_approved: bool,
        risk: Option<Risk>,
    },
}

/// Why a pull request may not merge without a person's approval.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Risk {
    NotChecked,
    ChangesRequested {
        by: String,
    },
    AltersTests,
    NeededConsent,
    /// No gate runs these changed files and functions.
    Unexercised(Vec<String>),
    Flaked,
    FailsOnBaseToo,
    MayChangeGates,
    /// This ticket, which was of the same kind, has been reverted.
    KindReverted {
        kind: ChangeKind,
        ticket: TicketId,
    },
    /// The scan found its size, or the files that it changes, to be a risk.
    Reported(String),
}

/// What is wrong with a pull request that a fix round could mend. At least one field is filled.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct PullTrouble {
    /// Who has made the first remark that calls for a round, and of what kind it is.
    pub(crate) request: Option<(String, Intent)>,
    pub(crate) failed_check: Option<String>,
    pub(crate) conflicts: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum NoFixRound {
    HeadHadOne,
}

/// Why a pull request's next try at merging is put off.
#[derive(Debug, Clone)]
pub(crate) enum Deferral {
    Refused(String),
    Unfixable { failure: String, why: NoFixRound },
    InForgeQueue,
}

/// Text that the core writes for a builder to read.
pub(crate) enum BuilderText<'a> {
    NewRemarks,
    Retry,
    /// What a write-up says once a person has handed the work back.
    ByHand {
        subjects: &'a [String],
        earlier: &'a str,
    },
    Answer {
        question: &'a Failure,
        answer: &'a str,
    },
    /// A fix round starts again, after an attempt at it has failed.
    FixFailed {
        trouble: &'a Failure,
        failure: &'a Failure,
    },
}

impl PullWait {
    /// What of it an approval would not end. A wait for a scan or for another merge ends by itself.
    pub(crate) fn besides_approval(self) -> Option<Self> {
        match self {
            Self::Approval { .. }
            | Self::Grace
            | Self::Closing
            | Self::MergeIsManual
            | Self::NextScan
            | Self::NoRun => None,
            Self::RestsOn { own, .. } => own?.besides_approval(),
            obstacle => Some(obstacle),
        }
    }
}

impl fmt::Display for PullWait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Barred { ticket, reason } => write!(f, "{}: {reason}", ticket.cited()),
            Self::Unreadable(why) => write!(f, "it {why}"),
            Self::NextScan => ProjectWait::Unscanned(None).fmt(f),
            Self::NoRun => f.write_str("waits for a person, or for the next burn or scan"),
            Self::Obstacle(reason) | Self::Deferred(reason) => f.write_str(reason),
            Self::Unfixable { trouble, why } => write!(f, "{trouble}, but {why}"),
            Self::CheckPending(name) => write!(f, "waits for the check {name}"),
            Self::CheckMissing(Some(name)) => {
                write!(f, "the check {name} has not run on its head")
            }
            Self::CheckMissing(None) => f.write_str(
                "no check has run on its head; if none will, set `required_checks = []`",
            ),
            Self::CheckInconclusive(name) => {
                write!(f, "the check {name} ended with no verdict; run it again")
            }
            Self::CheckNotStarted { name, why } => {
                write!(f, "the forge has not started the check {name} ({why}); run it again")
            }
            Self::HeadUnlisted => f.write_str("the forge does not show its latest push yet"),
            Self::Dequeued { by, why } => {
                write!(
                    f,
                    "{by} has taken it out of the merge queue ({why}); approve it to put it back"
                )
            }
            Self::CheckFailsOnBase(name) => {
                write!(f, "the check {name} fails, and does so on its base too")
            }
            Self::RestsOn { lowers, own: Some(own) } => {
                write!(f, "{own}; rests on {}", cited(lowers))
            }
            Self::RestsOn { lowers, own: None } => {
                write!(f, "rests on {}, which must merge first", cited(lowers))
            }
            Self::LowerClosed { lower, own } => {
                write!(f, "rests on {}, whose pull request was closed; {own}", lower.cited())
            }
            Self::NeedsRebaseByHand => {
                f.write_str("its branch has work that agb did not push, so rebase it by hand")
            }
            Self::LowerUnknown(lower) => {
                write!(
                    f,
                    "rests on {}, which is in no burn or scan; merge or close its pull request",
                    lower.cited()
                )
            }
            Self::Carried(carrier) => write!(
                f,
                "was merged into a branch below it, and reaches the base with {}",
                carrier.cited()
            ),
            Self::Grace => f.write_str("is approved, and goes to the merge gate in a moment"),
            Self::Closing => f.write_str("is closed in a moment"),
            Self::Draft => f.write_str("it is a draft, until a person marks it ready"),
            Self::MergeIsManual => f.write_str("waits for a person to merge it"),
            Self::ChangesRequested { by } => write!(f, "{by} has asked for changes"),
            Self::Approval { was_approved, risk } => {
                f.write_str(if *was_approved {
                    "has changed since it was approved"
                } else {
                    "waits for approval"
                })?;
                match risk {
                    Some(risk) => write!(f, ", since {risk}"),
                    None => Ok(()),
                }
            }
        }
    }
}

impl fmt::Display for Risk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotChecked => f.write_str("it is not the change that agb checked"),
            Self::ChangesRequested { by } => write!(f, "{by} has asked for changes"),
            Self::AltersTests => f.write_str("it changes what the tests demand"),
            Self::NeededConsent => f.write_str("it needed consent"),
            Self::Unexercised(files) => {
                write!(f, "no gate exercises what it changes in {}", listing(files))
            }
            Self::Flaked => f.write_str("a gate failed on it, and passed only on a second run"),
            Self::FailsOnBaseToo => f.write_str("a gate fails on it, as on its base"),
            Self::MayChangeGates => f.write_str("it may change the gates"),
            Self::KindReverted { kind, ticket } => write!(
                f,
                "the {kind} ticket {} was reverted, which stops `auto` for that kind until `agbctl auto resume {kind}`",
                ticket.cited()
            ),
            Self::Reported(risk) => f.write_str(risk),
        }
    }
}

impl fmt::Display for PullTrouble {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut parts = Vec::new();
        parts.extend(self.request.as_ref().map(|(author, intent)| match intent {
            Intent::Question => format!("{author} asks a question"),
            Intent::Finding => format!("{author} has found something"),
            Intent::Comment | Intent::Request => format!("{author} asks for a change"),
        }));
        if let Some(name) = &self.failed_check {
            parts.push(format!("the check {name} fails on it"));
        }
        if !self.conflicts.is_empty() {
            parts.push(format!("it conflicts with its base in {}", listing(&self.conflicts)));
        }
        f.write_str(&parts.join(", and "))
    }
}

impl fmt::Display for NoFixRound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::HeadHadOne => "this head has had its round",
        })
    }
}

impl fmt::Display for Deferral {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused(failure) => write!(f, "not merged: {failure}"),
            Self::Unfixable { failure, why } => write!(f, "not merged: {failure}, but {why}"),
            Self::InForgeQueue => f.write_str("it is in the repository's merge queue"),
        }
    }
}

impl fmt::Display for BuilderText<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NewRemarks => f.write_str("a maintainer has said more since it was made"),
            Self::Retry => f.write_str("a maintainer asks for the ticket to be gone over again"),
            Self::ByHand { subjects, earlier } => {
                f.write_str("A maintainer has worked on this change by hand.")?;
                subjects.iter().try_for_each(|subject| write!(f, "\n- {subject}"))?;
                match earlier.is_empty() {
                    true => Ok(()),
                    false => write!(f, "\n\nBefore that:\n\n{earlier}"),
                }
            }
            Self::Answer { question, answer } => match &question.question {
                Some(whole) => write!(f, "({}{whole})\n\n{answer}", Failure::QUESTION_PREFIX),
                None => write!(f, "({question})\n\n{answer}"),
            },
            Self::FixFailed { trouble, failure } => {
                write!(f, "{trouble}; an attempt at that was thrown away, since {failure}")
            }
        }
    }
}
