//! Plans and sweeps as they are written. These types give the schemas, the keys that the reader
//! knows, and the text of a plan that agb writes.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use super::Entry;
use crate::gate::WrittenGate;
use crate::settings::{Network, StepEntry};
use crate::{AgentName, Branch, EntryId, Tag, Tier};

/// Tickets for one local repository.
#[derive(Serialize, JsonSchema)]
pub(crate) struct PlanFile {
    #[serde(flatten)]
    frame: Frame,
    #[schemars(length(min = 1))]
    tickets: Vec<TicketFile>,
}

/// One operation, done to each of many targets.
#[derive(Serialize, JsonSchema)]
pub(crate) struct SweepFile {
    #[serde(flatten)]
    frame: Frame,
    /// What to do. `{target}` stands for the target, and `{i}` for its number, from 1.
    operation: String,
    /// Files, or anything else that the operation can be about.
    targets: Option<Vec<String>>,
    /// Without `targets`: a glob over the files of the base.
    #[serde(rename = "targetGlob")]
    target_glob: Option<String>,
    /// Globs of the files that may change for a target. Default: `["{target}"]`.
    #[serde(rename = "scopePerTarget")]
    scope_per_target: Option<Vec<String>>,
    /// Globs of the files that must not change.
    rails: Option<Vec<String>>,
    /// Default: cheap.
    tier: Option<Tier>,
    /// A pool or a family to prefer, or `auto`.
    pool_hint: Option<String>,
}

/// The keys that plans and sweeps have in common.
#[derive(Default, Serialize, JsonSchema)]
struct Frame {
    #[serde(rename = "$schema", skip_serializing_if = "Option::is_none")]
    schema: Option<String>,
    /// The checkout, relative to this file.
    repo: String,
    /// The branch to land on. Default: the repository's default branch.
    #[serde(skip_serializing_if = "Option::is_none")]
    base: Option<Branch>,
    /// The commands that a change must pass, by name, such as `{"test": "npm test"}`.
    gate: BTreeMap<String, WrittenGate>,
    /// Globs of the tests. Default: the usual names.
    #[serde(skip_serializing_if = "Option::is_none")]
    test_paths: Option<Vec<String>>,
    /// Globs of the files that may hold what looks like a secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    allow_secrets: Option<Vec<String>>,
    /// Commands that prepare a worktree. Default: by the lockfiles.
    #[serde(skip_serializing_if = "Option::is_none")]
    setup: Option<Vec<StepEntry>>,
    /// Formatters, lint fixes and generators, which run on each round's work before the gates.
    /// Default: as pre-commit or lint-staged is set up.
    #[serde(skip_serializing_if = "Option::is_none")]
    fix: Option<Vec<String>>,
    /// A command that leaves pictures in `$AGB_ARTIFACTS`. It runs on the base and on the change.
    #[serde(skip_serializing_if = "Option::is_none")]
    screenshot: Option<String>,
    /// Globs of the ignored files that survive from one run of the gates to the next.
    #[serde(skip_serializing_if = "Option::is_none")]
    keep: Option<Vec<String>>,
    /// The files and variables with credentials that set-up may read, such as `~/.npmrc`.
    #[serde(skip_serializing_if = "Option::is_none")]
    secrets: Option<Vec<String>>,
    /// What a provider's call may reach, besides its service and the registries.
    #[serde(skip_serializing_if = "Option::is_none")]
    hosts: Option<Vec<String>>,
    /// With `open` it may reach any host. Default: closed.
    #[serde(skip_serializing_if = "Option::is_none")]
    network: Option<Network>,
    /// How many megabytes one change may add. Default: `pipeline.max_added_mb`.
    #[serde(skip_serializing_if = "Option::is_none")]
    max_added_mb: Option<std::num::NonZeroU32>,
    /// The only agents that may have its work.
    #[serde(skip_serializing_if = "Option::is_none")]
    machines: Option<Vec<AgentName>>,
    /// What such a machine must be tagged with.
    #[serde(skip_serializing_if = "Option::is_none")]
    tags: Option<Vec<Tag>>,
    /// The programs that it must have.
    #[serde(skip_serializing_if = "Option::is_none")]
    tools: Option<Vec<String>>,
    /// The most model calls at once for this run, by pool.
    #[serde(skip_serializing_if = "Option::is_none")]
    caps: Option<BTreeMap<String, u32>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    prosecution: Option<Prosecution>,
}

#[derive(Serialize, JsonSchema)]
struct Prosecution {
    /// How many clean reviews in a row a change needs. Default: 1.
    #[serde(rename = "dryPasses")]
    #[schemars(range(max = super::MAX_DRY_PASSES))]
    dry_passes: Option<u32>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct TicketFile {
    /// Unique, ignoring case.
    #[schemars(with = "String", pattern(r"^[A-Za-z0-9][A-Za-z0-9_.-]*$"))]
    id: EntryId,
    /// The commit's subject. Default: the body's first line.
    title: Option<String>,
    /// What to build.
    body: String,
    /// Globs of the files that may change. A trailing `/` means `/**`.
    #[schemars(length(min = 1))]
    scope: Vec<String>,
    /// Globs of the files that must not change.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    rails: Vec<String>,
    /// The ids of the tickets that must have merged first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    needs: Vec<EntryId>,
    /// The tickets that wait for this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    edges: Option<Vec<Edge>>,
    /// Which models may build it. Default: mid.
    tier: Option<Tier>,
    /// A pool or a family to prefer, or `auto`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pool_hint: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Edge {
    /// The successor's id.
    to: EntryId,
}

/// The text of a plan whose one gate is `test`.
pub fn write(repo: &str, test: &str, entries: &[Entry]) -> serde_json::Result<String> {
    let ticket = |Entry { id, brief, needs, route }: &Entry| TicketFile {
        id: id.clone(),
        title: Some(brief.title.clone()),
        body: brief.body.clone(),
        scope: brief.scope.clone(),
        rails: brief.rails.clone(),
        needs: needs.clone(),
        edges: None,
        tier: Some(route.tier),
        pool_hint: route.hint.clone(),
    };
    let gate = [("test".to_owned(), WrittenGate::Command(test.to_owned()))].into();
    let frame = Frame { repo: repo.to_owned(), gate, ..Frame::default() };
    let file = PlanFile { frame, tickets: entries.iter().map(ticket).collect() };
    Ok(serde_json::to_string_pretty(&file)? + "\n")
}
