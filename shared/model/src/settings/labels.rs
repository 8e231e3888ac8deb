//! `[labels]`: what a tracker's labels are called. Each matches in any letter case.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::Waivers;

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Labels {
    /// The label that lets agb build an issue. Default: `ready-for-agent`.
    pub ready: String,
    /// The label for an issue that needs a person. Default: `ready-for-human`.
    pub parked: String,
    /// Each keeps a ready issue from being built. Default: `hold`, `held`, `pinned`, `needs-info`,
    /// `in-progress`.
    pub hold: Vec<String>,
    /// What triage gives an issue that says too little. Default: `needs-info`.
    pub needs_info: String,
    /// What comes before the machine's name in a claim. Default: `claimed:`.
    pub claimed: String,
    /// The label for an issue whose slices are built. Default: `spec`.
    pub spec: String,
    /// The label for an issue that fixes a red base. Default: `main-red`.
    pub main_red: String,
    /// Four labels, the most urgent first. An issue with none counts as having the third. Default:
    /// `priority:p0` to `priority:p3`.
    pub priorities: [String; 4],
    /// The label for a bug, which goes before other issues of its priority. Default: `bug`.
    pub bug: String,
}

impl Default for Labels {
    fn default() -> Self {
        Self {
            ready: "ready-for-agent".to_owned(),
            parked: "ready-for-human".to_owned(),
            hold: ["hold", "held", "pinned", "needs-info", "in-progress"].map(Into::into).into(),
            needs_info: "needs-info".to_owned(),
            claimed: "claimed:".to_owned(),
            spec: "spec".to_owned(),
            main_red: "main-red".to_owned(),
            priorities: std::array::from_fn(|level| format!("priority:p{level}")),
            bug: "bug".to_owned(),
        }
    }
}

impl Labels {
    /// The labels that agb offers to create, each with its colour and its description.
    pub fn offered(&self) -> Vec<[&str; 3]> {
        let hold = self.hold.first().map(|name| [name.as_str(), "fbca04", "agb leaves it alone"]);
        let always = [
            [self.ready.as_str(), "0e8a16", "agb may build it as it is written"],
            [&self.parked, "d93f0b", "It needs a person"],
            [&self.needs_info, "d4c5f9", "It does not say enough to be built"],
            [&self.spec, "1d76db", "agb builds its slices, and never it"],
            [Waivers::CHANGES_GATES, "c5def5", "Its change may touch CI and other protected files"],
            [Waivers::CHANGES_TESTS, "c5def5", "Its change may remove or skip tests"],
            [Waivers::REFACTOR, "c5def5", "It keeps behaviour the same, so it needs no new test"],
            [Waivers::CHORE, "c5def5", "It is upkeep, so it needs no new test"],
        ];
        always.into_iter().chain(hold).collect()
    }
}

pub(super) fn check(labels: &Labels) -> Vec<String> {
    let Labels { ready, parked, hold, needs_info, claimed, .. } = labels;
    let blank =
        [("ready", ready), ("parked", parked), ("needs_info", needs_info), ("claimed", claimed)];
    let blank = blank.into_iter().filter(|(_, name)| name.trim().is_empty());
    let mut problems: Vec<_> =
        blank.map(|(key, _)| format!("labels.{key}: must not be empty")).collect();
    if hold
        .iter()
        .chain([parked, needs_info])
        .any(|name| name.to_lowercase() == ready.to_lowercase())
    {
        problems.push(
            "labels.ready: must differ from `parked`, `needs_info` and each of `hold`".to_owned(),
        );
    }
    problems
}
