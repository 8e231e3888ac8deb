//! Doing a chore. It may use a worktree, and leaves no work in it.

use agb_model::{
    Callee, Check, Chore, ChoreId, ChoreResult, Diagnosis, Grade, Question, Rehearsal, Reply,
    Revision, Standard, Task, TaskId, Work,
};
use agb_process::KeepAwake;
use futures_util::future::join_all;
use tokio_util::sync::CancellationToken;

use crate::assignment::Assignment;
use crate::checkup::{check_git, check_providers, check_sandbox};
use crate::fault::{Fault, Result};
use crate::gates::Bench;
use crate::transfer::{self, Reason};
use crate::workspace::Purpose;
use crate::{Site, provider};

/// How much of a failed command's output is shown.
const MAX_OUTPUT_LINES: usize = 3;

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
            transfer::fetch(site, Reason::Chore(id), stop, &workspace.mirror).await?;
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
        let Rehearsal { revision: Revision { repo, commit }, set_up, gates } = rehearsal;
        let workspace = site.workspaces.of(&repo).await?;
        transfer::fetch(site, Reason::Chore(id), stop, &workspace.mirror).await?;
        let claim = site.workspaces.claim(&repo, Purpose::Integration, None);

        // It is run as a check is, but no record says so and nobody is sent its log.
        let (id, slug, standard) = (TaskId(id.0), "rehearsal".parse()?, Standard::default());
        let work =
            Work::Check(Check { commit: commit.clone(), base: commit.clone(), batch: Vec::new() });
        let (run, ticket) = Default::default();
        let task = Task { id, repo, slug, run, ticket, set_up, gates, standard, work };
        let folder = site.spool.new_folder(id)?;
        let assignment =
            Assignment::new(id, folder, Default::default(), stop.clone(), site.secrets())?;
        let mut bench = Bench::new((site, &assignment, &task), &workspace, &claim, commit.clone());
        let runs = bench.run_gates(&commit, |_, _| true).await;
        assignment.folder.remove();

        let diagnoses = runs?.into_iter().zip(&task.gates.0).map(|(run, gate)| {
            let (subject, result) = (format!("{} gate", gate.name), run.result(gate));
            let tests = result.tests.map(|it| format!(", {} tests", it.passed)).unwrap_or_default();
            match run.failure {
                Some(failure) => failed(&subject, Fault(failure)),
                None => {
                    let time = result.time.as_secs_f64();
                    Diagnosis::pass(subject, format!("passed in {time:.1} s{tests}"))
                }
            }
        });
        Ok(diagnoses.collect())
    }
}

fn failed(subject: &str, Fault(failure): Fault) -> Diagnosis {
    let lines: Vec<_> = failure.evidence.lines().filter(|line| !line.trim().is_empty()).collect();
    let end = lines[lines.len().saturating_sub(MAX_OUTPUT_LINES)..].join(" | ");
    let detail = if end.is_empty() { failure.summary } else { format!("{failure}: {end}") };
    let fix = "if it passes by hand there, it may need agent.pass_env or agent.writable";
    Diagnosis::fail(subject, detail, fix)
}
