//! `agbctl plan` and `agbctl import-brain`.

use std::path::{Path, PathBuf};

use agb_git::Checkout;
use agb_model::text::counted;
use agb_proto::v1::compile_update::News;
use agb_proto::v1::{Compilation, CompilePlanRequest};
use anyhow::{Context, Result, ensure};
use clap::builder::NonEmptyStringValueParser;
use serde_json::{Value, json};
use tonic::Status;

use super::brains;
use crate::connection::Connection;
use crate::home::Home;
use crate::output::{self, Format};
use crate::program::Exit;
use crate::{settings, text_file};

pub(super) const MAX_SPEC_BYTES: u64 = 1 << 20;

#[derive(clap::Args)]
pub(super) struct Args {
    /// A file of prose, or an id that `agbctl brains` lists
    spec: String,
    #[command(flatten)]
    subject: Subject,
    /// Where to write the plan
    #[arg(long, value_name = "FILE", default_value = "plan.json")]
    out: PathBuf,
    /// Replace that file if it exists
    #[arg(long)]
    force: bool,
    /// Have no model read the tickets for what they fail to say
    #[arg(long)]
    no_coldstart: bool,
    /// Have none check that both ends of each edge agree
    #[arg(long)]
    no_edges: bool,
    /// Have none list likely ways to fail
    #[arg(long)]
    no_premortem: bool,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args)]
pub(super) struct ImportArgs {
    /// As `agbctl brains` lists it, or its start
    id: String,
    #[command(flatten)]
    subject: Subject,
}

#[derive(clap::Args)]
struct Subject {
    /// The checkout that the plan is for
    repo: PathBuf,
    /// The plan's test command [default: the one that the repository suggests, or the model's]
    #[arg(long, value_name = "COMMAND", value_parser = NonEmptyStringValueParser::new())]
    gate: Option<String>,
}

impl Args {
    pub(super) async fn execute(self, home: &Home) -> Result<Exit> {
        let spec = match Path::new(&self.spec) {
            file if file.exists() => file.to_owned(),
            _ => brains::find(&self.spec)?.with_context(|| {
                format!("{:?} is no file, and no id that `agbctl brains` lists", self.spec)
            })?,
        };
        let folder = self.check_output_path(&spec)?;
        let request = self.subject.request(&spec).await?;
        let request = CompilePlanRequest {
            repo: path_from(&folder, Path::new(&request.checkout)),
            cold_start: !self.no_coldstart,
            edges: !self.no_edges,
            premortem: !self.no_premortem,
            ..request
        };
        compile(home, request, |result| self.conclude(result)).await
    }

    /// Refuses what could not be written, before any quota is spent. Returns the file's folder.
    fn check_output_path(&self, spec: &Path) -> Result<PathBuf> {
        let out = std::path::absolute(&self.out)?;
        let shown = self.out.display();
        ensure!(!out.is_dir(), "{shown} is a folder");
        ensure!(
            out.canonicalize().ok() != spec.canonicalize().ok() || !out.exists(),
            "{shown} is the spec"
        );
        ensure!(self.force || !settings::exists(&out), "{shown} exists; --force replaces it");
        let folder = out.canonicalize().unwrap_or(out).with_file_name("").canonicalize();
        let folder = folder.and_then(|folder| tempfile::tempfile_in(&folder).map(|_| folder));
        folder.with_context(|| format!("could not write {shown}"))
    }

    fn conclude(&self, result: Compilation) -> Result<Exit> {
        let Compilation { plan, tickets, drafts, blocking, risks } = &result;
        let accepted = plan.as_ref().filter(|_| blocking.is_empty());
        let shown = self.out.display();
        if let Some(plan) = accepted {
            text_file::write(&self.out, plan, self.force)?;
        }
        let plan: Value = serde_json::from_str(plan.as_deref().unwrap_or("null"))?;
        let ok = accepted.is_some();
        let out = accepted.map(|_| shown.to_string());
        let report = json!({ "ok": ok, "out": out, "plan": plan, "drafts": drafts, "blocking": blocking, "risks": risks });
        self.format.print(&report, |_| match ok {
            true => format!(
                "{}Wrote {shown}: {}, gated by {}. Read it, and then: agbctl run {shown}\n",
                lines("risk", risks),
                counted(*tickets as usize, "ticket"),
                plan["gate"]["test"],
            ),
            false => format!(
                "{}Nothing is written, since that still stands after {drafts} drafts. Say more in the spec.\n",
                lines("blocks", blocking),
            ),
        })?;
        Ok(Exit::success_if(ok))
    }
}

impl ImportArgs {
    pub(super) async fn execute(self, home: &Home) -> Result<Exit> {
        let unknown = || format!("{:?} is no id that `agbctl brains` lists", self.id);
        let request = self.subject.request(&brains::find(&self.id)?.with_context(unknown)?).await?;
        compile(home, request, |Compilation { plan, blocking, .. }| {
            blocking.iter().for_each(output::error);
            plan.filter(|_| blocking.is_empty()).map_or(Ok(()), output::print)?;
            Ok(Exit::success_if(blocking.is_empty()))
        })
        .await
    }
}

impl Subject {
    /// Makes a request that asks for none of the optional reviews.
    async fn request(&self, spec: &Path) -> Result<CompilePlanRequest> {
        let text = text_file::read(spec, MAX_SPEC_BYTES)?;
        ensure!(!text.trim().is_empty(), "{} is empty", spec.display());
        let checkout = Checkout::containing(&self.repo).await?.root().display().to_string();
        let repo = checkout.clone();
        let gate = self.gate.clone();
        Ok(CompilePlanRequest { checkout, repo, spec: text, gate, ..CompilePlanRequest::default() })
    }
}

async fn compile(
    home: &Home,
    request: CompilePlanRequest,
    conclude: impl FnOnce(Compilation) -> Result<Exit>,
) -> Result<Exit> {
    let follow = async |connection: &mut Connection| {
        let mut updates = connection.client.compile_plan(request.clone()).await?.into_inner();
        while let Some(update) = updates.message().await? {
            match update.news {
                Some(News::Result(result)) => return Ok(result),
                Some(News::Progress(line)) => output::say(line),
                None => {}
            }
        }
        Err(Status::unavailable("the coordinator hung up"))
    };
    Connection::scoped(home.require_local_coordinator()?, async |connection| {
        conclude(connection.call(follow).await?)
    })
    .await
}

/// Returns the path from `folder` to `repo`. It is relative if one of the two is inside the other,
/// so that they can be moved together.
fn path_from(folder: &Path, repo: &Path) -> String {
    match (folder.strip_prefix(repo), repo.strip_prefix(folder)) {
        (Ok(_), Ok(_)) => ".".to_owned(),
        (Ok(below), _) => vec![".."; below.iter().count()].join("/"),
        (_, path) => path.unwrap_or(repo).display().to_string(),
    }
}

fn lines(word: &str, texts: &[String]) -> String {
    texts.iter().map(|text| format!("{word}: {}\n", agb_model::text::printable(text))).collect()
}
