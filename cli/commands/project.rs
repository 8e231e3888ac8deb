//! `agbctl project`, and the part of `init` that is about a project.

use std::path::Path;

use agb_git::{Checkout, Snapshot};
use agb_model::settings::Settings;
use agb_model::{Branch, Diagnosis, ForgeKind, RepoName};
use agb_server::Origin;
use anyhow::{Context, Result, anyhow, bail};
use toml_edit::{Key, Value};

use super::burn::origin_url;
use crate::home::Home;
use crate::program::Exit;
use crate::{diagnoses, output, settings, text_file};

const OTHER_FORGES: [&str; 4] = ["gitlab", "bitbucket", "dev.azure.com", "sr.ht"];

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Add a repository to agb.toml
    Add {
        /// A checkout, a remote's URL or OWNER/NAME
        #[arg(default_value = ".")]
        repo: String,
        #[command(flatten)]
        options: ProjectOptions,
    },
    /// Create the labels that a project lacks
    Labels {
        /// The project [default: the one whose checkout this is, or the only one]
        project: Option<String>,
    },
}

/// The options that say what cannot be worked out from a checkout.
#[derive(clap::Args)]
pub(super) struct ProjectOptions {
    /// Create the labels without asking
    #[arg(long)]
    labels: bool,
    /// The test command [default: the one that the checkout's files suggest]
    #[arg(long, value_name = "COMMAND")]
    gate: Option<String>,
    /// The kind of forge [default: github for a host that is named so, and otherwise gitea]
    #[arg(long, value_parser = ForgeKind::ALL.map(|kind| kind.conventions().keyword))]
    forge: Option<String>,
    /// The forge's API [default: by the remote]
    #[arg(long, value_name = "URL")]
    api_url: Option<String>,
    /// The variable that holds the token [default: GITEA_TOKEN for Gitea]
    #[arg(long, value_name = "NAME")]
    token_env: Option<String>,
}

/// A project that is not in the settings yet.
pub(super) struct ProjectDraft {
    repo: RepoName,
    /// The keys that say where it is.
    keys: Vec<(&'static str, String)>,
    base: Option<Branch>,
    gate: Option<String>,
}

impl Command {
    pub(super) async fn execute(self, home: &Home) -> Result<Exit> {
        let settings = settings::load(home.path())?;
        match self {
            Self::Add { repo, options } => add(home, &settings, &repo, &options).await?,
            Self::Labels { project } => {
                let origin = origin_url().await;
                let (repo, entry) =
                    agb_server::find_project(&settings, project.as_deref(), origin.as_deref())?;
                let made =
                    agb_server::create_labels(home.path(), (&repo, &entry), &settings.labels);
                output::print(format!("{repo}: {}\n", to_text(&made.await?)))?;
            }
        }
        Ok(Exit::Success)
    }
}

async fn add(home: &Home, known: &Settings, named: &str, options: &ProjectOptions) -> Result<()> {
    let draft = match (Path::new(named).is_dir(), Origin::of(named), named.parse::<RepoName>()) {
        (true, ..) => {
            ProjectDraft::of_checkout(&Checkout::containing(Path::new(named)).await?, options)
                .await?
        }
        (_, _, Ok(repo)) => ProjectDraft::at(Origin::on_github(repo), options),
        (_, Some(origin), _) => ProjectDraft::at(origin, options),
        _ => bail!("{named:?} is no checkout, no remote's URL and no OWNER/NAME"),
    };
    let draft = draft.map_err(|why| anyhow!("{named:?} cannot be added, since {why}"))?;
    let is_same = |repo: &RepoName| repo.lowercase() == draft.repo.lowercase();
    if let Some((name, _)) =
        known.projects.iter().find(|(_, project)| project.repo.as_ref().is_some_and(is_same))
    {
        bail!("{} is in agb.toml already, as [projects.{name}]", draft.repo);
    }

    let path = settings::path_in(home.path());
    let addition = draft.text(known);
    let text: String =
        settings::read_or_empty(&path)?.lines().flat_map(|line| [line, "\n"]).collect();
    let settings = Settings::parse(&(text.clone() + &addition)).with_context(|| {
        format!("agb.toml is unchanged, since it would not be valid with{addition}")
    })?;
    text_file::write(&path, &(text + &addition), true)?;
    output::print(format!("Added {} to {}\n", draft.repo, path.display()))?;
    draft.finish_set_up(home, &settings, Vec::new(), options).await
}

impl ProjectDraft {
    /// Drafts the project of a checkout. The inner error says why the checkout is no project.
    pub(super) async fn of_checkout(
        checkout: &Checkout,
        options: &ProjectOptions,
    ) -> Result<Result<Self, String>> {
        let Some(origin) = checkout.origin_url().await?.as_deref().and_then(Origin::of) else {
            return Ok(Err("the checkout has no remote `origin` on a forge".to_owned()));
        };
        let base = checkout.origin_head().await?.or(checkout.default_branch().await.ok());
        // A checkout with no commit has no files to go by.
        let suggested = agb_server::find_test_command(&Snapshot::of_head(checkout)).await;
        let suggested = suggested.ok().flatten().map(|(command, _)| command);
        Ok(Self::at(origin, options).map(|draft| Self {
            base,
            gate: draft.gate.or(suggested),
            ..draft
        }))
    }

