//! The standing pipeline: scans of each project's tracker, and the run that they feed.
//!
//! [`schedule`] says when to scan, and keeps the records. The server reads the forge, and
//! [`findings`] takes in what it saw. Every labelled issue becomes a ticket of the project's scan
//! run, with a bar on it if it may not be built. [`limits`] holds a whole project back. A burn
//! follows the same scans for the tickets that it has.

mod base;
mod findings;
mod forecast;
mod limits;
mod memory;
mod orders;
mod schedule;

use agb_model::{AgentName, Approval, PullLink, RepoId, RunId, Source};
use serde::{Deserialize, Serialize};

pub use self::findings::{IssueSnapshot, Obstacle, PullEnd, ScanResult};
pub use self::forecast::Forecast;
pub(crate) use self::limits::ProjectWait;
pub use self::memory::{KnownIssue, KnownIssues};
pub use self::orders::CommentCommand;
pub use self::schedule::{
    ProjectScans, ScanId, ScanRecord, ScanReport, ScanStep, Scanner, Trigger,
};
use crate::Notice;
use crate::blank::LazyProposal;

/// What ties a ticket to its issue.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tracking {
    /// Whether the issue was open and labelled when a scan last looked.
    pub(crate) is_listed: bool,
    pub(crate) bar: Option<Bar>,
    pub(crate) approval: Option<Approval>,
    /// Its pull request, for as long as that is open. It stays while the ticket is built again.
    pub(crate) pull: Option<PullLink>,
    pub(crate) proposal: LazyProposal,
    /// The machine and the run of its latest attempt.
    pub(crate) builder: Option<(AgentName, RunId)>,
    /// How its latest attempt failed, in words.
    pub(crate) failure: Option<String>,
    /// What the issue says of it, or is about to.
    pub(crate) told: Option<Notice>,
}

/// Why a project's scan run and its burn may neither start a ticket nor land it. A run of just that
/// issue still may.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Bar {
    pub(crate) runs: [RunId; 2],
    pub(crate) reason: String,
}

impl Bar {
    pub(crate) fn new(repo: &RepoId, reason: String) -> Self {
        Self { runs: queues_of(repo), reason }
    }
}

/// The runs that follow a project's scans.
fn queues_of(repo: &RepoId) -> [RunId; 2] {
    [Source::Scan, Source::Burn].map(|source| source.run_id(repo))
}
