//! Keeps the agent's disk use bounded. A pass that fails shows in `status`.
//!
//! Only what can be made again is given up for room: idle worktrees and then package caches, the
//! least recently used first. A worktree's work is in the mirror already, where it stays for its
//! retention period whatever the budget says.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use agb_git::RETENTION;
use agb_model::Bytes;
use anyhow::Result;
use tokio::task::spawn_blocking;
use walkdir::WalkDir;

use crate::AgentContext;
use crate::disk::workspace::age;

const PAUSE: Duration = Duration::from_mins(10);
/// The shortest pause. It grows with the time that a pass takes, which is long on large trees.
const MIN_PAUSE: Duration = Duration::from_secs(2);
const MAX_IDLE: Duration = Duration::from_hours(14 * 24);

pub(crate) async fn clean_periodically(agent: &AgentContext) -> ! {
    // The disk budget may come from the coordinator, so this waits for its briefing.
    _ = agent.briefing.subscribe().wait_for(|briefing| !briefing.lease_ttl.is_zero()).await;
    tokio::time::sleep(MIN_PAUSE).await;
    loop {
        let began = Instant::now();
        agent.set_problem(
            "upkeep",
            tidy(agent).await.err().map(|error| format!("upkeep is failing: {error:#}")),
        );
        tokio::time::sleep(MIN_PAUSE.max(began.elapsed() * 20).min(PAUSE)).await;
        _ = tokio::time::timeout(PAUSE, agent.workspaces.was_used()).await;
    }
}

async fn tidy(agent: &AgentContext) -> Result<()> {
    let workspaces = &agent.workspaces;
    let mut outcome = make_room(agent).await;
    for repo in workspaces.repos() {
        let clean_one = async {
            workspaces.of(&repo).await?.mirror.tidy().await?;
            workspaces.expire(&repo, RETENTION).await
        };
        outcome = outcome.and(clean_one.await);
    }
    outcome
}

async fn make_room(agent: &AgentContext) -> Result<()> {
    let workspaces = &agent.workspaces;
    let guards = agent.guards();
    workspaces.root().check()?;
    let mut used = Bytes(0);
    for dir in workspaces.dirs() {
        used = used + size(dir).await?;
    }
    let is_short = |used| {
        let free = agb_process::disk_free_bytes(&workspaces.root().path()).map(Bytes);
        used > guards.max_work() || free.is_some_and(|free| free < guards.min_disk())
    };
    workspaces.set_short_of_disk(is_short(used));
    for (repo, path) in workspaces.idle() {
        if (is_short(used) || age(&path) > MAX_IDLE)
            && let Some(claim) = workspaces.claim_idle(&repo, &path)
        {
            tracing::info!("removing the idle worktree {}", path.display());
            used = used - size(path).await?;
            workspaces.of(&repo).await?.worktree(&claim)?.remove().await?;
        }
    }
    for (repo, path) in workspaces.caches() {
        if is_short(used) || age(&path) > MAX_IDLE {
            let held = size(path.clone()).await?;
            if workspaces.remove_caches(&repo).await? {
                tracing::info!("removed the caches in {}", path.display());
                used = used - held;
            }
        }
    }
    Ok(())
}

async fn size(folder: PathBuf) -> Result<Bytes> {
    fn measure(folder: &Path) -> Bytes {
        let files =
            WalkDir::new(folder).into_iter().flatten().filter_map(|entry| entry.metadata().ok());
        // pnpm and uv link each file of their caches into every worktree.
        let names = |file: &Metadata| if file.is_file() { file.nlink().max(1) } else { 1 };
        files.map(|file| Bytes(file.blocks() * 512 / names(&file))).sum()
    }
    Ok(spawn_blocking(move || measure(&folder)).await?)
}
