//! Giving a person a ticket's work, and taking theirs back.

use agb_git::{Pack, Trust};
use agb_model::text::listing;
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
use crate::work::ticket_ops::TicketOp;

/// How many of the base's last commits a checkout is asked whether it has.
const KNOWN_COMMITS: usize = 1000;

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
    let TicketWork { id, run, latest, has_merged, .. } =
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
    let header = WorkPiece { commit: work.into(), data: Vec::new() };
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
    let TicketWork { id, run, latest, .. } = server.queries.work_of(header.ticket).await?;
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
    let work = mirror
        .commit(&tree, &floor, &Identity::of_agb(), &format!("Work on {}\n", id.slug()))
        .await?;
    let mut missing = Vec::from_iter(mirror.large_files_added(&work).await?);
    missing.retain(|file| !mirror.large_files().has(file));
    ensure!(
        missing.is_empty(),
        "that branch adds Git LFS files, which cannot be handed back: {}",
        listing(&missing)
    );
    mirror.set_ref(&id.slug().rescue_ref(&work), &work).await?;
    server.driver.change(TicketOp::RetryFrom(id, work)).await
}
