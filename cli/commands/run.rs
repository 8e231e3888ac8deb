//! `agbctl run`.

use std::path::{Path, PathBuf};

use agb_git::Checkout;
use agb_model::plan::MAX_PLAN_BYTES;
use agb_proto::v1::SubmitPlanRequest;
use anyhow::{Context, Result};
use clap::builder::FalseyValueParser;

use crate::home::{Home, HomeArg};
use crate::output::Format;
use crate::program::Exit;
use crate::run::{RunOptions, RunRequest};
use crate::text_file;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The plan's JSON file
    plan: PathBuf,
    #[command(flatten)]
    options: Options,
}

/// The options that a plan and a sweep share.
#[derive(clap::Args)]
pub(super) struct Options {
    /// Run with uncommitted changes in the checkout. They stay untouched, and are not built on
    #[arg(long, env = "AGB_ALLOW_DIRTY", value_parser = FalseyValueParser::new())]
    allow_dirty: bool,
    #[command(flatten)]
    pub(super) run_options: RunOptions,
    #[command(flatten)]
    pub(super) format: Format,
}

impl Args {
    pub(super) async fn execute(self, home: &HomeArg) -> Result<Exit> {
        self.options.run(&self.plan, false, &home.open()?).await
    }
}

impl Options {
    pub(super) async fn run(self, file: &Path, sweep: bool, home: &Home) -> Result<Exit> {
        let request = request_for(file, self.run_options).await?;
        let run =
            RunRequest::Plan(SubmitPlanRequest { allow_dirty: self.allow_dirty, sweep, ..request });
        run.run_and_report(home.require_local_coordinator()?, self.format).await
    }
}

pub(super) async fn request_for(plan: &Path, run_options: RunOptions) -> Result<SubmitPlanRequest> {
    let (path, text) = read_plan(plan)?;
    // Git's identity may come from this command's environment, which a daemon does not have.
    let author = match agb_server::repo_of_plan(&path, &text) {
        Some(repo) => Checkout::identity_in(&repo).await.ok().map(Into::into),
        None => None,
    };
    let path = path.into_os_string().into_string().ok().context("the plan's path is not UTF-8")?;
    Ok(SubmitPlanRequest {
        path,
        text,
        author,
        assumed_processes: run_options.processes,
        quota_timeout_ms: run_options.quota_timeout_ms(),
        ..SubmitPlanRequest::default()
    })
}

/// Returns a plan's real path, which is the same from any folder, and its text.
pub(super) fn read_plan(plan: &Path) -> Result<(PathBuf, String)> {
    let text = text_file::read(plan, MAX_PLAN_BYTES)?;
    let path = plan.canonicalize().with_context(|| format!("{} is not a file", plan.display()))?;
    Ok((path, text))
}
