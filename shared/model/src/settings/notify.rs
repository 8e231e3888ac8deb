//! `[notify]`: who is told when something needs the owner.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::Deserialize;

use super::quota::TimeOfDay;
use crate::words::worded;

worded!(
    /// What is worth a notification.
    Occasion {
        PrReady = "pr-ready",
        Parked = "parked",
        AwaitingConsent = "awaiting-consent",
        NothingToDo = "nothing-to-do",
        Breaker = "breaker",
        RunEnded = "run-ended",
        Digest = "digest",
    }
);

worded!(
    /// The shape of a webhook's body.
    Shape {
        Json = "json",
        Ntfy = "ntfy",
        Slack = "slack",
    }
);

#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Receiver {
    /// A webhook, or an ntfy topic's address.
    pub url: Option<String>,
    /// The variable that holds it, in place of `url`.
    pub url_env: Option<String>,
    /// The shape of the webhook's body. Default: ntfy or slack for their own hosts, and otherwise
    /// json.
    pub format: Option<Shape>,
    /// The variable with a bearer token for it.
    pub token_env: Option<String>,
    /// A program with its arguments, in place of a webhook. It gets the JSON on stdin.
    pub command: Vec<String>,
    /// Any of pr-ready, parked, awaiting-consent, nothing-to-do, breaker and run-ended. `parked`
    /// includes the two after it. Default: all, or with a `digest` only breaker.
    events: Option<BTreeSet<Occasion>>,
    /// The local time, such as `"08:00"`, at which it gets one message with all that waits for you.
    #[schemars(with = "Option<String>")]
    pub digest: Option<TimeOfDay>,
}

impl Receiver {
    pub fn wants(&self, occasion: Occasion) -> bool {
        let is_handed_over = matches!(occasion, Occasion::AwaitingConsent | Occasion::NothingToDo);
        match &self.events {
            None => self.digest.is_none() || occasion == Occasion::Breaker,
            Some(events) => {
                events.contains(&occasion) || is_handed_over && events.contains(&Occasion::Parked)
            }
        }
    }

    fn mistake(&self) -> Option<&'static str> {
        let is_web =
            |url: &String| ["http://", "https://"].iter().any(|scheme| url.starts_with(scheme));
        let ways = [self.url.is_some(), self.url_env.is_some(), !self.command.is_empty()];
        if ways.into_iter().filter(|is_given| *is_given).count() != 1 {
            Some("give one of `url`, `url_env` and `command`")
        } else if !self.url.iter().all(is_web) {
            Some("`url` must start with https:// or http://")
        } else if !self.command.is_empty() && (self.format.is_some() || self.token_env.is_some()) {
            Some("`format` and `token_env` are for a webhook, and not for a command")
        } else if self.digest.is_none() && self.wants(Occasion::Digest) && self.events.is_some() {
            Some("give the time of its digest, as in `digest = \"08:00\"`")
        } else {
            None
        }
    }
}

pub(super) fn check(receivers: &BTreeMap<String, Receiver>) -> impl Iterator<Item = String> {
    receivers
        .iter()
        .filter_map(|(name, receiver)| Some(format!("notify.{name}: {}", receiver.mistake()?)))
}
