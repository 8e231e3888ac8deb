//! A task's life on this machine: get the source, do the work in a worktree, spool the outcome and
//! deliver it. Whatever happens in between, the worktree's work is saved before it is reused.

pub(crate) mod ad_hoc;
pub(crate) mod assignment;
mod rehearsal;
pub(crate) mod spool;
pub(crate) mod table;

use agb_model::text::listing;
use agb_model::{Cause, Commit, Failure, Outcome, Progress, RepoId, Slug, Stage, Task, Work};

use crate::build::Attempt;
use crate::disk::workspace::{Claim, Purpose, Workspace};
use crate::fault::{Fault, Result};
use crate::gates::{BaselineScope, GateOutcome, GateRunner};
use crate::job::shell::Shell;
use crate::link::transfer;
use crate::link::transfer::{Reason, Source};
use crate::task::assignment::{Assignment, Report};
use crate::task::spool::{Folder, Record, State};
use crate::{AgentContext, set_up};

/// Does a task's work. Its outcome is in the spool when this returns.
pub(crate) async fn perform(agent: &AgentContext, assignment: &Assignment, task: &Task) -> Outcome {
    let (purpose, what, session) = match &task.work {
        Work::Build(build) => {
            (Purpose::Build, format!("attempt {}", build.attempt), build.session.as_ref())
        }
        Work::Check(check) => {
            (Purpose::Integration, format!("integration of {}", check.commit.short()), None)
        }
    };
    tracing::info!("starting {what}");
    assignment.log_note(format_args!("{what} on {}", agent.name));
    let workspace = match agent.workspaces.of(&task.repo).await {
        Ok(workspace) => workspace,
        Err(error) => return Outcome::Failed { failure: Fault::from(error).0, rescued: None },
    };

    let worktree = agent.workspaces.claim(
        &task.repo,
        purpose,
        session.map(|session| session.worktree.as_str()),
    );
    let mut work =
        RunningTask { agent, assignment, task, workspace: &workspace, worktree, base: None };
    let outcome = match Box::pin(work.run()).await {
        Ok(outcome) => outcome,
        Err(Fault(failure)) => work.rescue(assignment.masked(failure)).await,
    };
    let ending = match &outcome {
        Outcome::Failed { failure, .. } => &failure.summary,
        Outcome::Candidate(_) | Outcome::Passed { .. } => "passed",
    };
    tracing::info!("{what}: {ending}");
    assignment.log_note(ending);
    let done = State::Done { progress: Box::new(assignment.progress()), outcome: outcome.clone() };
    if let Err(error) = work.record(done).await {
        tracing::warn!("the result of task {} is in memory only: {error:#}", task.id);
    }
    outcome
}

struct RunningTask<'a> {
    agent: &'a AgentContext,
    assignment: &'a Assignment,
    task: &'a Task,
    workspace: &'a Workspace,
    worktree: Claim<'a>,
    /// This is set while the worktree may hold work that no commit has.
    base: Option<Commit>,
}

impl RunningTask<'_> {
    async fn run(&mut self) -> Result<Outcome> {
        let Self { agent, assignment, task, workspace, .. } = *self;
        let fetch = transfer::fetch(agent, Reason::Task(task), &assignment.stop, workspace);
        let Source { tip, workspace, attachments } = fetch.await?;
        let workspace = &workspace;
        self.record_working().await?;
        match &task.work {
            Work::Check(check) => {
                assignment.update(|progress| progress.stage = Stage::Gating);
                let base = check.base.clone();
                let mut runner =
                    GateRunner::new(agent, assignment, task, workspace, &self.worktree, base);
                let GateOutcome { results, failure, .. } = match check.batch.is_empty() {
                    true => runner.try_gates(&tip, BaselineScope::SamePlatform).await?,
                    false => {
                        assignment
                            .log_note(format_args!("it is a batch of {}", check.batch.join(", ")));
                        runner.try_batch(&tip).await?
                    }
                };
                if let Some(failure) = failure {
                    return Err(Fault(failure));
                }
                let flaky = results.into_iter().filter(|gate| gate.was_flaky);
                let flaky_gates = flaky.map(|gate| gate.name).collect();
                Ok(Outcome::Passed { platform: GateRunner::platform(), flaky_gates })
            }
            Work::Build(build) => {
                workspace.mirror.set_local_filters(&task.check_policy.local_filters)?;
                let worktree = workspace.prepare(&self.worktree, &tip).await?;
                let shell = Shell::new(agent, assignment, task, &worktree);
                set_up::for_builder(&shell, task, &tip, &tip).await?.blame_machine()?;
                self.base = Some(tip.clone());
                self.record_working().await?;
                Attempt::new(shell, task, build, workspace, tip, attachments).await?.run().await
            }
        }
    }

    async fn rescue(&self, mut failure: Failure) -> Outcome {
        let Some(base) = &self.base else { return Outcome::Failed { failure, rescued: None } };
        let rescued =
            rescue(self.workspace, &self.worktree, base, &self.task.slug, &mut failure).await;
        if let Some(work) = &rescued
            && let Ok(files) = self.workspace.mirror.changed_files(work).await
        {
            self.assignment.report_files(files);
        }
        Outcome::Failed { failure, rescued }
    }

    async fn record_working(&self) -> anyhow::Result<()> {
        self.record(State::Working { worktree: self.worktree.name(), base: self.base.clone() })
            .await
    }

    async fn record(&self, state: State) -> anyhow::Result<()> {
        let Task { id, repo, slug, .. } = self.task;
        let record = Record { task: *id, repo: repo.clone(), slug: slug.clone(), state };
        self.assignment.folder.save(&record).await
    }
}

