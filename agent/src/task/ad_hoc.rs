//! Performs an ad-hoc task. It may use a worktree, and leaves no work in it.

use std::collections::BTreeSet;

use agb_model::{
    AdHocId, AdHocResult, AdHocTask, Callee, Check, Commit, Diagnosis, Grade, Question, Rehearsal,
    Reply, RepoId, Revision, Task, TaskId, Topic, Work, Workshop,
};
use agb_process::KeepAwake;
use futures_util::future::join_all;
use minijinja::context;
use tokio_util::sync::CancellationToken;

use crate::disk::workspace::Purpose;
use crate::doctor::gates::{failed, rehearse};
use crate::doctor::{check_git, check_providers, check_sandbox};
use crate::fault::Result;
use crate::gates::Bench;
use crate::knowledge::Knowledge;
use crate::link::transfer::{self, Reason};
use crate::provider::prompt;
use crate::task::assignment::Assignment;
use crate::{Site, confinement, provider};

#[derive(Clone, Copy)]
struct Doing<'a> {
    site: &'a Site,
    id: AdHocId,
    stop: &'a CancellationToken,
}

pub(crate) async fn perform(
    site: &Site,
    id: AdHocId,
    ad_hoc: AdHocTask,
    stop: &CancellationToken,
) -> AdHocResult {
    let (doing, mut result, _awake) =
        (Doing { site, id, stop }, AdHocResult::default(), KeepAwake::start());
    match ad_hoc {
        AdHocTask::Calls { callee, question, width } => {
            let replies = doing.calls(&callee, &question, width).await;
            result.replies = replies.unwrap_or_else(|fault| vec![provider::unasked(fault)]);
        }
        AdHocTask::Checkup(providers) => {
            result.diagnoses = vec![check_git().await, check_sandbox(site.confinement().mode())];
            result.diagnoses.extend(confinement::self_test(site, &providers, stop).await);
            result.diagnoses.extend(check_providers(&providers, Grade::Fail).await);
        }
        AdHocTask::Rehearsal(rehearsal) => {
            let diagnoses = doing.rehearse(rehearsal).await;
            result.diagnoses = diagnoses.unwrap_or_else(|fault| vec![failed("set-up", fault)]);
        }
    }
    result
}

impl Doing<'_> {
    async fn calls(&self, callee: &Callee, question: &Question, width: u32) -> Result<Vec<Reply>> {
        let Self { site, id, stop } = *self;
        let Some(Revision { repo, commit }) = &question.revision else {
            let calls =
                (0..width).map(|_| provider::ask(site, (callee, question), None, &[], stop));
            return Ok(join_all(calls).await);
        };
        let workspace = site.workspaces.of(repo).await?;
        let (_, workspace) = transfer::fetch(site, Reason::AdHocTask(id), stop, &workspace).await?;
        let knowledge = Knowledge::read(&workspace.mirror, commit).await?;
        let knowledge =
            knowledge.briefing(&knowledge.named_in(&question.prompt), &BTreeSet::new()).await?;
        let prompt =
            question.prompt.clone() + &prompt::render("knowledge", context! { knowledge })?;
        let question = &Question { prompt, ..question.clone() };

        // The base's set-up decides which hosts a project may reach, so code that is under review
        // must not count as the base.
        let base = match question.topic {
            Topic::Review => workspace.mirror.parent_of(commit).await.unwrap_or(commit.clone()),
            _ => commit.clone(),
        };
        let (assignment, task) = self.as_task(repo, commit, (*question.workshop).clone())?;
        let claim = site.workspaces.claim(repo, Purpose::Review, None);
        let mut bench = Bench::new((site, &assignment, &task), &workspace, &claim, base);
        let replies = async {
            let mut replies = Vec::new();
            for _ in 0..width {
                let shell = Some(bench.for_model(commit).await?);
                replies.push(
                    provider::ask(site, (callee, question), shell, &knowledge.servers, stop).await,
                );
            }
            Ok(replies)
        };
        let replies = replies.await;
        assignment.folder.remove();
        replies
    }

    async fn rehearse(&self, rehearsal: Rehearsal) -> Result<Vec<Diagnosis>> {
        let Self { site, id, stop } = *self;
        let Rehearsal { revision: Revision { repo, commit }, set_up, gates, check_policy } =
            rehearsal;
        let workspace = site.workspaces.of(&repo).await?;
        let (_, workspace) = transfer::fetch(site, Reason::AdHocTask(id), stop, &workspace).await?;
        let claim = site.workspaces.claim(&repo, Purpose::Integration, None);
        let (assignment, task) =
            self.as_task(&repo, &commit, Workshop { set_up, gates, check_policy })?;
        let mut bench = Bench::new((site, &assignment, &task), &workspace, &claim, commit);
        let diagnoses = rehearse(&mut bench, &workspace).await;
        assignment.folder.remove();
        diagnoses
    }

    /// Dresses the ad-hoc task as a check, so that its commands can be run in the same way. It has
    /// no record in the spool, and nobody is sent its log.
    fn as_task(
        &self,
        repo: &RepoId,
        commit: &Commit,
        workshop: Workshop,
    ) -> Result<(Assignment, Task)> {
        let (Self { site, id, stop }, Workshop { set_up, gates, check_policy }) = (*self, workshop);
        let (id, repo, slug) = (TaskId(id.0), repo.clone(), "chore".parse()?);
        let work =
            Work::Check(Check { commit: commit.clone(), base: commit.clone(), batch: Vec::new() });
        let (run, ticket) = Default::default();
        let task = Task { id, repo, slug, run, ticket, set_up, gates, check_policy, work };
        let folder = site.spool.new_folder(id)?;
        let assignment =
            Assignment::new(id, folder, Default::default(), stop.clone(), site.secrets())?;
        Ok((assignment, task))
    }
}
