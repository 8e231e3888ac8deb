//! What an attempt gets ready while its models are at work, so that judging need not wait for it: the
//! baseline, and the next worktrees.

use std::time::Duration;

use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use super::Attempt;
use crate::disk::prewarm::PrewarmHint;
use crate::disk::workspace::Purpose;
use crate::gates::GateRunner;
use crate::job::shell::Shell;
use crate::task::assignment::Assignment;

/// A model that is done sooner than this would only be held up.
const HEAD_START: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(super) struct Meanwhile {
    is_too_late: CancellationToken,
    under_way: Mutex<()>,
}

impl Meanwhile {
    /// Waits for what has begun, since judging needs both the baseline and its worktree.
    pub(super) async fn finish(&self) {
        self.is_too_late.cancel();
        drop(self.under_way.lock().await);
    }
}

impl Attempt<'_> {
    /// Does `work`, and gets ready meanwhile. What is not ready when `work` ends is stopped.
    pub(super) async fn getting_ready<T>(&self, work: impl Future<Output = T>) -> T {
        let aside = self.shell.assignment.aside();
        let work = async {
            let done = work.await;
            self.meanwhile.is_too_late.cancel();
            aside.stop.cancel();
            done
        };
        tokio::join!(work, Box::pin(self.get_ready(&aside))).0
    }

    async fn get_ready(&self, aside: &Assignment) {
        let Meanwhile { is_too_late, under_way } = &self.meanwhile;
        if tokio::time::timeout(HEAD_START, is_too_late.cancelled()).await.is_ok() {
            return;
        }
        let _under_way = under_way.lock().await;
        let Shell { agent, assignment, .. } = self.shell;
        let claim = agent.workspaces.claim(&self.task.repo, Purpose::Check, None);
        let base = self.base.clone();
        let mut runner = GateRunner::new(agent, aside, self.task, self.workspace, &claim, base);
        let taken = runner.take_early_baseline().await;
        assignment.count_gate_runs(aside.progress().gate_runs);
        let has_used_worktree = runner.has_worktree();
        match claim.fresh_at.clone().filter(|_| !has_used_worktree) {
            Some(commit) => claim.leave_fresh(commit),
            None => drop(claim),
        }

        // An error is not reported, since judging will meet it too.
        if let Ok(Some(runs)) = taken {
            let failure = runs.iter().find_map(|run| run.failure.as_ref());
            let result = failure.map_or("it passes", |failure| &failure.summary);
            let base = self.base.short();
            assignment.log_note(format_args!("meanwhile, the baseline of {base}: {result}"));
        }
        let purposes = [
            (!has_used_worktree).then_some(Purpose::Check),
            self.build.has_tickets_waiting.then_some(Purpose::Build),
        ];
        agent.prewarm_hint.send_replace(Some(PrewarmHint {
            repo: self.task.repo.clone(),
            base: self.base.clone(),
            purposes: purposes.into_iter().flatten().collect(),
        }));
    }
}
