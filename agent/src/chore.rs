//! Doing a chore. It may use a worktree, and leaves no work in it.

use agb_model::{
    Callee, Check, Chore, ChoreId, ChoreResult, Diagnosis, Grade, Question, Rehearsal, Reply,
    Revision, Task, TaskId, Work,
};
use agb_process::KeepAwake;
use futures_util::future::join_all;
use tokio_util::sync::CancellationToken;

use crate::assignment::Assignment;
use crate::checkup::{check_git, check_providers, check_sandbox};
use crate::fault::Result;
use crate::gates::Bench;
use crate::rehearsal::{failed, rehearse};
use crate::transfer::{self, Reason};
use crate::workspace::Purpose;
use crate::{Site, confinement, provider};

struct Doing<'a> {
    site: &'a Site,
    id: ChoreId,
    stop: &'a CancellationToken,
}

pub(crate) async fn perform(
    site: &Site,
    id: ChoreId,
    chore: Chore,
    stop: &CancellationToken,
) -> ChoreResult {
    let (doing, mut result, _awake) =
        (Doing { site, id, stop }, ChoreResult::default(), KeepAwake::start());
    match chore {
        Chore::Calls { callee, question, width } => {
            let replies = doing.calls(&callee, &question, width).await;
            result.replies = replies.unwrap_or_else(|fault| vec![provider::unasked(fault)]);
        }
        Chore::Checkup(providers) => {
            result.diagnoses = vec![check_git().await, check_sandbox(site.confinement().mode())];
            result.diagnoses.extend(confinement::self_test(site, &providers, stop).await);
            result.diagnoses.extend(check_providers(&providers, Grade::Fail).await);
        }
        Chore::Rehearsal(rehearsal) => {
            let diagnoses = doing.rehearse(rehearsal).await;
            result.diagnoses = diagnoses.unwrap_or_else(|fault| vec![failed("set-up", fault)]);
        }
    }
    result
}

impl Doing<'_> {
    async fn calls(&self, callee: &Callee, question: &Question, width: u32) -> Result<Vec<Reply>> {
        let Self { site, id, stop } = *self;
        let mut place = None;
        if let Some(Revision { repo, commit }) = &question.revision {
            let workspace = site.workspaces.of(repo).await?;
            let (_, workspace) = transfer::fetch(site, Reason::Chore(id), stop, &workspace).await?;
            // With no sandbox a model may leave files, which must not come near a gate.
            let claim = site.workspaces.claim(repo, Purpose::Build, None);
            place = Some((workspace.prepare(&claim, commit).await?, claim));
        }
        let worktree = place.as_ref().map(|(worktree, _)| worktree);
        let calls = (0..width).map(|_| provider::ask(site, (callee, question), worktree, stop));
        Ok(join_all(calls).await)
    }

    async fn rehearse(&self, rehearsal: Rehearsal) -> Result<Vec<Diagnosis>> {
        let Self { site, id, stop } = *self;
        let Rehearsal { revision: Revision { repo, commit }, set_up, gates, standard } = rehearsal;
        let workspace = site.workspaces.of(&repo).await?;
        let (_, workspace) = transfer::fetch(site, Reason::Chore(id), stop, &workspace).await?;
        let claim = site.workspaces.claim(&repo, Purpose::Integration, None);

        // It is run as a check is, but no record says so and nobody is sent its log.
        let (id, slug) = (TaskId(id.0), "rehearsal".parse()?);
        let work =
            Work::Check(Check { commit: commit.clone(), base: commit.clone(), batch: Vec::new() });
        let (run, ticket) = Default::default();
        let task = Task { id, repo, slug, run, ticket, set_up, gates, standard, work };
        let folder = site.spool.new_folder(id)?;
        let assignment =
            Assignment::new(id, folder, Default::default(), stop.clone(), site.secrets())?;
        let mut bench = Bench::new((site, &assignment, &task), &workspace, &claim, commit);
        let diagnoses = rehearse(&mut bench, &workspace).await;
        assignment.folder.remove();
        diagnoses
    }
}
