//! `[projects.NAME]`: a repository on a forge.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Network, Period, Pipeline, SECRET_FORM, is_secret_entry};
use crate::gate::WrittenGate;
use crate::{
    AgentName, Bytes, CheckPolicy, Credential, ForgeKind, GateEntry, Globs, Host, Merge, Needs,
    RepoId, RepoName, SetUpStep, Source, Tag, Usd,
};

pub const GITHUB_API: &str = "https://api.github.com";

#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ProjectEntry {
    /// OWNER/NAME. Required, and no two projects may have the same.
    pub repo: Option<RepoName>,
    /// Default: github.
    pub forge: ForgeKind,
    /// Default: github.com's. Gitea's ends in `/api/v1`.
    api_url: Option<String>,
    /// Default: what the forge says.
    pub clone_url: Option<String>,
    /// The variable with its token. Default: `GH_TOKEN`, `GITHUB_TOKEN`, then `gh auth token`.
    pub(super) token_env: Option<String>,
    /// A GitHub App, in place of a token.
    app_id: Option<u64>,
    /// The file with that App's private key.
    app_key: Option<PathBuf>,
    /// Whether scans build its ready issues. Default: false.
    pub dispatch: bool,
    /// Whether scans triage its maintainers' issues. Default: false.
    pub triage: bool,
    /// The most builds at once. Default: no limit of its own.
    pub max_parallel: Option<NonZeroU32>,
    /// With this many open, scans start no more. Default: 20.
    max_open_prs: Option<u32>,
    /// Default: approved.
    merge: Option<Merge>,
    /// Checks to wait for, besides the branch's own. A `*` stands for any text.
    pub required_checks: Option<Vec<String>>,
    /// Globs of the files whose change `auto` leaves to a person.
    pub protected_paths: Vec<String>,
    /// The command that brings generated files up to date. Default: as AGENTS.md declares.
    generator: Option<String>,
    /// Globs of those files.
    generated: Vec<String>,
    /// The commands that a change must pass, by name. Default: the test command that its files
    /// suggest.
    #[schemars(with = "BTreeMap<String, WrittenGate>")]
    pub gate: BTreeMap<String, GateEntry>,
    /// Globs of its tests. Default: the usual names.
    test_paths: Vec<String>,
    /// Globs of the code that needs tests. Default: the common languages.
    code_paths: Vec<String>,
    /// Globs of the files that may hold what looks like a secret.
    allow_secrets: Vec<String>,
    /// Commands that prepare a worktree. Default: by its lockfiles.
    setup: Option<Vec<StepEntry>>,
    /// Globs of the ignored files that survive from one run of the gates to the next.
    keep: Vec<String>,
    /// The files and variables with credentials that set-up may read, such as `~/.npmrc`.
    secrets: Vec<String>,
    /// What a provider's call may reach, besides its service and the registries.
    hosts: Vec<String>,
    /// With `open` it may reach any host. Default: closed.
    network: Option<Network>,
    /// The only agents that may have its work. Default: any.
    machines: BTreeSet<AgentName>,
    /// What such a machine must be tagged with.
    tags: BTreeSet<Tag>,
    /// The programs that it must have.
    tools: BTreeSet<String>,
    /// In place of `guards.job_memory_gb`.
    #[serde(deserialize_with = "super::guards::gigabytes")]
    #[schemars(with = "Option<f64>")]
    job_memory_gb: Option<Bytes>,

    // The keys of `[pipeline]`. Flattening that type in would let unknown keys pass unnoticed.
    plan: Option<bool>,
    review: Option<bool>,
    accept_unchanged: Option<bool>,
    gate_network: Option<bool>,
    max_added_mb: Option<NonZeroU32>,
    rounds: Option<NonZeroU32>,
    strikes: Option<NonZeroU32>,
    call_timeout: Option<Period>,
    gate_timeout: Option<Period>,
    landing_timeout: Option<Period>,
    quota_timeout: Option<Period>,
    #[serde(deserialize_with = "super::money::some_dollars")]
    #[schemars(with = "Option<f64>")]
    max_ticket_usd: Option<Usd>,
    backoff: Option<Period>,
    holds: Option<bool>,
    hold_ttl: Option<Period>,
    fix_rounds: Option<u32>,
    max_batch: Option<NonZeroU32>,
    breaker_cooldown: Option<Period>,
    require_blocker_statement: Option<bool>,
    branch_prefix: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "expected a command, or a table of `command`, `creates` and `inputs`"
)]
pub(crate) enum StepEntry {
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

    pub fn check_policy(&self, general: &Pipeline, source: &Source) -> CheckPolicy {
        let Self { test_paths, code_paths, allow_secrets, generator, generated, keep, .. } =
            self.clone();
        CheckPolicy {
            test_paths,
            code_paths,
            allow_secrets,
            generator,
            generated,
            keep,
            ..self.with_access(self.pipeline(general).check_policy(source))
        }
    }

    /// Gives `check_policy` this project's `secrets`, `hosts` and `network`.
    pub fn with_access(&self, check_policy: CheckPolicy) -> CheckPolicy {
        CheckPolicy {
            secrets: self.secrets.clone(),
            hosts: self.hosts.clone(),
            has_open_network: self.network == Some(Network::Open),
            ..check_policy
        }
    }

    /// The project's own pipeline keys over the general ones.
    pub fn pipeline(&self, general: &Pipeline) -> Pipeline {
        Pipeline {
            plan: self.plan,
            review: self.review,
            accept_unchanged: self.accept_unchanged,
            gate_network: self.gate_network,
            max_added_mb: self.max_added_mb,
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
            max_batch: self.max_batch,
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
            ("keep", &project.keep),
        ] {
            let mistakes = globs.iter().filter_map(|glob| Globs::check(glob).err());
            problems.extend(mistakes.map(|it| format!("projects.{name}.{key}: {it}")));
        }
        let mistakes = project.hosts.iter().filter_map(|host| host.parse::<Host>().err());
        problems.extend(mistakes.map(|mistake| format!("projects.{name}.hosts: {mistake}")));
        if !project.secrets.iter().all(|entry| is_secret_entry(entry)) {
            problems.push(format!("projects.{name}.secrets: each {SECRET_FORM}"));
        }
        for step in project.set_up().unwrap_or_default() {
            let mistakes =
                step.inputs.iter().chain(&step.creates).filter_map(|it| Globs::check(it).err());
            problems.extend(mistakes.map(|it| format!("projects.{name}.setup: {it}")));
        }
    }
    problems
}
