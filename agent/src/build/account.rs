//! Keeping an attempt's write-up, and telling when a builder has only answered.

use agb_model::text::one_line;
use agb_model::{ChangeKind, Commit, Tree, WriteUp};

use super::write_up::{self, Occasion};
use super::{Attempt, RoundStart};
use crate::fault::Result;

impl Attempt<'_> {
    pub(super) fn write_up(&self) -> WriteUp {
        let reported = self.shell.assignment.progress().write_up;
        reported.map_or_else(|| self.build.write_up.clone(), |write_up| *write_up)
    }

    /// Adds a builder's `answer` to the write-up. Work that has no message yet gets its tickets' titles.
    pub(super) fn record_account(
        &self,
        answer: &str,
        start: &RoundStart,
        kind: Option<ChangeKind>,
    ) {
        let is_fix_round = self.build.start_kind.is_fix_round;
        let occasion = match start.has_work {
            false => Occasion::NewWork,
            true if is_fix_round => Occasion::FixRound,
            true => Occasion::Mending,
        };
        let mut write_up = self.write_up();
        write_up::add_answer(&mut write_up, answer, occasion, !self.build.points.is_empty());
        let titles: Vec<_> = self.build.clump.iter().map(|brief| brief.title.as_str()).collect();
        let titles = Some(one_line(&titles.join("; "), 240)).filter(|titles| !titles.is_empty());
        let message = write_up.message.take().or(titles.filter(|_| !is_fix_round));
        let message = message.filter(|_| self.task.check_policy.asks_for_message());
        // A message that has been published is left as it is, since a change to it costs a push.
        write_up.message = match is_fix_round && message == self.build.write_up.message {
            true => message,
            false => message.map(|message| self.convention.conform(&message, kind)),
        };
        if write_up != self.write_up() {
            self.shell.assignment.update(|progress| progress.write_up = Some(Box::new(write_up)));
        }
    }

    /// Returns the work that the attempt has started from, with the tree that it has put in the
    /// worktree, if that work may stand with no judging.
    pub(super) async fn accepted_start(
        &self,
        start: &RoundStart,
    ) -> Result<Option<(Commit, Tree)>> {
        let may_stand =
            self.build.start_kind.is_accepted && start.has_work && start.conflicts.is_empty();
        match self.build.start.clone().filter(|_| may_stand && start.feedback.is_some()) {
            Some(commit) => Ok(Some((commit, self.worktree_tree().await?))),
            None => Ok(None),
        }
    }

    pub(super) async fn worktree_tree(&self) -> Result<Tree> {
        Ok(self.shell.worktree.snapshot(&self.base, |_| false).await?.tree)
    }
}
