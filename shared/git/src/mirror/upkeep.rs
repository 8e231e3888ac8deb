//! Keeping a mirror usable after a crash, and small over months.

use std::fs;
use std::time::{Duration, SystemTime};

use agb_model::Timestamp;
use anyhow::Result;
use walkdir::WalkDir;

use super::Mirror;
use crate::command::Git;

/// How long work that never landed is kept.
const RETENTION: Duration = Duration::from_hours(30 * 24);
/// Every transfer adds a pack, and every lookup searches them all.
const MAX_PACKS: usize = 64;

impl Mirror {
    /// Drops rescued work that is past its retention and merges the packs, once there are many.
    pub async fn tidy(&self) -> Result<()> {
        let Ok(_turn) = self.0.tidying.try_lock() else { return Ok(()) };
        let entries = fs::read_dir(self.path().join("objects/pack"))?.flatten();
        let packs = entries.filter(|entry| entry.path().extension().is_some_and(|it| it == "pack"));
        if packs.count() <= MAX_PACKS {
            return Ok(());
        }
        expire_refs(|subcommand| self.git(subcommand), &["refs/rescue", "refs/quarantine"]).await?;
        // This keeps unreachable objects, since a commit being checked has no ref yet.
        self.git("repack").args(["-d", "-q", "--geometric=2"]).run().await?;

        let stamp = self.path().join("agb-last-gc");
        let age = fs::metadata(&stamp).and_then(|it| it.modified()).map(|at| at.elapsed());
        if !matches!(age, Ok(Ok(age)) if age < Duration::from_hours(7 * 24)) {
            fs::write(stamp, "")?;
            let _turn = self.registration_turn().await;
            self.git("gc").args(["--quiet", "--prune=2.weeks.ago"]).run().await?;
        }
        Ok(())
    }

    /// Removes the lock files of a process that was killed while it moved a ref.
    pub(super) fn clear_stale_locks(&self) -> Result<()> {
        let top = WalkDir::new(self.path()).max_depth(1).into_iter();
        for entry in top.chain(WalkDir::new(self.path().join("refs"))).flatten() {
            if entry.path().extension().is_some_and(|extension| extension == "lock") {
                fs::remove_file(entry.path())?;
            }
        }
        Ok(())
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
        seconds
            .parse()
            .is_ok_and(|it: u64| now.since(Timestamp(it.saturating_mul(1000))) > RETENTION)
    };
    let refs = list.lines().filter_map(|line| line.split_once(' '));
    let deletions: String =
        refs.filter(|(at, _)| is_old(at)).map(|(_, name)| format!("delete {name}\n")).collect();
    if deletions.is_empty() {
        return Ok(());
    }
    git("update-ref").arg("--stdin").input(deletions).run().await
}
