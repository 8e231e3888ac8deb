//! The coordinator's dealings with issue trackers, and its notifications to the owner.

pub(crate) mod markdown;
pub(crate) mod notifier;
pub(crate) mod poster;
pub(crate) mod reader;
pub(crate) mod scanner;
pub(crate) mod webhook;
