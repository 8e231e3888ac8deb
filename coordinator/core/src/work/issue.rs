//! What ties a ticket to its issue: what scans have seen of it, and what it has been told.

use agb_model::{
    AgentName, Approval, Commit, Consent, OwnerQuestion, PullLink, RepoId, RunId, Source, TicketId,
    Timestamp,
};
use serde::{Deserialize, Serialize};

use super::pull::LazyPullState;
use super::stack::Clash;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct IssueState {
    /// Whether the issue was open and labelled when a scan last looked.
    pub(crate) is_listed: bool,
    pub(crate) bar: Option<Bar>,
    /// The project's open issues that block it, as a scan last saw them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) blockers: Vec<TicketId>,
    /// The tickets on whose open pull requests its latest work was built.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) footing: Vec<TicketId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) clash: Option<Box<Clash>>,
    /// The maintainer's label that allows it to be built.
    pub(crate) approval: Option<Approval>,
    /// Its pull request, for as long as that is open. It stays while the ticket is built again.
    pub(crate) pull: Option<PullLink>,
    #[serde(rename = "proposal")]
    pub(crate) pull_state: LazyPullState,
    /// The last pull request that it had, once that has been merged or closed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) past_pull: Option<Box<PullLink>>,
    /// Whether its issue has been edited since the work in its pull request was built.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_edited: bool,
    /// When it is to be closed, unless the owner takes that back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) closes_at: Option<Timestamp>,
    /// Whether its issue has been closed since it was found to have nothing to do.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_confirmed: bool,
    /// The machine and the run of its latest attempt.
    pub(crate) builder: Option<(AgentName, RunId)>,
    /// How its latest attempt failed, in words.
    pub(crate) failure: Option<String>,
    /// What the issue's status comment says, or is about to say.
    #[serde(rename = "told")]
    pub(crate) notice: Option<Box<Notice>>,
}

/// Something that a scan has found against an issue, such as an open blocker. It bars the ticket
/// from starting or landing in its project's scan run and burn. A run of just that issue goes ahead.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Bar {
    pub(crate) runs: [RunId; 2],
    pub(crate) reason: String,
}

impl Bar {
    pub(super) fn new(repo: &RepoId, reason: String) -> Self {
        Self { runs: scan_and_burn(repo), reason }
    }
}

/// The ids of the two runs that follow a project's scans.
pub(super) fn scan_and_burn(repo: &RepoId) -> [RunId; 2] {
    [Source::Scan, Source::Burn].map(|source| source.run_id(repo))
}

/// What an issue's status comment says of its ticket.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    pub run: RunId,
    pub news: News,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum News {
    /// It is on its way from a build to a pull request. `failure` is that of the attempt before.
    Claimed {
        machine: AgentName,
        attempt: u32,
        failure: Option<String>,
    },
    Waiting {
        failure: Option<String>,
        until: Option<Timestamp>,
    },
    Opened {
        url: String,
        /// The pull request's head, if agb has not checked that.
        #[serde(default)]
        unchecked: Option<Commit>,
    },
    Parked {
        reason: String,
        questions: Option<String>,
        work: Option<Commit>,
        /// Whether `reason` is its builder's question.
        is_asking: bool,
        /// All of that question.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        question: Option<Box<AskedQuestion>>,
    },
    AwaitingConsent {
        commit: Commit,
        consent: Box<Consent>,
    },
    NothingToDo {
        evidence: String,
        /// Whether a person has agreed, by closing the issue.
        #[serde(default)]
        is_confirmed: bool,
    },
    Ended {
        reason: String,
    },
}

/// A builder's question, with a key that tells it from the ticket's other questions.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AskedQuestion {
    pub key: String,
    #[serde(flatten)]
    pub question: OwnerQuestion,
}

impl Notice {
    /// The machine whose claim label goes with this notice.
    pub fn claim(&self) -> Option<&AgentName> {
        match &self.news {
            News::Claimed { machine, .. } => Some(machine),
            _ => None,
        }
    }

    /// Whether the parked label goes with this notice, in place of the ready one.
    pub(crate) fn is_parked(&self) -> bool {
        matches!(self.news, News::Parked { .. } | News::NothingToDo { is_confirmed: false, .. })
    }
}
