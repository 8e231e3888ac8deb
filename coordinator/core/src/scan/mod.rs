//! The standing pipeline: scans of each project's tracker, and the run that they feed.
//!
//! [`schedule`] says when to scan, and keeps the records. The server reads the forge, and
//! [`findings`] takes in what it saw. Every labelled issue becomes a ticket of the project's scan
//! run, with a bar on it if it may not be built. [`limits`] holds a whole project back.

mod findings;
mod forecast;
mod limits;
mod memory;
mod schedule;

use agb_model::{AgentName, Approval, PullLink, RunId};
use serde::{Deserialize, Serialize};

pub use self::findings::{Findings, Obstacle, Order, PullEnd, Sighting};
pub use self::forecast::Forecast;
pub(crate) use self::limits::ProjectWait;
pub use self::memory::{Known, Memory};
pub use self::schedule::{ScanId, ScanRecord, ScanReport, ScanStep, Scanner, Scans, Trigger};
use crate::Notice;

/// What ties a ticket to its issue.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Tracking {
    /// Whether the issue was open and labelled when a scan last looked.
    pub(crate) is_listed: bool,
    pub(crate) bar: Option<Bar>,
    pub(crate) approval: Option<Approval>,
    /// Its pull request, for as long as that is open. It stays while the ticket is built again.
    pub(crate) pull: Option<PullLink>,
    /// The machine and the run of its latest attempt.
    pub(crate) builder: Option<(AgentName, RunId)>,
    /// How its latest attempt failed, in words.
    pub(crate) failure: Option<String>,
    /// What the issue says of it, or is about to.
    pub(crate) told: Option<Notice>,
}

/// Why a scan run may neither start a ticket nor land it. Another run still may.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Bar {
    pub(crate) run: RunId,
    pub(crate) reason: String,
}
