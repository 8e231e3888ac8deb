//! What can happen to a ticket. Each event is one line of the history that `agbctl why` shows.

use std::fmt;

use agb_model::text::one_line;
use agb_model::{AgentName, Commit, TicketId, Timestamp};
use serde::{Deserialize, Serialize};

use super::{
    Alarm, ClosureMiss, Collision, Deferral, LandingFault, OPERATOR, Refusal, Risk, Ruling,
    TicketEnd, TierChoice, Wait, cited,
};

/// How much of a person's own words a line quotes.
const MAX_QUOTED: usize = 200;
const ATTEMPT: &str = "attempt ";

/// One line of a ticket's history, as it is stored.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Note {
    pub at: Timestamp,
    pub text: String,
}

impl Note {
    /// Whether an attempt begins with this line. The store keeps only text, so this reads the text.
    pub fn starts_attempt(&self) -> bool {
        self.text.starts_with(ATTEMPT)
    }
}

#[derive(Debug, Clone)]
pub(crate) enum TicketEvent {
    // Waiting to start.
    Ready,
    /// A scan has found that it may not be built, for this reason.
    Barred(String),
    AdmittedLate {
        unblocks: TicketId,
    },
    BuiltWith(Vec<TicketId>),
    ClumpBrokenUp(BreakUp),
    Blocked {
        by: TicketId,
    },

    // Building.
    AttemptStarted {
        attempt: u32,
        agent: AgentName,
        is_on_credit: bool,
        has_earlier_work: bool,
    },
    AttemptTakenOver {
        attempt: u32,
        agent: AgentName,
    },
    AgentReturned(AgentName),
    Planned,
    TierChosen(TierChoice),
    RoundRejected {
        rejection: String,
        next_round: u32,
    },
    HostsRefused {
        refused: Vec<String>,
        to_allow: Vec<String>,
        setting: HostsSetting,
    },
    ClosureMissed {
        file: String,
        holder: String,
    },
    YieldedToHolder(Collision),
    /// Its planner has named files that the pull requests of these tickets change.
    YieldedToBuildOn(Vec<TicketId>),
    BuiltOn(Vec<TicketId>),
    YieldedForQuota(Wait),
    PassedChecks,
    /// These things in its change need consent.
    AwaitsConsent(String),
    /// Its work is done already, by this evidence.
    NothingToDo(String),
    AttemptFailed {
        summary: String,
        ruling: Ruling,
    },
    BaseMoved,

    // Landing.
    CannotLandYet(String),
    CheckedInBatch {
        lead: TicketId,
    },
    Suspected,
    /// It fails on top of these tickets' pull requests, or with none, on the base alone.
    NeedsMoreBelow(Vec<TicketId>),
    IntegratingAgain(LandingFault),
    Merged {
        base: String,
        commit: Commit,
    },
    HubChanged(String),
    AuditStarted {
        why: String,
    },
    AuditPassed,
    AuditFailed(Alarm),
    Reverted(Commit),

    // Its pull request.
    Published {
        action: PullAction,
        url: String,
    },
    PullFound {
        url: String,
    },
    PullMerged(u64),
    PullClosed(u64),
    /// Its pull request was merged into another branch, and that has not brought it to the base.
    PullStranded(u64),
    Stacked(Vec<TicketId>),
    Approved {
        by: String,
        head: Commit,
    },
    Unapproved,
    ClosingAsked,
    ClosingTakenBack,
    FixRoundStarted {
        trouble: String,
        round: u32,
        limit: u32,
    },
    Regenerating {
        trouble: String,
    },
    Answering {
        trouble: String,
    },
    /// A bot's findings get no round, since the pull request has had all of those.
    FindingsLeft {
        trouble: String,
        limit: u32,
    },
    /// A fix round has ended with nothing to push.
    AnsweredOnly,
    /// A person has pushed during a fix round, and its work does not go on top of theirs.
    Overtaken,
    AwaitsChecks,
    MergeDeferred(Deferral),
    /// What `auto` would have done. With no risk, it would have merged.
    Shadowed(Option<Risk>),

    // What people do to it.
    RetryAsked {
        by: String,
    },
    CancelAsked {
        by: String,
    },
    FixAsked {
        by: String,
        text: String,
    },
    Told {
        by: String,
        text: String,
    },
    Replied(String),
    BackForRemarks,
    HandedBack,
    Answered {
        by: String,
        text: String,
    },
    Allowed {
        by: String,
        commit: Commit,
    },
    Waived,
    CommandRefused(Refusal),
    Relabelled,
    TextChanged,
    StartsAfresh,

