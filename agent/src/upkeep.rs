//! Keeping the agent's disk use bounded. A pass that fails shows in `status`.
//!
//! Only caches are given up for room: idle worktrees, the least recently used first. Their work is
//! in the mirror already, where it stays for its retention period whatever the budget says.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use agb_git::RETENTION;
use agb_model::Bytes;
use anyhow::Result;
use tokio::task::spawn_blocking;
use walkdir::WalkDir;

use crate::Site;
use crate::workspace::{UNSAVED, age};

const PAUSE: Duration = Duration::from_mins(10);
/// The shortest pause. It grows with the time that a pass takes, which is long on large trees.
const REST: Duration = Duration::from_secs(2);
const MAX_IDLE: Duration = Duration::from_hours(14 * 24);

pub(crate) async fn keep_tidy(site: &Site) -> ! {
    // The budget may be the coordinator's.
    _ = site.briefing.subscribe().wait_for(|it| !it.lease_ttl.is_zero()).await;
    tokio::time::sleep(REST).await;
    loop {
        let began = Instant::now();
        site.set_problem(
            "upkeep",
            tidy(site).await.err().map(|it| format!("upkeep is failing: {it:#}")),
        );
        tokio::time::sleep(REST.max(began.elapsed() * 20).min(PAUSE)).await;
        _ = tokio::time::timeout(PAUSE, site.workspaces.was_used()).await;
    }
}

async fn tidy(site: &Site) -> Result<()> {
    let (workspaces, mut outcome) = (&site.workspaces, make_room(site).await);
    for repo in workspaces.repos() {
        let tidy_one = async {
            workspaces.of(&repo).await?.mirror.tidy().await?;
            for entry in fs::read_dir(workspaces.dir().join(repo.as_str()))?.flatten() {
                let is_set_aside = entry.file_name().to_string_lossy().starts_with(UNSAVED);
                if is_set_aside && age(&entry.path()) > RETENTION {
                    spawn_blocking(move || agb_git::remove_folder(&entry.path())).await??;
                }
            }
            workspaces.remove_if_unused_for(&repo, RETENTION).await
        };
        outcome = outcome.and(tidy_one.await);
    }
    outcome
}

async fn make_room(site: &Site) -> Result<()> {
    let (workspaces, guards) = (&site.workspaces, site.guards());
    let mut used = size(workspaces.dir().to_owned()).await?;
    let is_short = |used| {
        let free = agb_process::disk_free_bytes(workspaces.dir()).map(Bytes);
        used > guards.max_work() || free.is_some_and(|it| it < guards.min_disk())
    };
    workspaces.set_crowded(is_short(used));
    for (repo, path) in workspaces.idle() {
        if (is_short(used) || age(&path) > MAX_IDLE)
            && let Some(claim) = workspaces.claim_idle(&path)
        {
            tracing::info!("removing the idle worktree {}", path.display());
            used = used - size(path).await?;
            workspaces.of(&repo).await?.worktree(&claim)?.remove().await?;
        }
    }
    Ok(())
}

async fn size(folder: PathBuf) -> Result<Bytes> {
    fn measure(folder: &Path) -> Bytes {
        let files = WalkDir::new(folder).into_iter().flatten().filter_map(|it| it.metadata().ok());
        files.map(|file| Bytes(file.blocks() * 512)).sum()
    }
    Ok(spawn_blocking(move || measure(&folder)).await?)
}
