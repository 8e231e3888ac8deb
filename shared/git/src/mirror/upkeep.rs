//! Keeping a mirror usable after a crash, and small over months.

use std::collections::BTreeSet;
use std::fs;
use std::time::{Duration, SystemTime};

use agb_model::Timestamp;
use anyhow::Result;
use walkdir::WalkDir;

use super::Mirror;
use super::pack::INCOMING;
use crate::command::Git;
use crate::disk;

/// How long work that never landed is kept.
pub const RETENTION: Duration = Duration::from_hours(30 * 24);
const KEPT_WORK: [&str; 2] = ["refs/rescue", "refs/quarantine"];
/// Every transfer adds a pack, and every lookup searches them all.
const MAX_PACKS: usize = 64;
/// A file whose modification time says when the mirror's garbage was last collected.
pub(super) const LAST_GC: &str = "agb-last-gc";

impl Mirror {
    /// Drops rescued work that is past its retention, merges the packs and refs once there are
    /// many, and frees the space of dropped work once a week. It is cheap when there is nothing to
    /// do.
    pub async fn tidy(&self) -> Result<()> {
        let Ok(_lock) = self.0.tidying.try_lock() else { return Ok(()) };
        expire_refs(|subcommand| self.git(subcommand), &KEPT_WORK).await?;

        if self.is_cluttered()? {
            // This keeps unreachable objects, since a commit being checked has no ref yet.
            self.git("repack").args(["-d", "-q", "--geometric=2"]).run().await?;
            let _lock = self.0.naming.write().await;
            self.git("pack-refs").arg("--all").run().await?;
        }

        let stamp = self.path().join(LAST_GC);
        let age = fs::metadata(&stamp).and_then(|status| status.modified()).map(|at| at.elapsed());
        if !matches!(age, Ok(Ok(age)) if age < Duration::from_hours(7 * 24)) {
            fs::File::create(stamp)?.set_modified(SystemTime::now())?;
            let _lock = self.lock_worktree_list().await;
            self.git("gc").args(["--quiet", "--prune=2.weeks.ago"]).run().await?;
            self.prune_large_files().await?;
        }
        self.close_handles();
        Ok(())
    }

    pub async fn has_kept_work(&self) -> Result<bool> {
        let first = self.git("for-each-ref").arg("--count=1").args(KEPT_WORK);
        Ok(!first.bytes().await?.is_empty())
    }

    /// Whether it has so many packs or loose tags that it should be tidied now.
    pub fn is_cluttered(&self) -> Result<bool> {
        let entries = fs::read_dir(self.path().join("objects/pack"))?.flatten();
        let packs = entries
            .filter(|entry| entry.path().extension().is_some_and(|extension| extension == "pack"));
        let loose_tags = fs::read_dir(self.path().join("refs/tags")).into_iter().flatten();
        Ok(packs.count().max(loose_tags.count()) > MAX_PACKS)
    }

    /// Removes the locks and the half-received packs of a process that was killed.
    pub(super) fn clear_leftovers(&self) -> Result<()> {
        let top = WalkDir::new(self.path()).min_depth(1).max_depth(1).into_iter();
        let nested = ["refs", "objects/info"].map(|folder| WalkDir::new(self.path().join(folder)));
        for entry in top.chain(nested.into_iter().flatten()).flatten() {
            let name = entry.file_name().to_string_lossy();
            let is_incoming =
                name.starts_with(INCOMING) && entry.path().parent() == Some(self.path());
            if name.ends_with(".lock") || is_incoming {
                disk::remove(entry.path())?;
            }
        }
        Ok(self.large_files().clear_leftovers()?)
    }

    /// Drops the Git LFS files that no ref's own commit has, once they are as old as git's garbage.
    async fn prune_large_files(&self) -> Result<()> {
        let store = self.large_files();
        if store.is_empty() {
            return Ok(());
        }
        let mut needed = BTreeSet::new();
        for commit in self.known_of(&Vec::from_iter(self.refs().await?.into_values())).await? {
            needed
                .extend(self.scan(&commit).await?.pointers.iter().map(|found| found.file.clone()));
        }
        Ok(store.prune(&needed, Duration::from_hours(14 * 24))?)
    }
}

/// Deletes the refs under `prefixes` whose commits are older than the retention period.
pub(crate) async fn expire_refs(
    git: impl Fn(&'static str) -> Git,
    prefixes: &[&str],
) -> Result<()> {
    let list = git("for-each-ref").arg("--format=%(committerdate:unix) %(refname)");
    let list = list.args(prefixes).text().await?;
    let now = Timestamp::from(SystemTime::now());
    let is_old = |seconds: &str| {
        seconds.parse().is_ok_and(|seconds: u64| {
            now.since(Timestamp(seconds.saturating_mul(1000))) > RETENTION
        })
    };
    let refs = list.lines().filter_map(|line| line.split_once(' '));
    let deletions: String =
        refs.filter(|(at, _)| is_old(at)).map(|(_, name)| format!("delete {name}\n")).collect();
    if deletions.is_empty() {
        return Ok(());
    }
    git("update-ref").arg("--stdin").input(deletions).run().await
}
