//! The one message of the dashboard that is not part of the gRPC protocol.

use serde::Serialize;

use crate::v1;

/// One event of the dashboard's live stream: what has changed since the event before it.
#[derive(Default, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct LiveUpdate {
    /// The time by the coordinator's clock.
    pub now: String,
    /// The status without its tickets. It is absent if it has not changed.
    pub status: Option<v1::Status>,
    /// The tickets that are new or have changed.
    pub tickets: Vec<v1::TicketView>,
    /// The full ids of all tickets, in order. The list is absent if it has not changed.
    pub order: Option<Vec<String>>,
    /// Why the coordinator cannot give its status.
    pub fault: Option<String>,
}
