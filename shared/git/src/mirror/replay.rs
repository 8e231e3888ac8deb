//! Applying one commit's change to another commit, without a working tree.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use agb_model::{Commit, Tree};
use anyhow::{Result, bail};
use git2::{Index, Oid, Repository};

use super::changes::differences;
use super::history::lossy;
use super::trees::{Leaf, index_entry};
use super::{Mirror, changelog, oid, trees};

/// The result of applying a commit's change to another commit.
#[derive(Debug, PartialEq)]
pub enum Replay {
    Clean(Tree),
    Conflict(Vec<String>),
}

impl Mirror {
    /// Applies what `commit` changed to `onto`, as git or a forge would.
    pub async fn replay(&self, commit: &Commit, onto: &Commit) -> Result<Replay> {
        self.apply(commit, onto, |_, _| Ok(())).await
    }

    /// Does the same, but takes entries that were added at one place in a changelog for no conflict.
    pub async fn rebase(&self, commit: &Commit, onto: &Commit) -> Result<Replay> {
        self.apply(commit, onto, changelog::resolve).await
    }

    /// Applies to `work` whatever has made the change `earlier` into the change `later`. Each of the
    /// three is one commit, and they may be on different bases.
    pub async fn carry_over(
        &self,
        earlier: &Commit,
        later: &Commit,
        work: &Commit,
    ) -> Result<Replay> {
        let floor = self.parent_of(later).await?;
        let earlier = match self.rebase(earlier, &floor).await? {
            Replay::Clean(tree) => self.copy(later, &tree, &floor).await?,
            conflict => return Ok(conflict),
        };
        let difference = self.copy(later, &self.tree_of(later).await?, &earlier).await?;
        self.rebase(&difference, work).await
    }

    /// Rebases all of `commit` but the files that conflict, which stay as `onto` has them. Returns
    /// the new commit and those files.
    pub async fn rebase_clean_files(
        &self,
        commit: &Commit,
        onto: &Commit,
    ) -> Result<(Commit, Vec<String>)> {
        let left_out = match self.rebase(commit, onto).await? {
            Replay::Clean(tree) => return Ok((self.copy(commit, &tree, onto).await?, Vec::new())),
            Replay::Conflict(files) => files,
        };
        let Replay::Clean(tree) = self.apply(commit, onto, keep_ours).await? else {
            bail!("{commit} still conflicts with {onto}");
        };
        Ok((self.copy(commit, &tree, onto).await?, left_out))
    }

    async fn apply(
        &self,
        commit: &Commit,
        onto: &Commit,
        resolve: fn(&Repository, &mut Index) -> Result<()>,
    ) -> Result<Replay> {
        let onto = oid(onto.as_str())?;
        self.with_commit(commit, move |repo, commit| {
            let clean = |tree: Oid| Ok(Replay::Clean(tree.to_string().parse()?));
            if commit.parent_id(0)? == onto {
                return clean(commit.tree_id());
            }
            let before = commit.parent(0)?.tree()?;
            let ours = repo.find_commit(onto)?.tree()?;
            if let Some(tree) = trees::apply(repo, &differences(repo, commit)?, &ours) {
                return clean(tree);
            }
            let mut index = repo.merge_trees(&before, &ours, &commit.tree()?, None)?;
            resolve(repo, &mut index)?;
            if !index.has_conflicts() {
                return clean(index.write_tree_to(repo)?);
            }
            let mut files = BTreeSet::new();
            for conflict in index.conflicts()? {
                let conflict = conflict?;
                let sides = [conflict.our, conflict.their, conflict.ancestor];
                files.extend(sides.into_iter().flatten().map(|entry| lossy(&entry.path)));
            }
            Ok(Replay::Conflict(files.into_iter().collect()))
        })
        .await
    }
}

/// Resolves a changelog's entries, and then every other conflict in favour of "ours".
fn keep_ours(repo: &Repository, index: &mut Index) -> Result<()> {
    changelog::resolve(repo, index)?;
    let conflicts = index.conflicts()?.collect::<Result<Vec<_>, _>>()?;
    for conflict in conflicts {
        if let Some(side) =
            [&conflict.our, &conflict.their, &conflict.ancestor].into_iter().flatten().next()
        {
            index.conflict_remove(Path::new(OsStr::from_bytes(&side.path)))?;
        }
        if let Some(ours) = conflict.our {
            index.add(&index_entry(
                &ours.path,
                Leaf { id: ours.id, mode: ours.mode.cast_signed() },
            ))?;
        }
    }
    Ok(())
}
