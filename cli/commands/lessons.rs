//! `agbctl lessons`.

use std::path::Path;

use agb_git::Checkout;
use agb_model::text::counted;
use agb_proto::v1::{
    AddLessonRequest, ForgetLessonsRequest, LessonList, LessonView, ListLessonsRequest,
    ProposeLessonsRequest, RepoChoice,
};
use anyhow::{Context, Result, ensure};
use console::style;

use super::{add, burn};
use crate::connection::call_coordinator;
use crate::home::Home;
use crate::output::{self, Format};
use crate::program::Exit;

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub(super) struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    list: ListArgs,
}

#[derive(clap::Args)]
struct ListArgs {
    /// One project [default: all projects and checkouts]
    #[arg(long, value_name = "OWNER/NAME")]
    repo: Option<String>,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the lessons, as `agbctl lessons` alone does
    List(ListArgs),
    /// Add a lesson of your own
    Add {
        /// What a model should know, in a sentence or two
        text: String,
        /// A file, folder or glob that it concerns, from the repository's root [default: all files]
        #[arg(long = "file", value_name = "PATH")]
        files: Vec<String>,
        /// The project [default: the one whose checkout this is, or the only one, or else this checkout]
        #[arg(long, value_name = "OWNER/NAME")]
        repo: Option<String>,
        #[command(flatten)]
        format: Format,
    },
    /// Remove lessons
    Forget {
        /// Their ids, as the list has them
        #[arg(required = true, value_name = "ID")]
        ids: Vec<String>,
    },
    /// Open a pull request that adds lessons to AGENTS.md
    Propose {
        /// Their ids [default: those of the lasting ones]
        #[arg(value_name = "ID")]
        ids: Vec<String>,
        /// The project [default: the one whose checkout this is, or the only one]
        #[arg(long, value_name = "OWNER/NAME")]
        repo: Option<String>,
        #[command(flatten)]
        format: Format,
    },
}

impl Args {
    pub(super) async fn execute(self, home: &Home) -> Result<Exit> {
        match self.command.unwrap_or(Command::List(self.list)) {
            Command::List(ListArgs { repo, format }) => {
                let request = ListLessonsRequest { project: repo };
                let list = call_coordinator(home, async |client| {
                    client.list_lessons(request.clone()).await
                })
                .await?;
                format.print(&list, to_text)?;
            }
            Command::Add { text, files, repo, format } => {
                let request =
                    AddLessonRequest { repo: Some(choose_repo(repo, home).await?), text, files };
                let added =
                    call_coordinator(home, async |client| client.add_lesson(request.clone()).await)
                        .await?;
                format.print(&added, |added| {
                    format!("added the lesson {} to {}\n", added.id, added.repo)
                })?;
            }
            Command::Forget { ids } => {
                let request = ForgetLessonsRequest { ids };
                let forgotten = call_coordinator(home, async |client| {
                    client.forget_lessons(request.clone()).await
                })
                .await?;
                for LessonView { id, text, .. } in forgotten.lessons {
                    output::print(format!("forgot {id}: {text}\n"))?;
                }
            }
            Command::Propose { ids, repo, format } => {
                let repo = choose_repo(repo, home).await?;
                ensure!(
                    repo.checkout.is_none(),
                    "a pull request needs a project on a forge; with none, copy what `agbctl lessons` lists into AGENTS.md"
                );
                let request = ProposeLessonsRequest { repo: Some(repo), ids };
                let proposed = call_coordinator(home, async |client| {
                    client.propose_lessons(request.clone()).await
                })
                .await?;
                format.print(&proposed, |proposed| {
                    format!(
                        "proposed {} in {}\n",
                        counted(proposed.lessons.len(), "lesson"),
                        proposed.url
                    )
                })?;
            }
        }
        Ok(Exit::Success)
    }
}

async fn choose_repo(project: Option<String>, home: &Home) -> Result<RepoChoice> {
    if add::has_forge(project.as_deref(), home).await? {
        return Ok(RepoChoice { project, origin_url: burn::origin_url().await, checkout: None });
    }
    let checkout = Checkout::containing(Path::new(".")).await;
    let checkout =
        checkout.context("which project? Run this in its checkout, or give --repo OWNER/NAME")?;
    Ok(RepoChoice {
        checkout: Some(checkout.root().display().to_string()),
        ..RepoChoice::default()
    })
}

fn to_text(LessonList { lessons }: &LessonList) -> String {
    if lessons.is_empty() {
        return "There are no lessons. They come from your corrections, from failed rounds, and from `agbctl lessons add`.\n".to_owned();
    }
    let by_repo = lessons.chunk_by(|first, second| first.repo == second.repo);
    let section = |own: &[LessonView]| {
        format!("{}\n{}", style(&own[0].repo).bold(), own.iter().map(describe).collect::<String>())
    };
    by_repo.map(section).collect::<Vec<_>>().join("\n")
}

fn describe(LessonView { id, text, files, source, uses, is_lasting, .. }: &LessonView) -> String {
    let files = if files.is_empty() { "all files".to_owned() } else { files.join(", ") };
    let lasting = if *is_lasting { "; lasting" } else { "" };
    let facts = format!(
        "on {files}; from {source}; given to {}{lasting}",
        counted(*uses as usize, "ticket")
    );
    format!("{id}  {text}\n{:indent$}  {}\n", "", style(facts).dim(), indent = id.len())
}
