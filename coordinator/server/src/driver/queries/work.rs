//! Queries about runs, tickets and their landings.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use agb_core::{Admission, Delivery, EffectId, EffectInput, Layer};
use agb_model::{
    Artifacts, Brief, Commit, Phase, Remark, RepoId, RunId, RunSpec, Source, TicketId,
};
use anyhow::{Context, Result};
use tonic::Status;

use super::Queries;
use crate::driver::View;
use crate::views;

/// What the store knows of earlier plans, to be compared with a base's history.
pub(crate) struct PlanRecords {
    /// The fingerprint of each ticket that was asked about and has been delivered.
    pub(crate) fingerprints: BTreeMap<TicketId, String>,
    /// The file of every plan's run.
    pub(crate) paths: Vec<(RunId, PathBuf)>,
}

/// Where a ticket's diff is to be read from.
pub(crate) struct DiffSource {
    pub(crate) repo: RepoId,
    pub(crate) head: Commit,
    /// The commit of the base that its pull request is on.
    pub(crate) fork_point: Option<Commit>,
    /// The whole change, as one commit.
    pub(crate) change: Commit,
    /// The change that its pull request had when the owner last looked at an earlier version.
    pub(crate) seen_before: Option<Commit>,
    /// The globs of the files that the project generates.
    pub(crate) generated: Vec<String>,
}

/// What there is of one ticket's work.
pub(crate) struct TicketWork {
    pub(crate) id: TicketId,
    pub(crate) run: RunSpec,
    pub(crate) has_merged: bool,
    /// Its latest change as one commit, unless that has merged.
    pub(crate) latest: Option<Commit>,
    /// The change that its open pull request has, as one commit.
    pub(crate) published: Option<Commit>,
    pub(crate) artifacts: Option<Box<Artifacts>>,
}

impl Queries {
    /// Waits until no run is under way.
    pub(crate) async fn wait_for_idle(&self) -> Result<(), Status> {
        self.driver.wait_for(|view| view.core.is_idle().then_some(())).await
    }

    pub(crate) async fn run_spec(&self, id: RunId) -> Result<Option<RunSpec>, Status> {
        self.driver.read(move |view| view.core.run(&id).map(|run| run.spec.clone())).await
    }

    /// Returns the admission of a run that is under way, so that it can be followed.
    pub(crate) async fn running_admission(&self, id: RunId) -> Result<Option<Admission>, Status> {
        self.driver.read(move |view| view.core.attach(&id)).await
    }

    /// Returns the briefs of a run's tickets, if it is under way.
    pub(crate) async fn running_briefs(&self, id: RunId) -> Result<Option<Vec<Brief>>, Status> {
        let read = move |view: &View| {
            let core = view.core;
            core.attach(&id)?;
            Some(core.tickets_of(&id).map(|ticket| core.brief_of(ticket).clone()).collect())
        };
        self.driver.read(read).await
    }

    pub(crate) async fn plan_records(&self, tickets: Vec<TicketId>) -> Result<PlanRecords, Status> {
        let read = move |view: &View| {
            let core = view.core;
            let fingerprints = tickets.into_iter().filter_map(|id| {
                let ticket = core.ticket(&id).filter(|ticket| ticket.delivery().is_some())?;
                Some((id, core.brief_of(ticket).fingerprint()))
            });
            let paths = core.runs().filter_map(|run| match &run.spec.source {
                Source::Plan(path) => Some((run.id.clone(), path.clone())),
                _ => None,
            });
            PlanRecords { fingerprints: fingerprints.collect(), paths: paths.collect() }
        };
        self.driver.read(read).await
    }

    /// Returns the id of the one ticket that a person means by `name`.
    pub(crate) async fn find_ticket(&self, name: String) -> Result<TicketId, Status> {
        self.driver.read(move |view| Ok(views::find_ticket(view.core, &name)?.id.clone())).await?
    }

    /// Returns the ticket whose log has the named one's output. A clump's is in its lead's.
    pub(crate) async fn log_owner(&self, name: String) -> Result<TicketId, Status> {
        let read =
            move |view: &View| Ok(view.core.lead_of(&views::find_ticket(view.core, &name)?.id));
        self.driver.read(read).await?
    }

    pub(crate) async fn is_under_way(&self, ticket: TicketId) -> Result<bool, Status> {
        self.driver.read(move |view| view.core.is_under_way(&ticket)).await
    }

