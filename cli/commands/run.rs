//! `agbctl run`.

use std::path::{Path, PathBuf};

use agb_git::Checkout;
use agb_model::MemberRole;
use agb_model::plan::MAX_PLAN_BYTES;
use agb_proto::v1::SubmitPlanRequest;
use anyhow::{Context, Result, ensure};
use clap::builder::FalseyValueParser;

use crate::home::HomeArg;
use crate::output::Format;
use crate::program::Verdict;
use crate::run::{Order, Terms};
use crate::text_file;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The plan's JSON file
    plan: PathBuf,
    /// Run with uncommitted changes in the checkout. They stay untouched, and are not built on
    #[arg(long, env = "AGB_ALLOW_DIRTY", value_parser = FalseyValueParser::new())]
    allow_dirty: bool,
    #[command(flatten)]
    terms: Terms,
    #[command(flatten)]
    format: Format,
}

impl Args {
    pub(super) async fn execute(self, home: &HomeArg) -> Result<Verdict> {
        let order = order_for(&self.plan, self.allow_dirty, self.terms).await?;
        let home = home.open()?;
        ensure!(
            home.membership(MemberRole::Operator)?.is_none(),
            "a plan lands in a checkout on its coordinator's machine, and this home has joined another; \
             run it there, or here with another --home"
        );
        order.run_and_report(&home, self.format).await
    }
}

pub(super) async fn order_for(plan: &Path, allow_dirty: bool, terms: Terms) -> Result<Order> {
    let (path, text) = read_plan(plan)?;
    // Git's identity may come from this command's environment, which a daemon does not have.
    let author = match agb_server::repo_of_plan(&path, &text) {
        Some(repo) => Checkout::identity_in(&repo).await.ok().map(Into::into),
        None => None,
    };
    let path = path.into_os_string().into_string().ok().context("the plan's path is not UTF-8")?;
    Ok(Order::Plan(SubmitPlanRequest {
        path,
        text,
        author,
        allow_dirty,
        assumed_processes: terms.processes,
        quota_timeout_ms: terms.quota_timeout_ms(),
    }))
}

/// A plan's real path, which is the same from any folder, and its text.
pub(super) fn read_plan(plan: &Path) -> Result<(PathBuf, String)> {
    let text = text_file::read(plan, MAX_PLAN_BYTES)?;
    let path = plan.canonicalize().with_context(|| format!("{} is not a file", plan.display()))?;
    Ok((path, text))
}