    // Stopping.
    Parked(TicketEnd),
    Cancelled,
    Withdrawn(String),
    HoldLapsed,
}

/// Why a clump's tickets are to be built apart.
#[derive(Debug, Clone)]
pub(crate) enum BreakUp {
    SubmittedAlone,
    Left(TicketId),
    Changed(TicketId),
    LeftOut(TicketId),
    /// An attempt failed in this way, and nobody knows which ticket is at fault.
    Failed(String),
}

/// Where the owner would write the `hosts` setting for a ticket.
#[derive(Debug, Clone)]
pub(crate) enum HostsSetting {
    Project(String),
    /// The repository is on a forge, and is not among the projects yet.
    NewProject,
    Plan,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum PullAction {
    Opened,
    Updated,
    Rebased,
}

impl fmt::Display for TicketEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ready => f.write_str("ready"),
            Self::Barred(reason) | Self::Withdrawn(reason) => f.write_str(reason),
            Self::AdmittedLate { unblocks } => {
                write!(f, "admitted to the burn, to unblock {}", unblocks.cited())
            }
            Self::BuiltWith(others) => write!(f, "is built together with {}", cited(others)),
            Self::ClumpBrokenUp(why) => write!(f, "its clump is broken up: {why}"),
            Self::Blocked { by } => write!(f, "blocked, since {} will not merge", by.short()),

            Self::AttemptStarted { attempt, agent, is_on_credit, has_earlier_work } => {
                let paid = if *is_on_credit { ", on credit" } else { "" };
                let from = if *has_earlier_work { ", from its earlier work" } else { "" };
                write!(f, "{ATTEMPT}{attempt} started on {agent}{paid}{from}")
            }
            Self::AttemptTakenOver { attempt, agent } => {
                write!(f, "{ATTEMPT}{attempt} is taken over, as {agent} has it")
            }
            Self::AgentReturned(agent) => write!(f, "{agent} is back, and carries on"),
            Self::TierChosen(choice) => write!(f, "{choice}"),
            Self::Reverted(commit) => write!(f, "reverted by {}", commit.short()),
            Self::Planned => f.write_str("planned"),
            Self::RoundRejected { rejection, next_round } => {
                write!(f, "{rejection}; back to the builder for round {next_round}")
            }
            Self::HostsRefused { refused, to_allow, setting } => {
                write!(f, "the sandbox refused {}; to allow that, put ", refused.join(", "))?;
                match setting {
                    HostsSetting::Project(name) => {
                        write!(f, "under [projects.{name}] in agb.toml: hosts = {to_allow:?}")
                    }
                    HostsSetting::NewProject => write!(
                        f,
                        "in the table that `agbctl project add` makes: hosts = {to_allow:?}"
                    ),
                    HostsSetting::Plan => write!(f, "in the plan: \"hosts\": {to_allow:?}"),
                }
            }
            Self::ClosureMissed { file, holder } => {
                write!(f, "a fault in the closure: {}", ClosureMiss { ticket: "it", file, holder })
            }
            Self::YieldedToHolder(collision) => {
                write!(f, "gives up its slot, and keeps its plan: {collision}")
            }
            Self::YieldedToBuildOn(lowers) => {
                write!(f, "keeps its plan, and starts again on the work of {}", cited(lowers))
            }
            Self::BuiltOn(lowers) => write!(f, "is built on the work of {}", cited(lowers)),
            Self::YieldedForQuota(wait) => write!(f, "gives up its slot: {wait}"),
            Self::PassedChecks => f.write_str("passed its checks"),
            Self::AwaitsConsent(items) => write!(f, "awaits consent: {items}"),
            Self::NothingToDo(evidence) => write!(f, "nothing to do: {evidence}"),
            Self::AttemptFailed { summary, ruling } => write!(f, "{summary}; {ruling}"),
            Self::BaseMoved => f.write_str("the base has moved; judging it again"),

            Self::CannotLandYet(reason) => write!(f, "cannot land yet: {reason}"),
            Self::CheckedInBatch { lead } => {
                write!(f, "is checked in a batch, in the log of {}", lead.short())
            }
            Self::Suspected => {
                f.write_str("its batch fails with it and passes without it, so it is tried alone")
            }
            Self::NeedsMoreBelow(lowers) if lowers.is_empty() => {
                f.write_str("fails on the base alone, so it is tried on what it was built on")
            }
            Self::NeedsMoreBelow(lowers) => {
                write!(f, "fails on top of {}, so it is tried with more below it", cited(lowers))
            }
            Self::IntegratingAgain(fault) => write!(f, "{fault}; integrating again"),
            Self::Merged { base, commit } => write!(f, "merged into {base} as {}", commit.short()),
            Self::HubChanged(hub) => {
                write!(f, "has changed the hub {hub}, so the burn is explored again")
            }
            Self::AuditStarted { why } => write!(f, "{why}; checking the base as it is"),
            Self::AuditPassed => f.write_str("what was merged passes"),
            Self::AuditFailed(alarm) => alarm.fmt(f),

