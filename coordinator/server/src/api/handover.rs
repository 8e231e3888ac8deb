//! Giving a person a ticket's work, and taking theirs back.

use agb_core::HandBack;
use agb_git::{LogEntry, Mirror, Pack, Replay, Trust};
use agb_model::text::{listing, one_line};
use agb_model::{Commit, Identity};
use agb_proto::v1::{ExplainRequest, GetWorkRequest, HandBackRequest, KnownCommits, WorkPiece};
use agb_proto::{pack, parse_all};
use anyhow::{Context, Result, ensure};
use tokio_stream::StreamExt;
use tonic::Streaming;
use tonic::codegen::BoxStream;

use super::source::{MAX_UPLOAD_BYTES, base_tip};
use crate::ServerContext;
use crate::driver::queries::TicketWork;
use crate::merge::trailers::{PUBLISHED_TRAILER, is_sealed, values_of};
use crate::work::ticket_ops::TicketOp;

/// How many of the base's last commits a checkout is asked whether it has.
const KNOWN_COMMITS: usize = 1000;
/// How many of a branch's commits and authors are named.
const MAX_LISTED: usize = 20;

/// Lists the base's last commits, and the one that the ticket's work is on. The mirror has them all.
pub(super) async fn known_commits(
    server: &ServerContext,
    request: ExplainRequest,
) -> Result<KnownCommits> {
    let TicketWork { run, latest, .. } = server.queries.work_of(request.ticket).await?;
    let mirror = &server.repos.get(&run.destination.repo_id()).await?.mirror;
    let tip = base_tip(server, &run, mirror).await?;
    let mut commits = mirror.last_changes(&tip, KNOWN_COMMITS).await?;
    for commit in commits.last().cloned().iter().chain(&latest) {
        commits.extend(mirror.parent_of(commit).await.ok());
    }
    commits.push(tip);
    Ok(KnownCommits { commits: commits.into_iter().map(Into::into).collect() })
}

pub(super) async fn send(
    server: &ServerContext,
    request: GetWorkRequest,
) -> Result<BoxStream<WorkPiece>> {
    let TicketWork { id, run, latest, published, has_merged, .. } =
        server.queries.work_of(request.ticket).await?;
    let name = id.short();
    ensure!(!has_merged, "ticket {name} has merged, so its work is on {}", run.base);
    let work = latest.with_context(|| {
        format!("ticket {name} has no work yet; `agbctl why {name}` says where it stands")
    })?;
    let mirror = &server.repos.get(&run.destination.repo_id()).await?.mirror;
    ensure!(mirror.has(&work).await?, "the work of ticket {name} is no longer kept");
    let Pack { data, .. } =
        mirror.pack(std::slice::from_ref(&work), &parse_all(&request.known)?).await?;
    let header =
        WorkPiece { commit: work.into(), data: Vec::new(), published: published.map(Into::into) };
    let chunks =
        pack::chunks(data).map(|chunk| Ok(WorkPiece { data: chunk?, ..Default::default() }));
    Ok(Box::pin(tokio_stream::once(Ok(header)).chain(chunks)))
}

/// Makes one commit of a person's branch, and starts the ticket from that. Returns what to tell them.
pub(super) async fn receive(
    server: &ServerContext,
    mut incoming: Streaming<HandBackRequest>,
) -> Result<String> {
    let header = incoming.message().await?.unwrap_or_default();
    let TicketWork { id, run, latest, published, .. } =
        server.queries.work_of(header.ticket).await?;
    let mirror = &server.repos.get(&run.destination.repo_id()).await?.mirror;
    let head: Commit = header.commit.parse()?;
    let chunks = incoming.map(|request| request.map(|request| request.data));
    let data = pack::collect(chunks, mirror.pack_file()?, MAX_UPLOAD_BYTES).await??;
    mirror
        .unpack(Pack { data, shallow: Vec::new() }, std::slice::from_ref(&head), Trust::Work)
        .await?;

    let base = &run.base;
    let floor = mirror.fork_point(&head, &base_tip(server, &run, mirror).await?).await;
    let mut floor =
        floor.ok().with_context(|| format!("that branch shares no history with {base}"))?;
    // What stacked work was built on is no part of its own change.
    if let Some(latest) = &latest
        && let Ok(footing) = mirror.parent_of(latest).await
        && mirror.is_in(&floor, &footing).await?
        && mirror.is_in(&footing, &head).await?
    {
        floor = footing;
    }
    let tree = mirror.tree_of(&head).await?;
    ensure!(
        tree != mirror.tree_of(&floor).await?,
        "that branch changes nothing of {base}; commit your work to it first"
    );
    let mut work = mirror
        .commit(&tree, &floor, &Identity::of_agb(), &format!("Work on {}\n", id.slug()))
        .await?;
    let log = mirror.log_beyond(&head, &floor).await?;
    if let Some(published) = &published {
        work = with_later_pushes(work, &log, published, mirror).await?.with_context(|| {
            format!(
                "the pull request has work that this branch lacks, and the two do not merge; run \
                 `agbctl checkout {} --branch NEW`, and bring your commits over to that",
                id.short()
            )
        })?;
    }
    let mut missing = Vec::from_iter(mirror.large_files_added(&work).await?);
    missing.retain(|file| !mirror.large_files().has(file));
    ensure!(
        missing.is_empty(),
        "that branch adds Git LFS files, which cannot be handed back: {}",
        listing(&missing)
    );
    mirror.set_ref(&id.slug().rescue_ref(&work), &work).await?;
    let own = log
        .iter()
        .rev()
        .filter(|entry| entry.parents.len() == 1 && !entry.message.contains("\nAgb-"));
    let subjects = own.map(|entry| one_line(entry.message.lines().next().unwrap_or_default(), 200));
    let hand_back = HandBack {
        work,
        subjects: subjects.take(MAX_LISTED).collect(),
        credits: mirror.credits(&head, &floor).await?.into_iter().take(MAX_LISTED).collect(),
    };
    server.driver.change(TicketOp::RetryFrom(id, hand_back)).await
}

/// Returns `work` with whatever has reached the pull request since a person took the branch with this
/// `log`. It is `None` if handing the branch back would undo some of that.
async fn with_later_pushes(
    work: Commit,
    log: &[LogEntry],
    published: &Commit,
    mirror: &Mirror,
) -> Result<Option<Commit>> {
    let floor = mirror.parent_of(&work).await?;
    if let Replay::Clean(tree) = mirror.rebase(published, &floor).await? {
        for entry in log {
            if mirror.tree_of(&entry.commit).await? == tree {
                return Ok(Some(work));
            }
        }
    }
    let mut named = log.iter().flat_map(|entry| values_of(PUBLISHED_TRAILER, &entry.message));
    match named.find_map(|commit| commit.parse::<Commit>().ok()) {
        Some(taken) if mirror.has(&taken).await? => {
            match mirror.carry_over(&taken, published, &work).await? {
                Replay::Clean(tree) => Ok(Some(mirror.copy(&work, &tree, &floor).await?)),
                Replay::Conflict(_) => Ok(None),
            }
        }
        // A branch that was begun by hand may take the place of agb's own commit, and of nobody else's.
        _ => Ok(is_sealed(published, mirror).await?.then_some(work)),
    }
}
