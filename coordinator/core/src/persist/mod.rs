//! What a step hands to the server to store and to do, and how the parts come back from the store.

mod history;
mod record;

use agb_model::{AgentName, RepoId, RunId, TicketId, ToAgent};

pub(crate) use self::history::QuotaSampler;
pub use self::history::{Fact, HistoryEntry, QuotaSample};
pub use self::record::Record;
pub(crate) use self::record::{Meta, Restored, restore};
use crate::explain::Note;
use crate::fleet::LeaseEvent;
use crate::merge::EffectId;
use crate::tracker::{Notification, ScanId};

/// A write to the store.
pub type Change = crate::table::Change<Record>;

/// Everything that follows from one step.
#[derive(Debug, Clone, Default)]
pub struct Output {
    /// These are to be stored with `events` and `history`, in one commit, before anything else
    /// here is acted on.
    pub changes: Vec<Change>,
    pub events: Vec<LeaseEvent>,
    pub history: Vec<HistoryEntry>,

    pub messages: Vec<(AgentName, ToAgent)>,
    /// The agents whose connection is to be closed, so that they reconnect and reconcile.
    pub hang_ups: Vec<AgentName>,
    /// The effects to perform, in this order within each repository.
    pub effects: Vec<(RepoId, EffectId)>,
    /// The issues whose comment and labels are to be brought up to date.
    pub posts: Vec<(RepoId, TicketId)>,
    pub scans: Vec<(RepoId, ScanId)>,
    /// The notifications to deliver. Each is the first in its receiver's queue.
    pub notifications: Vec<Notification>,

    /// The lines that this step has added to tickets' histories.
    pub notes: Vec<(TicketId, Note)>,
    /// What the owner must hear of, for the log.
    pub alarms: Vec<String>,
    pub ended_runs: Vec<RunId>,
}