            Self::Published { action, url } => write!(f, "{action} {url}"),
            Self::PullFound { url } => write!(f, "its pull request is open: {url}"),
            Self::PullMerged(number) => write!(f, "its pull request #{number} was merged"),
            Self::PullClosed(number) => TicketEnd::PullClosed(*number).fmt(f),
            Self::PullStranded(number) => write!(
                f,
                "its pull request #{number} was merged, but not into the base; it gets another"
            ),
            Self::Stacked(lowers) => write!(f, "rests on {}", cited(lowers)),
            Self::Approved { by, head } => write!(f, "{by} approves it at {}", head.short()),
            Self::Unapproved => write!(f, "{OPERATOR} takes back its approval"),
            Self::ClosingAsked => write!(f, "{OPERATOR} asks to close it"),
            Self::ClosingTakenBack => write!(f, "{OPERATOR} takes back its closing"),
            Self::FixRoundStarted { trouble, round, limit } => {
                write!(f, "{trouble}; fix round {round} of {limit}")
            }
            Self::Regenerating { trouble } => write!(f, "{trouble}; {}", Ruling::Regenerate),
            Self::MergeDeferred(deferral) => deferral.fmt(f),
            Self::Shadowed(None) => f.write_str("shadow: `auto` would merge it"),
            Self::Shadowed(Some(risk)) => {
                write!(f, "shadow: `auto` would not merge it, since {risk}")
            }

            Self::RetryAsked { by } => write!(f, "{by} asks for a retry"),
            Self::CancelAsked { by } => write!(f, "{by} asks to cancel it"),
            Self::FixAsked { by, text } => {
                write!(f, "{by} asks for a fix: {}", one_line(text, MAX_QUOTED))
            }
            Self::Told { by, text } => {
                write!(f, "{by} tells its builder: {}", one_line(text, MAX_QUOTED))
            }
            Self::Replied(text) => write!(f, "its builder replies: {}", one_line(text, 1000)),
            Self::BackForRemarks => {
                f.write_str("back to the builder, with what has been said since")
            }
            Self::HandedBack => f.write_str("goes on from a person's branch"),
            Self::Answering { trouble } => write!(f, "{trouble}; a builder is to answer"),
            Self::FindingsLeft { trouble, limit } => {
                write!(f, "{trouble}, which is left to a person, since `fix_rounds` is {limit}")
            }
            Self::AnsweredOnly => f.write_str("its builder has answered, and nothing was pushed"),
            Self::Overtaken => {
                f.write_str("a person's push conflicts with this round, which starts over from it")
            }
            Self::AwaitsChecks => f.write_str(
                "the repository seems to have CI, so it waits for a check to start; if none will, \
                 set `required_checks = []`",
            ),
            Self::Answered { by, text } => {
                write!(f, "{by} answers: {}", one_line(text, MAX_QUOTED))
            }
            Self::Allowed { by, commit } => write!(f, "{by} allows {}", commit.short()),
            Self::Waived => f.write_str("has a new waiver label, so it tries again at once"),
            Self::CommandRefused(refusal) => refusal.fmt(f),
            Self::Relabelled => f.write_str("labelled again, so it starts afresh"),
            Self::TextChanged => f.write_str("its text has changed, so its work is set aside"),
            Self::StartsAfresh => f.write_str("starts afresh"),

            Self::Parked(reason) => write!(f, "{reason}; parked"),
            Self::Cancelled => f.write_str("cancelled"),
            Self::HoldLapsed => f.write_str("its hold on its files has lapsed"),
        }
    }
}

impl fmt::Display for BreakUp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::SubmittedAlone => f.write_str("one of them is to be built by itself"),
            Self::Left(ticket) => write!(f, "{} has left it", ticket.cited()),
            Self::Changed(ticket) => write!(f, "{} has changed", ticket.cited()),
            Self::LeftOut(ticket) => write!(f, "{} is left out", ticket.cited()),
            Self::Failed(summary) => f.write_str(summary),
        }
    }
}

impl fmt::Display for PullAction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Opened => "opened",
            Self::Updated => "updated",
            Self::Rebased => "rebased",
        })
    }
}
