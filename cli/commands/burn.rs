//! `agbctl burn` and `agbctl build`.

use std::num::NonZeroU32;
use std::path::Path;

use agb_git::Checkout;
use agb_proto::v1::SubmitIssuesRequest;
use anyhow::{Context, Result, ensure};

use crate::home::Home;
use crate::output::Format;
use crate::program::Exit;
use crate::run::{RunOptions, RunRequest};
use crate::settings;

#[derive(clap::Args)]
pub(super) struct BurnArgs {
    /// The project [default: the one whose checkout this is, or the only one]
    #[arg(long, value_name = "OWNER/NAME")]
    repo: Option<String>,
    /// Build at most this many clumps at once [default: 5]
    #[arg(long, value_name = "N")]
    slots: Option<NonZeroU32>,
    /// Merge the changes of low risk with no approval
    #[arg(long)]
    merge: bool,
    /// Stay for approvals and answers
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    run_options: RunOptions,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args)]
pub(super) struct BuildArgs {
    /// The issue: 821, shop#821 or acme/shop#821
    ticket: String,
    /// The project, if TICKET does not name it
    #[arg(long, value_name = "OWNER/NAME")]
    repo: Option<String>,
    #[command(flatten)]
    run_options: RunOptions,
    #[command(flatten)]
    format: Format,
}

impl BurnArgs {
    pub(super) async fn execute(self, home: &Home) -> Result<Exit> {
        if self.repo.is_none()
            && let Ok(checkout) = Checkout::containing(Path::new(".")).await
        {
            check_on_base(&checkout, home)
                .await
                .context("a burn needs a primary checkout on its base, or --repo OWNER/NAME")?;
        }
        let request = SubmitIssuesRequest {
            slots: self.slots.map(u32::from),
            merge: self.merge,
            wait: self.wait,
            ..from_here(self.repo, self.run_options).await
        };
        RunRequest::Issues(request).run_and_report(home, self.format).await
    }
}

impl BuildArgs {
    pub(super) async fn execute(self, home: &Home) -> Result<Exit> {
        let (project, number) = self.ticket.rsplit_once('#').unwrap_or(("", &self.ticket));
        let number = number.parse().ok().with_context(|| {
            format!("{:?} is not an issue; write 821, shop#821 or acme/shop#821", self.ticket)
        })?;
        let project = Some(project.to_owned()).filter(|name| !name.is_empty()).or(self.repo);
        let request = SubmitIssuesRequest {
            issue: Some(number),
            ..from_here(project, self.run_options).await
        };
        RunRequest::Issues(request).run_and_report(home, self.format).await
    }
}

/// A burn builds on the project's base, so from anywhere else it would not do what it seems to.
async fn check_on_base(checkout: &Checkout, home: &Home) -> Result<()> {
    let root = checkout.root().display();
    ensure!(!checkout.is_linked(), "{root} is a linked worktree");
    let current = checkout.current_branch().await?;
    let current = current.with_context(|| format!("{root} has a detached HEAD"))?;
    let origin = checkout.origin_url().await?;
    let project = agb_server::find_project(&settings::load(home.path())?, None, origin.as_deref());
    let base = project.ok().and_then(|(_, entry)| entry.base);
    // Only a clone is told its remote's default branch. The coordinator asks the forge in any case.
    if let Some(default) = checkout.origin_head().await?.filter(|_| Some(&current) != base.as_ref())
    {
        let expected = base.map_or(format!("the default branch is {default}"), |base| {
            format!("the base is {base}")
        });
        ensure!(current == default, "{root} is on {current}, and {expected}");
    }
    Ok(())
}

/// Starts a request with the remote and the git identity of the current folder.
pub(super) async fn from_here(
    project: Option<String>,
    run_options: RunOptions,
) -> SubmitIssuesRequest {
    SubmitIssuesRequest {
        project,
        assumed_processes: run_options.processes,
        quota_timeout_ms: run_options.quota_timeout_ms(),
        origin_url: origin_url().await,
        author: Checkout::identity_in(Path::new(".")).await.ok().map(Into::into),
        ..SubmitIssuesRequest::default()
    }
}

/// Returns the remote of the checkout that the command is run in.
pub(super) async fn origin_url() -> Option<String> {
    Checkout::containing(Path::new(".")).await.ok()?.origin_url().await.ok()?
}
