//! `agbctl add`.

use std::path::{Path, PathBuf};

use agb_git::{Checkout, Snapshot};
use agb_model::plan::{self, Entry};
use agb_model::text::{digest, one_line};
use agb_model::{Brief, MemberRole, Route};
use agb_proto::v1::{FileIssueRequest, SubmitIssuesRequest};
use anyhow::{Context, Result, ensure};

use super::{burn, run};
use crate::connection::call_coordinator;
use crate::home::Home;
use crate::program::Exit;
use crate::run::RunRequest;
use crate::{output, settings};

/// A forge refuses a much longer issue.
const MAX_TEXT_BYTES: usize = 60_000;
const MAX_TITLE_CHARS: usize = 100;

#[derive(clap::Args)]
pub(super) struct Args {
    /// What to do. Its first line is the title
    text: String,
    /// The project [default: the one whose checkout this is, or the only one]
    #[arg(long, value_name = "OWNER/NAME")]
    repo: Option<String>,
    /// File no issue, and land the change in this checkout, as is done where there is no forge
    #[arg(long, conflicts_with = "repo")]
    local: bool,
    /// The command that such a change must pass [default: the test command that the files suggest]
    #[arg(long, value_name = "COMMAND", conflicts_with = "repo")]
    gate: Option<String>,
    #[command(flatten)]
    options: run::Options,
}

impl Args {
    pub(super) async fn execute(self, home: &Home) -> Result<Exit> {
        let text = self.text.trim();
        ensure!(!text.is_empty(), "the text is empty; say what is to be done");
        ensure!(text.len() <= MAX_TEXT_BYTES, "the text may have up to {MAX_TEXT_BYTES} bytes");
        let (first_line, rest) = text.split_once('\n').unwrap_or((text, ""));
        let title = one_line(first_line, MAX_TITLE_CHARS);
        if self.local || !has_forge(self.repo.as_deref(), home).await? {
            let file = write_plan(home, title, text, self.gate).await?;
            return self.options.run(&file, false, home).await;
        }
        ensure!(self.gate.is_none(), "an issue has its project's gates; --gate goes with --local");
        let body = if title == first_line.trim() { rest.trim() } else { text };
        let request = burn::from_here(self.repo, self.options.run_options).await;
        let issue = FileIssueRequest {
            project: request.project.clone(),
            origin_url: request.origin_url.clone(),
            title,
            body: body.to_owned(),
        };
        let filed =
            call_coordinator(home, async |client| client.file_issue(issue.clone()).await).await?;
        output::say(format_args!("filed {}", filed.url));
        let request =
            SubmitIssuesRequest { project: Some(filed.repo), issue: Some(filed.number), ..request };
        RunRequest::Issues(request).run_and_report(home, self.options.format).await
    }
}

/// Whether a project is meant. If it is unclear which one, the coordinator says so.
pub(super) async fn has_forge(named: Option<&str>, home: &Home) -> Result<bool> {
    if named.is_some() || home.membership(MemberRole::Operator)?.is_some() {
        return Ok(true);
    }
    let settings = settings::load(home.path())?;
    Ok(match burn::origin_url().await {
        Some(origin) if agb_server::Origin::of(&origin).is_some() => {
            agb_server::find_project(&settings, None, Some(&origin)).is_ok()
        }
        _ => !settings.projects.is_empty(),
    })
}

/// Writes a plan with one ticket, in the home. The same text gives the same plan, which then resumes.
async fn write_plan(
    home: &Home,
    title: String,
    text: &str,
    gate: Option<String>,
) -> Result<PathBuf> {
    let checkout = Checkout::containing(Path::new(".")).await;
    let checkout =
        checkout.context("with no forge, `add` works on the checkout that it is run in")?;
    let gate = match gate {
        Some(gate) => gate,
        None => {
            let found = agb_server::find_test_command(&Snapshot::of_head(&checkout)).await?;
            found.context("found no test command; give one with --gate")?.0
        }
    };
    let root = checkout.root().to_string_lossy();
    let name = format!("task-{}", &digest(&[&root, text])[..6]);
    let brief = Brief {
        name: name.clone(),
        title,
        body: text.to_owned(),
        comments: Vec::new(),
        scope: vec!["**".to_owned()],
        rails: Vec::new(),
        target: None,
    };
    let entry = Entry { id: name.parse()?, brief, needs: Vec::new(), route: Route::default() };
    let file = home.path().join("plans").join(format!("{name}.json"));
    std::fs::create_dir_all(home.path().join("plans"))?;
    std::fs::write(&file, plan::write(&root, &gate, &[entry])?)?;
    output::say(format_args!(
        "no issue is filed; this is the ticket {name} of {}, gated by `{gate}`",
        file.display()
    ));
    Ok(file)
}
