//! `[projects.NAME]`: a repository on a forge.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;
use std::path::PathBuf;

use serde::Deserialize;

use super::{Period, Pipeline};
use crate::{
    AgentName, Bytes, Credential, ForgeKind, GateEntry, Globs, Merge, Needs, RepoId, RepoName,
    SetUpStep, Source, Standard, Tag, Usd,
};

pub const GITHUB_API: &str = "https://api.github.com";

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProjectEntry {
    pub repo: Option<RepoName>,
    pub forge: ForgeKind,
    api_url: Option<String>,
    pub clone_url: Option<String>,
    pub(super) token_env: Option<String>,
    app_id: Option<u64>,
    app_key: Option<PathBuf>,
    pub dispatch: bool,
    pub max_parallel: Option<NonZeroU32>,
    max_open_prs: Option<u32>,
    merge: Option<Merge>,
    /// With none given, agb works out whether the forge has checks to wait for.
    pub required_checks: Option<Vec<String>>,
    pub protected_paths: Vec<String>,
    generator: Option<String>,
    generated: Vec<String>,
    pub gate: BTreeMap<String, GateEntry>,
    test_paths: Vec<String>,
    code_paths: Vec<String>,
    allow_secrets: Vec<String>,
    setup: Option<Vec<StepEntry>>,
    machines: BTreeSet<AgentName>,
    tags: BTreeSet<Tag>,
    tools: BTreeSet<String>,
    #[serde(deserialize_with = "super::guards::gigabytes")]
    job_memory_gb: Option<Bytes>,

    // The keys of `[pipeline]`. Flattening that type in would let unknown keys pass unnoticed.
    plan: Option<bool>,
    review: Option<bool>,
    accept_unchanged: Option<bool>,
    gate_network: Option<bool>,
    rounds: Option<NonZeroU32>,
    strikes: Option<NonZeroU32>,
    call_timeout: Option<Period>,
    gate_timeout: Option<Period>,
    landing_timeout: Option<Period>,
    quota_timeout: Option<Period>,
    #[serde(deserialize_with = "super::money::some_dollars")]
    max_ticket_usd: Option<Usd>,
    backoff: Option<Period>,
    holds: Option<bool>,
    hold_ttl: Option<Period>,
    fix_rounds: Option<u32>,
    breaker_cooldown: Option<Period>,
    require_blocker_statement: Option<bool>,
    branch_prefix: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(
    untagged,
    expecting = "expected a command, or a table of `command`, `creates` and `inputs`"
)]
enum StepEntry {
    Command(String),
    Step(SetUpStep),
}

impl ProjectEntry {
    /// `None` leaves it to the project's lockfiles.
    pub fn set_up(&self) -> Option<Vec<SetUpStep>> {
        let step = |entry: &StepEntry| match entry.clone() {
            StepEntry::Command(command) => SetUpStep { command, ..SetUpStep::default() },
            StepEntry::Step(step) => step,
        };
        Some(self.setup.as_ref()?.iter().map(step).collect())
    }

    pub fn needs(&self) -> Needs {
        Needs {
            machines: self.machines.clone(),
            tags: self.tags.clone(),
            tools: self
                .gate
                .values()
                .flat_map(|gate| &gate.tools)
                .chain(&self.tools)
                .cloned()
                .collect(),
            job_memory: self.job_memory_gb,
        }
    }

    pub fn api_url(&self) -> &str {
        self.api_url.as_deref().unwrap_or(GITHUB_API).trim_end_matches('/')
    }

    pub fn repo_id(&self) -> Option<RepoId> {
        Some(RepoId::of_project(self.api_url(), self.repo.as_ref()?))
    }

    pub fn credential(&self) -> Credential {
        match (self.app_id.zip(self.app_key.clone()), self.token_env.clone()) {
            (Some((id, key)), _) => Credential::App { id, key },
            (None, Some(variable)) => Credential::Variable(variable),
            (None, None) => Credential::Usual,
        }
    }

    pub fn max_open_prs(&self) -> u32 {
        self.max_open_prs.unwrap_or(20)
    }

    pub fn standard(&self, general: &Pipeline, source: &Source) -> Standard {
        let Self { test_paths, code_paths, allow_secrets, generator, generated, .. } = self.clone();
        Standard {
            test_paths,
            code_paths,
            allow_secrets,
            generator,
            generated,
            ..self.pipeline(general).standard(source)
        }
    }

    /// The project's own pipeline keys over the general ones.
    pub fn pipeline(&self, general: &Pipeline) -> Pipeline {
        Pipeline {
            plan: self.plan,
            review: self.review,
            accept_unchanged: self.accept_unchanged,
            gate_network: self.gate_network,
            rounds: self.rounds,
            strikes: self.strikes,
            call_timeout: self.call_timeout,
            gate_timeout: self.gate_timeout,
            landing_timeout: self.landing_timeout,
            quota_timeout: self.quota_timeout,
            max_ticket_usd: self.max_ticket_usd,
            backoff: self.backoff,
            holds: self.holds,
            hold_ttl: self.hold_ttl,
            fix_rounds: self.fix_rounds,
            breaker_cooldown: self.breaker_cooldown,
            require_blocker_statement: self.require_blocker_statement,
            branch_prefix: self.branch_prefix.clone(),
        }
        .over(general)
    }

    pub fn merge(&self) -> Merge {
        self.merge.unwrap_or(Merge::Approved)
    }
}

pub(super) fn check(projects: &BTreeMap<String, ProjectEntry>) -> Vec<String> {
    let (mut problems, mut names) = (Vec::new(), BTreeMap::new());
    for (name, project) in projects {
        if let Some(twin) = project.repo.as_ref().and_then(|it| names.insert(it.lowercase(), name))
        {
            problems.push(format!("projects.{name}: has the same `repo` as projects.{twin}"));
        }
        if project.app_id.is_some() != project.app_key.is_some() {
            problems.push(format!("projects.{name}: a GitHub App needs `app_id` and `app_key`"));
        } else if project.app_id.is_some()
            && (project.token_env.is_some() || project.forge == ForgeKind::Gitea)
        {
            problems
                .push(format!("projects.{name}: an App is for GitHub, in place of `token_env`"));
        }
        if project.repo.is_none() {
            problems.push(format!("projects.{name}: needs `repo = \"OWNER/NAME\"`"));
        }
        if project.forge == ForgeKind::Gitea && project.api_url.is_none() {
            problems.push(format!("projects.{name}: Gitea needs `api_url`, ending in /api/v1"));
        }
        for (gate, entry) in &project.gate {
            let mistakes = entry.mistakes(gate).into_iter();
            problems.extend(mistakes.map(|it| format!("projects.{name}.gate.{gate}: {it}")));
        }
        for (key, globs) in [
            ("test_paths", &project.test_paths),
            ("code_paths", &project.code_paths),
            ("allow_secrets", &project.allow_secrets),
            ("protected_paths", &project.protected_paths),
            ("generated", &project.generated),
        ] {
            let mistakes = globs.iter().filter_map(|glob| Globs::check(glob).err());
            problems.extend(mistakes.map(|it| format!("projects.{name}.{key}: {it}")));
        }
        for step in project.set_up().unwrap_or_default() {
            let mistakes =
                step.inputs.iter().chain(&step.creates).filter_map(|it| Globs::check(it).err());
            problems.extend(mistakes.map(|it| format!("projects.{name}.setup: {it}")));
        }
    }
    problems
}
