//! The dashboard's messages that are not part of the gRPC protocol.

use serde::{Deserialize, Serialize};

use crate::v1;

#[derive(Deserialize)]
pub struct LiveRequest {
    /// The ticket whose log is to come with the stream.
    pub log: Option<String>,
}

/// One event of the dashboard's live stream: what has changed since the event before it.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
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
    pub log: Option<LogPiece>,
    /// Whether the coordinator is stopping, so that no event follows.
    pub is_last: bool,
}

/// More of a ticket's log.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct LogPiece {
    /// The bytes, in Base64. They may end in the middle of a character.
    pub data: String,
    /// Whether some of the log has been left out before these bytes.
    pub follows_gap: bool,
}

/// A ticket's explanation, with its Markdown parsed.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct TicketPage {
    pub why: v1::Explanation,
    pub text: Vec<Markup>,
    /// The builder's account, without its doubts.
    pub account: Vec<Markup>,
    pub doubts: Vec<Markup>,
}

/// One step through a text's structure. The page makes elements of these, and never parses HTML.
#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum Markup {
    /// An element with this tag begins.
    Open(&'static str),
    /// A link to this web address begins.
    Link(String),
    Text(String),
    /// The latest element or link ends.
    Close,
}