    /// Returns the named ticket and the repository of its burn. It fails unless the ticket is an
    /// unfinished part of a burn that is running.
    pub(crate) async fn burn_to_unblock(&self, name: String) -> Result<(TicketId, RepoId)> {
        let read = move |view: &View| {
            let ticket = views::find_ticket(view.core, &name)?.id.clone();
            let repo = view.core.burn_to_unblock(&ticket)?.repo.clone();
            Ok((ticket, repo))
        };
        self.driver.read(read).await?
    }

    /// Returns the commits of the named ticket's pull request, or else those of its latest work.
    pub(crate) async fn diff_source(&self, name: String) -> Result<DiffSource> {
        let read = move |view: &View| {
            let ticket = views::find_ticket(view.core, &name)?;
            // A change that awaits consent is not in its pull request yet.
            let is_unpublished = view.core.standing(&ticket.id).phase == Phase::AwaitingConsent;
            let pull = view.core.pull_of(ticket).filter(|_| !is_unpublished);
            let fork_point = pull.as_ref().and_then(|pull| pull.fork_point).cloned();
            let seen_before = pull.as_ref().and_then(|pull| pull.seen_before).cloned();
            let pull_commits = pull.and_then(|pull| pull.head.zip(pull.change));
            let work = match ticket.delivery() {
                Some(Delivery::Merged { commit }) => Some(commit),
                _ => ticket.last_work.as_ref(),
            };
            let commits = pull_commits.or(work.zip(work));
            let run = views::home_run(view.core, ticket);
            let ((head, change), run) = commits.zip(run).context("it has no work to show yet")?;
            Ok(DiffSource {
                repo: run.repo.clone(),
                head: head.clone(),
                fork_point,
                change: change.clone(),
                seen_before,
                generated: run.spec.check_policy.generated.clone(),
            })
        };
        self.driver.read(read).await?
    }

    /// Returns the briefs of a ticket's clump, and the points that its present attempt has.
    pub(crate) async fn texts_of(
        &self,
        lead: TicketId,
    ) -> Result<Option<(Vec<Brief>, Vec<Remark>)>, Status> {
        self.driver.read(move |view| view.core.texts_of(&lead)).await
    }

    pub(crate) async fn work_of(&self, name: String) -> Result<TicketWork> {
        let read = move |view: &View| {
            let ticket = views::find_ticket(view.core, &name)?;
            let run = views::home_run(view.core, ticket).context("it is in no run")?;
            let published = view.core.pull_of(ticket).and_then(|pull| pull.change);
            let latest = match ticket.delivery() {
                Some(Delivery::Merged { .. }) => None,
                Some(Delivery::PullRequest(_)) => published,
                None => ticket.last_work.as_ref().or(published),
            };
            Ok(TicketWork {
                id: ticket.id.clone(),
                run: run.spec.clone(),
                has_merged: matches!(ticket.delivery(), Some(Delivery::Merged { .. })),
                latest: latest.cloned(),
                published: published.cloned(),
                artifacts: ticket
                    .judged
                    .as_ref()
                    .and_then(|judged| judged.evidence.artifacts.clone()),
            })
        };
        self.driver.read(read).await?
    }

    /// Returns what a landing effect is to do, unless it is no longer wanted.
    pub(crate) async fn effect_input(&self, id: EffectId) -> Result<Option<EffectInput>, Status> {
        self.driver.read(move |view| view.core.effect_input(id)).await
    }

    /// Returns the open pull requests that a ticket's build goes on top of, lowest first.
    pub(crate) async fn layers_under(&self, ticket: TicketId) -> Result<Vec<Layer>, Status> {
        self.driver.read(move |view| view.core.layers_under(&ticket)).await
    }

    /// Returns whether anything on record still needs a repository's mirror.
    pub(crate) async fn needs_mirror(&self, repo: RepoId) -> Result<bool, Status> {
        self.driver.read(move |view| view.core.has_use_for(&repo)).await
    }

    /// Returns the commits that the records name, which a standby must have too.
    pub(crate) async fn commits_in_use(&self) -> Result<Vec<(RepoId, BTreeSet<Commit>)>, Status> {
        self.driver.read(|view| view.core.commits_in_use()).await
    }
}
