//! `[projects.NAME]`: a repository on a forge.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::pipeline::pipeline_keys;
use super::{Network, Period, Pipeline, SECRET_FORM, is_secret_entry};
use crate::gate::WrittenGate;
use crate::{
    AgentName, Branch, Bytes, CheckPolicy, Credential, ForgeKind, GateEntry, Globs, Host, Merge,
    MergeMethod, Needs, PullOptions, RepoId, RepoName, SetUpStep, Source, Tag, Usd,
};

pub const GITHUB_API: &str = "https://api.github.com";

/// Defines [`ProjectEntry`] with its own keys, followed by those of `[pipeline]`.
macro_rules! define_project_entry {
    ($($(#[$attribute:meta])* $key:ident: $type:ty,)+) => {
        #[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
        #[serde(default, deny_unknown_fields)]
        pub struct ProjectEntry {
            /// OWNER/NAME. Required, and no two projects may have the same.
            pub repo: Option<RepoName>,
            /// The kind of forge that hosts it. Default: github.
            pub forge: ForgeKind,
            /// The forge's API. Default: github.com's. Gitea's ends in `/api/v1`.
            api_url: Option<String>,
            /// The address that git fetches from and pushes to. Default: what the forge says.
            pub clone_url: Option<String>,
            /// The variable with its token. Default: `GH_TOKEN`, `GITHUB_TOKEN`, then `gh auth
            /// token`.
            pub(super) token_env: Option<String>,
            /// A GitHub App, in place of a token.
            app_id: Option<u64>,
            /// The file with that App's private key.
            app_key: Option<PathBuf>,
            /// The branch to build on and to merge into. Default: the repository's default branch.
            pub base: Option<Branch>,
            /// Whether scans build its ready issues. Default: false.
            pub dispatch: bool,
            /// Whether scans triage its maintainers' issues. Default: false.
            pub triage: bool,
            /// The most builds at once. Default: no limit of its own.
            pub max_parallel: Option<NonZeroU32>,
            /// With this many of agb's pull requests open, scans start no more issues. Default: 20.
            max_open_prs: Option<u32>,
            /// Which pull requests agb merges. Default: approved.
            merge: Option<Merge>,
            /// How they are merged. Default: the first of squash, rebase and merge that is allowed.
            merge_method: Option<MergeMethod>,
            /// Whether new pull requests are drafts, until a person marks them ready. Default: false.
            draft: bool,
            /// The labels that new pull requests get.
            labels: Vec<String>,
            /// Who is asked to review new pull requests: logins, and teams as `ORG/TEAM`.
            reviewers: Vec<String>,
            /// The logins of the bots whose findings start a fix round.
            pub review_bots: Vec<String>,
            /// Checks to wait for, besides the branch's own. A `*` stands for any text.
            pub required_checks: Option<Vec<String>>,
            /// Globs of the files whose change `auto` leaves to a person.
            pub protected_paths: Vec<String>,
            /// The command that brings generated files up to date. Default: as AGENTS.md declares.
            generator: Option<String>,
            /// Globs of those files.
            generated: Vec<String>,
            /// The commands that a change must pass, by name. Default: the test command that its
            /// files suggest.
            #[schemars(with = "BTreeMap<String, WrittenGate>")]
            pub gate: BTreeMap<String, GateEntry>,
            /// Formatters, lint fixes and generators, which run on each round's work before the
            /// gates. `"$@"` stands for the changed files. Default: as pre-commit or lint-staged is
            /// set up.
            fix: Option<Vec<String>>,
            /// A command that leaves pictures in `$AGB_ARTIFACTS`. It runs on the base and on the
            /// change.
            screenshot: Option<String>,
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
            /// The memory budget of each job, in place of `guards.job_memory_gb`.
            #[serde(deserialize_with = "super::guards::gigabytes")]
            #[schemars(with = "Option<f64>")]
            job_memory_gb: Option<Bytes>,

            $($(#[$attribute])* $key: $type,)+
        }

        impl ProjectEntry {
            /// The project's pipeline: its own keys, with `general`'s where it leaves them out.
            pub fn pipeline(&self, general: &Pipeline) -> Pipeline {
                Pipeline { $($key: self.$key.as_ref().or(general.$key.as_ref()).cloned(),)+ }
            }
        }
    };
}

pipeline_keys!(define_project_entry);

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
    /// The set-up steps. If it is `None`, they follow from the project's lockfiles.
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
            screenshot: self.screenshot.clone().filter(|command| !command.trim().is_empty()),
            ..self.with_access(self.pipeline(general).check_policy(source))
        }
        .with_fix(self.fix.clone())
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

    pub fn pull_options(&self) -> PullOptions {
        PullOptions {
            merge_method: self.merge_method,
            are_drafts: self.draft,
            labels: self.labels.clone(),
            reviewers: self
                .reviewers
                .iter()
                .map(|name| name.trim_start_matches('@').into())
                .collect(),
        }
    }

    pub fn merge(&self) -> Merge {
        self.merge.unwrap_or(Merge::Approved)
    }
}

pub(super) fn check(projects: &BTreeMap<String, ProjectEntry>) -> Vec<String> {
    let mut problems = Vec::new();
    let mut names = BTreeMap::new();
    for (name, project) in projects {
        if let Some(repo) = &project.repo
            && let Some(twin) = names.insert(repo.lowercase(), name)
        {
            problems.push(format!("projects.{name}: has the same `repo` as projects.{twin}"));
        }
        let forge = project.forge.conventions();
        if project.app_id.is_some() != project.app_key.is_some() {
            problems.push(format!("projects.{name}: a GitHub App needs `app_id` and `app_key`"));
        } else if project.app_id.is_some() && (project.token_env.is_some() || !forge.has_apps) {
            problems
                .push(format!("projects.{name}: an App is for GitHub, in place of `token_env`"));
        }
        if project.repo.is_none() {
            problems.push(format!("projects.{name}: needs `repo = \"OWNER/NAME\"`"));
        }
        if project.api_url.is_none() && !forge.has_default_api {
            problems.push(format!(
                "projects.{name}: {} needs `api_url`, ending in {}",
                forge.name, forge.api_path
            ));
        }
        for (gate, entry) in &project.gate {
            let mistakes = entry.mistakes(gate).into_iter();
            problems
                .extend(mistakes.map(|mistake| format!("projects.{name}.gate.{gate}: {mistake}")));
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
            problems.extend(mistakes.map(|mistake| format!("projects.{name}.{key}: {mistake}")));
        }
        for (key, names) in [
            ("labels", &project.labels),
            ("reviewers", &project.reviewers),
            ("review_bots", &project.review_bots),
        ] {
            if names.iter().any(|name| name.trim().is_empty()) {
                problems.push(format!("projects.{name}.{key}: has an empty name"));
            }
        }
        let mistakes = project.hosts.iter().filter_map(|host| host.parse::<Host>().err());
        problems.extend(mistakes.map(|mistake| format!("projects.{name}.hosts: {mistake}")));
        if !project.secrets.iter().all(|entry| is_secret_entry(entry)) {
            problems.push(format!("projects.{name}.secrets: each {SECRET_FORM}"));
        }
        for step in project.set_up().unwrap_or_default() {
            let mistakes =
                step.inputs.iter().chain(&step.creates).filter_map(|glob| Globs::check(glob).err());
            problems.extend(mistakes.map(|mistake| format!("projects.{name}.setup: {mistake}")));
        }
    }
    problems
}
