//! Keeping out of a commit the files that no job has changed, but that git would store differently.
//!
//! Git converts a file by its attributes whenever it reads it again. So a file that was committed
//! without that conversion, such as with CRLF under `text eol=lf`, looks edited.

use std::fs;
use std::path::Path;

use agb_model::{Commit, Tree};
use anyhow::Result;
use git2::{ObjectType, Oid};

use super::Worktree;
use crate::disk;
use crate::mirror::oid;
use crate::mirror::trees::{self, Difference};

/// A file whose blob is not the base's.
struct Edit {
    change: Difference,
    /// The hash of its bytes as they are on disk.
    on_disk: Oid,
}

impl Worktree {
    /// Gives each file the blob that it has in `base`, if it is byte for byte what a checkout of `base`
    /// writes. Returns whether that has changed the index, which was written as `tree`.
    pub(super) async fn restore_untouched(&self, base: &Commit, tree: &Tree) -> Result<bool> {
        let root = self.path.clone();
        let tree = oid(tree.as_str())?;
        let suspects = self.mirror.with_commit(base, move |repo, base| {
            let changes = trees::compare(repo, base.tree_id(), tree)?;
            let changes_rules = changes.iter().any(|file| file.path().ends_with(".gitattributes"));
            let suspect = |change: Difference| {
                let (old, new) = (change.old?, change.new?);
                let is_edit = old.is_file() && new.is_file() && old.id != new.id;
                let on_disk = is_edit.then(|| hash(&root.join(change.path())))??;
                // What git has stored as it is on disk, under the same attributes, has been edited.
                (on_disk != new.id || changes_rules).then_some(Edit { change, on_disk })
            };
            Ok(changes.into_iter().filter_map(suspect).collect::<Vec<_>>())
        });
        let suspects = suspects.await?;
        if suspects.is_empty() {
            return Ok(false);
        }

        let fresh = self.own_dir.join("agb-base-files");
        disk::remove(&fresh)?;
        fs::create_dir(&fresh)?;
        let paths: Vec<_> = suspects.iter().map(|edit| &edit.change.path[..]).collect();
        let index = self.read_base_index(base).await?;
        let write = self.git_in(&fresh, "checkout-index").env("GIT_INDEX_FILE", index);
        // A file that a filter refuses to write counts as edited.
        write.args(["-z", "--stdin"]).input(paths.join(&0)).output().await?;

        let mut entries = Vec::new();
        for Edit { change, on_disk } in &suspects {
            if let (Some(old), Some(new)) = (change.old, change.new)
                && hash(&fresh.join(change.path())) == Some(*on_disk)
            {
                entries.extend(format!("{:o} {}\t", new.mode, old.id).bytes());
                entries.extend(change.path.iter().chain(b"\0"));
            }
        }
        disk::remove(&fresh)?;
        if entries.is_empty() {
            return Ok(false);
        }
        self.git("update-index").args(["-z", "--index-info"]).input(entries).run().await?;
        Ok(true)
    }
}

fn hash(file: &Path) -> Option<Oid> {
    let is_file = file.symlink_metadata().is_ok_and(|status| status.is_file());
    is_file.then(|| Oid::hash_file(ObjectType::Blob, file).ok())?
}
