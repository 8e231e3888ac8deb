//! The coordinator's dealings with issue trackers, and its notifications to the owner.

pub(crate) mod markdown;
pub(crate) mod notifier;
pub(crate) mod poster;
pub(crate) mod prose;
pub(crate) mod reader;
mod responder;
pub(crate) mod scanner;
pub(crate) mod webhook;
