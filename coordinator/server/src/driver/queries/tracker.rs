//! Queries about projects, their scans and their issues.

use std::collections::{BTreeMap, BTreeSet};

use agb_core::{Forecast, KnownIssues, Post, ScanId, ScanResult};
use agb_model::settings::{Labels, Settings};
use agb_model::{AgentName, Credential, Destination, RepoId, RepoName, TicketId};
use agb_proto::v1;
use tonic::Status;

use super::Queries;
use crate::driver::View;
use crate::views;

/// What a scan of one project starts from.
pub(crate) struct ScanInputs {
    pub(crate) settings: Settings,
    /// The destination of the project's burn, if it has one.
    pub(crate) burn: Option<Destination>,
    /// Whether the core wants the scan's result. If not, the scan only counts and triages.
    pub(crate) is_result_wanted: bool,
}

/// What the core knows of an issue on the frontier.
#[derive(Clone, Default)]
pub(crate) struct FrontierFacts {
    /// The machine that has claimed it.
    pub(crate) claim: Option<AgentName>,
    pub(crate) rests_on: Vec<TicketId>,
    /// Why nothing would be built on its pull request.
    pub(crate) unfit: Option<String>,
}

/// A post, and what is needed to make it.
pub(crate) struct PostToMake {
    pub(crate) post: Post,
    pub(crate) labels: Labels,
    /// The fleet's machines. A claim label that names any other is not agb's to remove.
    pub(crate) machines: BTreeSet<AgentName>,
}

impl Queries {
    /// Returns the credential that the settings now name for a project.
    pub(crate) async fn credential(&self, repo: RepoId) -> Result<Option<Credential>, Status> {
        self.driver.read(move |view| Some(view.core.settings().project(&repo)?.credential())).await
    }

    pub(crate) async fn ready_label(&self) -> Result<String, Status> {
        self.driver.read(|view| view.core.settings().labels.ready.clone()).await
    }

    pub(crate) async fn scan_inputs(&self, repo: RepoId) -> Result<ScanInputs, Status> {
        let read = move |view: &View| ScanInputs {
            settings: view.core.settings().clone(),
            burn: view.core.burn_of(&repo).map(|run| run.spec.destination.clone()),
            is_result_wanted: view.core.scans_feed_a_run(&repo),
        };
        self.driver.read(read).await
    }

    pub(crate) async fn known_issues(
        &self,
        repo: RepoId,
        name: RepoName,
    ) -> Result<KnownIssues, Status> {
        self.driver.read(move |view| view.core.known_issues(&repo, &name)).await
    }

    /// Waits until each project has ended a scan later than `after`, or has left the settings.
    pub(crate) async fn wait_for_scans(
        &self,
        repos: BTreeSet<RepoId>,
        after: ScanId,
    ) -> Result<v1::ScanResponse, Status> {
        let read = move |view: &View| {
            let core = view.core;
            let has_ended = |repo| {
                core.settings().project(repo).is_none()
                    || core.scans_of(repo).is_some_and(|scans| scans.has_ended_since(after))
            };
            repos.iter().all(has_ended).then(|| v1::ScanResponse {
                projects: views::scanned_projects(core, 1, |repo| repos.contains(repo)),
            })
        };
        self.driver.wait_for(read).await
    }

    /// Returns what would happen to each ticket if scans had these results.
    pub(crate) async fn forecast(&self, results: Vec<ScanResult>) -> Result<Vec<Forecast>, Status> {
        self.driver.read(|view| view.core.forecast(results)).await
    }

    pub(crate) async fn frontier_facts(
        &self,
        tickets: Vec<TicketId>,
        max_stack_depth: u32,
    ) -> Result<BTreeMap<TicketId, FrontierFacts>, Status> {
        let read = move |view: &View| {
            let facts_of = |ticket: &TicketId| FrontierFacts {
                claim: view.core.claim_on(ticket).cloned(),
                rests_on: view.core.rests_on(ticket).into_iter().cloned().collect(),
                unfit: view.core.reason_not_to_build_on(ticket, max_stack_depth),
            };
            tickets.iter().map(|ticket| (ticket.clone(), facts_of(ticket))).collect()
        };
        self.driver.read(read).await
    }

    /// Returns what an issue should now show, unless that has been posted already.
    pub(crate) async fn post_to_make(
        &self,
        ticket: TicketId,
    ) -> Result<Option<PostToMake>, Status> {
        let read = move |view: &View| {
            Some(PostToMake {
                post: view.core.post(&ticket)?.clone(),
                labels: view.core.settings().labels.clone(),
                machines: view.core.machines(),
            })
        };
        self.driver.read(read).await
    }
}