    fn at(Origin { host, repo, site }: Origin, options: &ProjectOptions) -> Result<Self, String> {
        if options.forge.is_none() && OTHER_FORGES.iter().any(|name| host.contains(name)) {
            return Err(format!("{host} is neither GitHub nor Gitea"));
        }
        let kind = options.forge.as_deref().and_then(ForgeKind::from_keyword);
        let kind = kind.unwrap_or_else(|| ForgeKind::guess(&host, options.api_url.as_deref()));
        let forge = kind.conventions();
        // An alias for SSH, such as `github-work` or `github.com-work`, stands for github.com.
        let is_public = host.ends_with("github.com")
            || host.starts_with("github.com-")
            || !host.contains('.') && host.contains("github");
        let api_url = (!is_public).then(|| forge.api_url(&host, &site));
        let keys = [
            ("repo", Some(repo.to_string())),
            ("forge", (kind != ForgeKind::default()).then(|| forge.keyword.to_owned())),
            ("api_url", options.api_url.clone().or(api_url)),
            ("token_env", options.token_env.clone().or(forge.token_variable.map(str::to_owned))),
        ];
        let keys = keys.into_iter().filter_map(|(key, value)| Some((key, value?))).collect();
        Ok(Self { repo, keys, base: None, gate: options.gate.clone() })
    }

    /// Writes its TOML table, under a name that none of the `known` projects has.
    pub(super) fn text(&self, known: &Settings) -> String {
        let name = match known.projects.contains_key(self.repo.name()) {
            true => self.repo.as_str().replace('/', "-"),
            false => self.repo.name().to_owned(),
        };
        let line = |(key, value): &(&str, String)| format!("{key} = {}\n", Value::from(value));
        let gate = match &self.gate {
            Some(command) => line(&("gate.test", command.clone())),
            None => "# gate.test = \"make test\"\n".to_owned(),
        };
        format!(
            "\n[projects.{}]\n{}{gate}\
             dispatch = false      # true: a standing coordinator builds issues as they are labelled\n\
             merge = \"approved\"    # never | approved | shadow | auto\n",
            Key::new(name),
            self.keys.iter().map(line).collect::<String>(),
        )
    }

    /// Prints `checks` and the project's own, offers to create its labels, and says what to do next.
    /// The project must be in `settings` already.
    pub(super) async fn finish_set_up(
        &self,
        home: &Home,
        settings: &Settings,
        mut checks: Vec<Diagnosis>,
        options: &ProjectOptions,
    ) -> Result<()> {
        let (repo, entry) = agb_server::find_project(settings, Some(self.repo.as_str()), None)?;
        let base = self.base.as_ref().map(|base| format!(", default branch {base}"));
        let place = format!("{repo} at {}{}", entry.api_url(), base.unwrap_or_default());
        checks.push(Diagnosis::pass("project", place));
        checks.push(match &self.gate {
            Some(command) => Diagnosis::pass("gate", command),
            None => Diagnosis::warn("gate", "found no test command", "set `gate.test` in agb.toml"),
        });
        let access = agb_server::check_forge_access(home.path(), &entry).await;
        checks.push(match &access {
            Ok(()) => Diagnosis::pass("token", "its forge takes it"),
            Err(error) => Diagnosis::warn(
                "token",
                format!("{error:#}"),
                "see to that, and run `agbctl doctor`",
            ),
        });
        output::print(diagnoses::table(&checks))?;

        let question = format!("Create agb's labels on {repo}?");
        if options.labels || access.is_ok() && output::confirm(&question)? {
            let made =
                agb_server::create_labels(home.path(), (&repo, &entry), &settings.labels).await;
            let made = made.context(
                "agb.toml is written, but the labels are not; `agbctl project labels` tries again",
            )?;
            output::print(format!("Labels: {}\n", to_text(&made)))?;
        } else {
            output::print(format!("To create its labels: agbctl project labels {repo}\n"))?;
        }
        let ready = &settings.labels.ready;
        output::print(format!(
            "To see how agb does on its last changes, with no model: agbctl rehearse --repo {repo}\n\
             Next: label an issue {ready}, and run `agbctl burn --repo {repo}`.\n"
        ))
    }
}

fn to_text(made: &[&str]) -> String {
    match made {
        [] => "it has them all".to_owned(),
        made => format!("created {}", made.join(", ")),
    }
}
