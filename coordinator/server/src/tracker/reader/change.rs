//! What git says of a pull request: the diff that a forge would land if it merged it now.
//!
//! That diff depends on the base as much as on the head. If the base loses a commit that the head
//! rests on, the commit becomes part of the diff.

use std::collections::{BTreeMap, BTreeSet};

use agb_git::{FileChange, Mirror, Replay};
use agb_model::{Commit, Identity};
use anyhow::Result;

use crate::merge::is_sealed;

/// The change of each head, kept from one scan to the next.
#[derive(Default)]
pub(crate) struct Changes(pub(super) BTreeMap<Commit, Change>);

pub(super) struct Change {
    /// The whole change, as one commit on `fork_point`.
    pub(super) commit: Commit,
    pub(super) fork_point: Commit,
    pub(super) is_sealed: bool,
    pub(super) files: Vec<FileChange>,
    pub(super) lines: usize,
    /// The end of each failed job's log.
    pub(super) logs: BTreeMap<u64, String>,
    /// The tip that it was last tried on, and the files in which it conflicts with that.
    conflicts: Option<(Commit, Vec<String>)>,
    /// Whether it is a clean rebase of each of these single commits.
    rebase_of_commit: BTreeMap<Commit, bool>,
    /// Whether it is a clean rebase of each of these earlier heads, taken with all that the head
    /// has and the base lacks.
    rebase_of_head: BTreeMap<Commit, bool>,
}

impl Change {
    pub(super) async fn of(head: &Commit, tip: &Commit, mirror: &Mirror) -> Result<Self> {
        let (commit, fork_point) = as_one_commit(head, tip, mirror).await?;
        Ok(Self {
            is_sealed: commit == *head && is_sealed(head, mirror).await?,
            files: mirror.changes(&commit).await?,
            lines: mirror.changed_lines(&commit).await?,
            commit,
            fork_point,
            logs: BTreeMap::new(),
            conflicts: None,
            rebase_of_commit: BTreeMap::new(),
            rebase_of_head: BTreeMap::new(),
        })
    }

    /// Returns whether this is still what `head` changes, and the mirror still has it. A pull
    /// request may stay open for longer than the mirror keeps its work.
    pub(super) async fn is_current(
        &self,
        head: &Commit,
        tip: &Commit,
        mirror: &Mirror,
    ) -> Result<bool> {
        Ok(mirror.has(head).await?
            && mirror.has(&self.commit).await?
            && mirror.fork_point(head, tip).await? == self.fork_point)
    }

    pub(super) fn paths(&self) -> BTreeSet<String> {
        self.files.iter().map(|file| file.path.clone()).collect()
    }

    pub(super) async fn conflicts_with(
        &mut self,
        tip: &Commit,
        mirror: &Mirror,
    ) -> Result<Vec<String>> {
        if let Some((_, files)) = self.conflicts.as_ref().filter(|(tried, _)| tried == tip) {
            return Ok(files.clone());
        }
        let files = match mirror.replay(&self.commit, tip).await? {
            Replay::Clean(_) => Vec::new(),
            Replay::Conflict(files) => files,
        };
        self.conflicts = Some((tip.clone(), files.clone()));
        Ok(files)
    }

    /// Returns whether replaying `commit` on this change's fork point gives exactly this change.
    pub(super) async fn is_rebase_of(&mut self, commit: &Commit, mirror: &Mirror) -> Result<bool> {
        if !self.rebase_of_commit.contains_key(commit) && mirror.has(commit).await? {
            self.rebase_of_commit.insert(commit.clone(), self.is_given_by(commit, mirror).await?);
        }
        Ok(self.rebase_of_commit.get(commit) == Some(&true))
    }

    /// Returns whether replaying all that an earlier `head` has and `tip` lacks gives exactly this
    /// change.
    pub(super) async fn is_rebase_of_head(
        &mut self,
        head: &Commit,
        tip: &Commit,
        mirror: &Mirror,
    ) -> Result<bool> {
        if !self.rebase_of_head.contains_key(head) && mirror.has(head).await? {
            let (commit, _) = as_one_commit(head, tip, mirror).await?;
            self.rebase_of_head.insert(head.clone(), self.is_given_by(&commit, mirror).await?);
        }
        Ok(self.rebase_of_head.get(head) == Some(&true))
    }

    async fn is_given_by(&self, commit: &Commit, mirror: &Mirror) -> Result<bool> {
        let replayed = mirror.replay(commit, &self.fork_point).await?;
        Ok(replayed == Replay::Clean(mirror.tree_of(&self.commit).await?))
    }
}

/// What was known of a pull request's base before this scan.
pub(super) struct EarlierBase<'a> {
    /// The commit that the pull request was on.
    pub(super) fork_point: Option<&'a Commit>,
    pub(super) tip: Option<&'a Commit>,
}

impl EarlierBase<'_> {
    /// Whether `tip` lacks a commit of the earlier base that the pull request rested on.
    pub(super) async fn is_rewritten(
        &self,
        head: &Commit,
        tip: &Commit,
        mirror: &Mirror,
    ) -> Result<bool> {
        let mut rested_on = Vec::from_iter(self.fork_point.cloned());
        // With nothing on record, a commit of agb's own still says what it was put on.
        if self.fork_point.is_none() && is_sealed(head, mirror).await? {
            rested_on.push(mirror.parent_of(head).await?);
        }
        // Its head may have taken in more of the base since it was last seen.
        if let Some(earlier) = self.tip.filter(|earlier| *earlier != tip) {
            rested_on.extend(mirror.fork_point(head, earlier).await.ok());
        }
        for commit in &rested_on {
            if !(mirror.has(commit).await? && mirror.is_in(commit, tip).await?) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// Returns what a forge would get by merging `head` into `tip`.
pub(crate) async fn merge_of(head: &Commit, tip: &Commit, mirror: &Mirror) -> Result<Replay> {
    let (commit, _) = as_one_commit(head, tip, mirror).await?;
    mirror.replay(&commit, tip).await
}

/// Returns all that `head` has and `tip` lacks as one commit, and the fork point that it is on.
async fn as_one_commit(head: &Commit, tip: &Commit, mirror: &Mirror) -> Result<(Commit, Commit)> {
    let fork_point = mirror.fork_point(head, tip).await?;
    if mirror.parent_of(head).await? == fork_point {
        return Ok((head.clone(), fork_point));
    }
    let tree = mirror.tree_of(head).await?;
    let commit = mirror.commit(&tree, &fork_point, &Identity::of_agb(), "A pull request\n").await?;
    Ok((commit, fork_point))
}
