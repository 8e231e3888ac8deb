//! `[labels]`: what a tracker's labels are called. Each matches in any letter case.

use serde::Deserialize;

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Labels {
    pub ready: String,
    pub parked: String,
    /// Each keeps a ready issue from being built.
    pub hold: Vec<String>,
    /// What comes before the machine's name in a claim.
    pub claimed: String,
    pub spec: String,
    pub main_red: String,
    /// The most urgent first. An issue with none counts as having the third.
    pub priorities: [String; 4],
    pub bug: String,
}

impl Default for Labels {
    fn default() -> Self {
        Self {
            ready: "ready-for-agent".to_owned(),
            parked: "ready-for-human".to_owned(),
            hold: ["hold", "held", "pinned", "needs-info", "in-progress"].map(Into::into).into(),
            claimed: "claimed:".to_owned(),
            spec: "spec".to_owned(),
            main_red: "main-red".to_owned(),
            priorities: std::array::from_fn(|level| format!("priority:p{level}")),
            bug: "bug".to_owned(),
        }
    }
}

pub(super) fn check(labels: &Labels) -> Vec<String> {
    let Labels { ready, parked, hold, claimed, .. } = labels;
    let blank = [("ready", ready), ("parked", parked), ("claimed", claimed)];
    let blank = blank.into_iter().filter(|(_, name)| name.trim().is_empty());
    let mut problems: Vec<_> =
        blank.map(|(key, _)| format!("labels.{key}: must not be empty")).collect();
    if hold.iter().chain([parked]).any(|name| name.to_lowercase() == ready.to_lowercase()) {
        problems.push("labels.ready: must differ from `parked` and from each of `hold`".to_owned());
    }
    problems
}
