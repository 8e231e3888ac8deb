//! Compiling a spec in prose into a plan. A model drafts it, and is told what is wrong until
//! nothing is.
//!
//! The plan's text is written anew from what the plan reader has parsed, and is never the model's
//! own.

use std::path::Path;
use std::sync::Arc;

use agb_git::{Checkout, Snapshot};
use agb_model::plan::{self, Entry};
use agb_model::settings::Pools;
use agb_model::text::counted;
use agb_model::{Brief, RepoId, Revision, Topic, answer};
use agb_proto::v1::compile_update::News;
use agb_proto::v1::{Compilation, CompilePlanRequest, CompileUpdate};
use anyhow::{Context, Result};
use minijinja::context;
use serde_json::{Value, json};

use super::ad_hoc::AdHocGroup;
use super::preflight::{Preflight, cold_start};
use crate::ServerContext;
use crate::api::StreamSender;
use crate::project::{checkout_setup, test_command};

/// There is a first draft, and one more after each of three rounds of findings.
const MAX_DRAFTS: u32 = 4;
const MAX_FINDINGS: usize = 50;

enum Draft {
    Valid { text: String, entries: Vec<Entry> },
    Invalid { mistakes: Vec<String> },
}

struct Compiler {
    request: CompilePlanRequest,
    group: AdHocGroup,
    pools: Pools,
    sender: StreamSender<CompileUpdate>,
    /// The tickets that have been read without a gap, and need not be again.
    gapless: Vec<Brief>,
}

pub(crate) async fn compile(
    server: Arc<ServerContext>,
    mut request: CompilePlanRequest,
    sender: StreamSender<CompileUpdate>,
) -> Result<()> {
    let checkout = Checkout::containing(Path::new(&request.checkout)).await?;
    let repo = RepoId::of_checkout(checkout.root());
    let mut group = AdHocGroup::open(&server).await?;
    let mirror = &server.repos.get(&repo).await?.mirror;
    let commit = checkout.copy_branch(&checkout.default_branch().await?, mirror).await?;
    checkout.supply(mirror, &commit).await?;
    if request.gate.is_none() {
        request.gate =
            test_command::find(&Snapshot::of(mirror, &commit)).await?.map(|(command, _)| command);
    }
    let settings = server.queries.settings().await?;
    group.checkout_setup =
        checkout_setup::of_checkout(&settings, &checkout, mirror, &commit).await?;
    group.revision = Some(Revision { repo, commit });

    let pools = settings.pools();
    let mut compiler = Compiler { request, group, pools, sender, gapless: Vec::new() };
    let result = compiler.run().await?;
    compiler.sender.send(CompileUpdate { news: Some(News::Result(result)) }).await
}

impl Compiler {
    async fn run(&mut self) -> Result<Compilation> {
        let mut result = Compilation::default();
        let mut draft = None::<String>;
        loop {
            result.drafts += 1;
            self.report_progress(format!(
                "asking for draft {} of at most {MAX_DRAFTS}",
                result.drafts
            ))
            .await?;
            let CompilePlanRequest { spec, gate, .. } = &self.request;
            let values = context! { spec, gate, draft, blocking => result.blocking };
            let read = |text: &str| answer::object_with(text, &["tickets"]);
            let written = self.group.ask((Topic::Compile, ""), values, read).await?;

            match self.validate(&written)? {
                Draft::Valid { text, entries } => {
                    result.tickets = entries.len() as u32;
                    result.blocking = self.blocking_findings(&text, &entries).await?;
                    result.plan = Some(text);
                }
                Draft::Invalid { mistakes } => {
                    result.blocking = mistakes;
                    result.plan = None;
                }
            }
            result.blocking.truncate(MAX_FINDINGS);
            if result.blocking.is_empty() || result.drafts == MAX_DRAFTS {
                break;
            }
            self.report_progress(format!(
                "it goes back with {}",
                counted(result.blocking.len(), "finding")
            ))
            .await?;
            draft = Some(written.to_string());
        }
        if self.request.premortem && result.blocking.is_empty() {
            self.report_progress("looking for ways to fail".to_owned()).await?;
            let values = context! { spec => self.request.spec, plan => result.plan };
            match self.group.ask((Topic::Premortem, ""), values, answer::findings).await {
                Ok(risks) => result.risks = risks.into_iter().map(|risk| risk.claim).collect(),
                Err(error) => {
                    self.report_progress(format!("that is left out, since {error:#}")).await?
                }
            }
        }
        Ok(result)
    }

    /// Parses a draft. An unknown key is a mistake here, since what the model meant by it would be
    /// lost.
    fn validate(&self, draft: &Value) -> Result<Draft> {
        let CompilePlanRequest { repo, gate, .. } = &self.request;
        let own = draft["gate"].as_str().or(draft["gate"]["test"].as_str());
        let gate = gate.as_deref().or(own).unwrap_or_default();
        let whole = json!({ "repo": repo, "gate": { "test": gate }, "tickets": draft["tickets"] });
        let (plan, findings) = plan::parse(&whole.to_string(), &self.pools)?;
        let mistakes = findings.errors.iter().chain(&findings.warnings).map(ToString::to_string);
        let mistakes: Vec<_> = mistakes.collect();
        let entries = plan.entries;
        if !mistakes.is_empty() {
            return Ok(Draft::Invalid { mistakes });
        }
        Ok(Draft::Valid { text: plan::write(repo, gate, &entries)?, entries })
    }

    /// Returns what must be mended in a valid draft. The checks that need no model come first,
    /// since a draft that fails them is not worth a model's call.
    async fn blocking_findings(&mut self, text: &str, entries: &[Entry]) -> Result<Vec<String>> {
        let mut blocking: Vec<_> =
            Preflight::of(entries).overlaps.iter().map(ToString::to_string).collect();
        if !blocking.is_empty() {
            return Ok(blocking);
        }
        let unread =
            entries.iter().map(|entry| &entry.brief).filter(|brief| !self.gapless.contains(brief));
        let unread: Vec<_> = unread.filter(|_| self.request.cold_start).cloned().collect();
        if !unread.is_empty() {
            self.report_progress(format!("having {} read cold", counted(unread.len(), "ticket")))
                .await?;
        }
        let readings = cold_start(&self.group, unread.clone()).await?;
        for (ticket, read) in unread.into_iter().zip(readings) {
            blocking.extend(read.gaps.iter().map(|gap| format!("{} has a gap: {gap}", read.id)));
            if read.gaps.is_empty() {
                self.gapless.push(ticket);
            }
        }
        if self.request.edges && entries.iter().any(|entry| !entry.needs.is_empty()) {
            self.report_progress("checking both ends of each edge".to_owned()).await?;
            let read =
                self.group.ask((Topic::Edges, ""), context! { plan => text }, answer::findings);
            let findings = read.await.context("could not have the edges checked")?;
            let serious = findings.into_iter().filter(|finding| finding.severity.must_be_fixed());
            blocking.extend(serious.map(|finding| format!("an edge disagrees: {}", finding.claim)));
        }
        Ok(blocking)
    }

    async fn report_progress(&self, progress: String) -> Result<()> {
        self.sender.send(CompileUpdate { news: Some(News::Progress(progress)) }).await
    }
}