/// Commits what an attempt left. If that fails the files are kept, and `failure` says where.
async fn rescue(
    workspace: &Workspace,
    claim: &Claim<'_>,
    base: &Commit,
    slug: &Slug,
    failure: &mut Failure,
) -> Option<Commit> {
    let saved = async {
        let stored = workspace.worktree(claim)?.snapshot(base, |_| false).await?;
        if let Some(edits) = stored.submodule_edits {
            let paths = listing(&edits.paths);
            failure.summary += &format!("; its changes in the submodule {paths} were not kept");
        }
        workspace.save(&stored.tree, base, slug).await
    };
    let saved = saved.await;
    if let Err(error) = &saved {
        tracing::warn!("could not commit the work in {}: {error:#}", claim.name());
        if let Ok(place) = workspace.set_aside(claim).await {
            failure.summary += &format!("; its files are in {}", place.display());
        }
    }
    saved.ok().flatten()
}

/// Returns the result of a task that an earlier agent left in the spool.
pub(crate) async fn salvage(
    agent: &AgentContext,
    folder: &Folder,
    record: &Record,
) -> (Progress, Outcome) {
    let (name, base) = match &record.state {
        State::Done { progress, outcome } => return ((**progress).clone(), outcome.clone()),
        State::Working { worktree, base } => (worktree, base),
    };
    let mut failure = Failure::new(Cause::LeaseLost, format!("agent {} was restarted", agent.name));
    let workspace = agent.workspaces.of(&record.repo).await;
    let claim = agent.workspaces.claim_named(&record.repo, name);
    let rescued = match (&workspace, base) {
        (Ok(workspace), Some(base)) => {
            rescue(workspace, &claim, base, &record.slug, &mut failure).await
        }
        _ => None,
    };
    let outcome = Outcome::Failed { failure, rescued };
    let state = State::Done { progress: Box::default(), outcome: outcome.clone() };
    let tidy = async {
        folder.save(&Record { state, ..record.clone() }).await?;
        // A git process of the earlier agent may still be writing there.
        workspace?.worktree(&claim)?.remove().await
    };
    if let Err(error) = tidy.await {
        tracing::warn!("could not clear up after task {}: {error:#}", record.task);
    }
    (Progress::default(), outcome)
}

/// Publishes an outcome, once the coordinator has the commit that it names.
pub(crate) async fn deliver(
    agent: &AgentContext,
    assignment: &Assignment,
    repo: &RepoId,
    outcome: Outcome,
) {
    let upload_commit = async {
        let Report { progress, was_reassigned, .. } = assignment.report();
        let is_stored = |commit| !was_reassigned && progress.checkpoint.as_ref() == Some(commit);
        let Some(commit) = outcome.commit().filter(|commit| !is_stored(commit)) else {
            return Ok(());
        };
        transfer::upload_commit(
            agent,
            assignment.id,
            &agent.workspaces.of(repo).await?.mirror,
            commit,
        )
        .await
    };
    let uploaded = upload_commit.await;
    assignment.finish(match (uploaded, outcome) {
        (Ok(()), outcome) => outcome,
        (Err(_), Outcome::Failed { failure, .. }) => Outcome::Failed { failure, rescued: None },
        (Err(error), _) => {
            let failure = Fault::from(error.context("could not hand in its work")).0;
            Outcome::Failed { failure, rescued: None }
        }
    });
}
