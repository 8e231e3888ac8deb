//! Sending source to an agent, and receiving its commits and baselines. The agent must have a lease
//! on the repository. To fetch source, an ad-hoc task is enough too.

use std::sync::Arc;

use agb_core::{Input, KnownIssues, Lease, LeaseKind};
use agb_git::{Mirror, Pack, Tags, Trust, digest_of_tags};
use agb_model::{
    AdHocId, AgentName, Attachments, Commit, Destination, Revision, RunSpec, TaskId, TicketId,
};
use agb_proto::v1::{FetchRequest, FetchResponse, ShareBaselineRequest, TagList, UploadRequest};
use agb_proto::{pack, parse_all};
use anyhow::Result;
use tokio_stream::StreamExt;
use tonic::codegen::BoxStream;
use tonic::{Status, Streaming};

use crate::driver::changes::EnsureWritable;
use crate::listener::Caller;
use crate::merge::Footing;
use crate::project::{Access, Repo, access};
use crate::tracker::reader::{IssueCache, Reader};
use crate::{ServerContext, learn};

pub(super) const MAX_UPLOAD_BYTES: u64 = 1 << 30;

pub(super) async fn send(
    server: &ServerContext,
    caller: &Caller,
    request: FetchRequest,
) -> Result<BoxStream<FetchResponse>> {
    let agent = caller.speaking_as(request.agent.parse()?)?;
    let mut attachments = None;
    let (repo, run, tip, start) = match request.ad_hoc {
        Some(ad_hoc) => {
            let Revision { repo, commit } = revision_for(server, agent, AdHocId(ad_hoc)).await?;
            (server.repos.get(&repo).await?, None, commit, None)
        }
        None => {
            let (lease, run, repo) = lease_of(server, agent, TaskId(request.task)).await?;
            let (tip, start) = match lease.kind {
                LeaseKind::Check { commit } => (commit, None),
                LeaseKind::Build { start, .. } => {
                    let (ticket, mirror) = (&lease.ticket, &repo.mirror);
                    let fetched = attachments_for(server, ticket, &run).await;
                    let kept = server.queries.lessons().await?;
                    let tip = base_tip(server, &run, mirror).await?;
                    let lessons =
                        learn::lessons_for_build(server, ticket, &run, kept, (mirror, &tip))
                            .await?;
                    attachments = Some(Attachments { lessons, ..fetched }.into());
                    (ground_for(server, ticket, &run, tip, mirror).await?, start)
                }
            };
            (repo, Some(run), tip, start)
        }
    };
    let mirror = &repo.mirror;
    let mut checked_out = vec![tip.clone()];
    if let Some(base) = request.base.map(Commit::try_from).transpose()?
        && mirror.is_in(&base, &tip).await.unwrap_or(false)
    {
        checked_out.push(base);
    }
    let mut submodules = Vec::new();
    for commit in &checked_out {
        // For an ad-hoc task, the command that asked for it has supplied the mirror already.
        if let Some(run) = &run {
            access::supply(server, run, mirror, commit).await?;
        }
        submodules.extend(mirror.submodule_commits(commit).await?);
    }

    let tags = Some(mirror.tags().await?).filter(|tags| digest_of_tags(tags) != request.known_tags);
    let mut wanted = [std::slice::from_ref(&tip), &submodules].concat();
    wanted.extend(tags.iter().flat_map(|tags| tags.values().cloned()));
    // Work that is past its retention is gone, and the build starts without it.
    if let Some(start) = start
        && mirror.has(&start).await?
    {
        wanted.push(start);
    }
    let branch = match run {
        Some(run) => Some(run.base),
        None => mirror.branch_at(&tip).await?,
    };
    let objects =
        |tags: Tags| tags.into_iter().map(|(name, object)| (name, object.into())).collect();
    let header = FetchResponse {
        tip: tip.into(),
        branch: branch.map(Into::into),
        tags: tags.map(|tags| TagList { objects: objects(tags) }),
        submodules: submodules.into_iter().map(Into::into).collect(),
        attachments,
        ..FetchResponse::default()
    };
    stream_pack(mirror, header, &wanted, &request.known).await
}

pub(super) async fn stream_pack(
    mirror: &Mirror,
    header: FetchResponse,
    wanted: &[Commit],
    known: &[String],
) -> Result<BoxStream<FetchResponse>> {
    let Pack { data, shallow } = mirror.pack(wanted, &parse_all(known)?).await?;
    let header = FetchResponse { shallow: shallow.into_iter().map(Into::into).collect(), ..header };
    let chunks =
        pack::chunks(data).map(|chunk| Ok(FetchResponse { data: chunk?, ..Default::default() }));
    Ok(Box::pin(tokio_stream::once(Ok(header)).chain(chunks)))
}

pub(super) async fn receive(
    server: &ServerContext,
    caller: &Caller,
    mut incoming: Streaming<UploadRequest>,
) -> Result<()> {
    let header = incoming.message().await?.unwrap_or_default();
    let (lease, run, repo) =
        lease_of(server, caller.speaking_as(header.agent.parse()?)?, TaskId(header.task)).await?;
    let mirror = &repo.mirror;
    let commit: Commit = header.commit.parse()?;

    let chunks = incoming.map(|request| request.map(|request| request.data));
    let stored = async { Ok(pack::collect(chunks, mirror.pack_file()?, MAX_UPLOAD_BYTES).await?) };
    let data = stored.await.map_err(out_of_space)??;
    let unpack = async || {
        let pack = Pack { data: data.try_clone()?, shallow: Vec::new() };
        mirror.unpack(pack, std::slice::from_ref(&commit), Trust::Work).await
    };
    let mut unpacked = unpack().await;
    // An earlier primary may have given the agent a base that this one has yet to fetch or compose.
    if unpacked.is_err()
        && lease.task.term() < lease.fence.term()
        && let Ok(tip) = base_tip(server, &run, mirror).await
        && ground_for(server, &lease.ticket, &run, tip, mirror).await.is_ok()
    {
        unpacked = unpack().await;
    }
    unpacked.map_err(upload_error)?;
    mirror
        .set_ref(&lease.ticket.slug().rescue_ref(&commit), &commit)
        .await
        .map_err(out_of_space)?;
    if mirror.is_cluttered()? {
        // An error is dropped here, because upkeep tidies too and reports it.
        let mirror = mirror.clone();
        server.spawn_until_stopped(async move { _ = mirror.tidy().await });
    }
    // If the lead is being handed over, the standby may have copied the mirror already, and the
    // agent must upload again.
    server.driver.change(EnsureWritable).await
}

/// Returns the status that has an agent keep its work and try again, since there may be room later.
pub(super) fn out_of_space(error: anyhow::Error) -> Status {
    Status::resource_exhausted(format!("could not store a pack: {error:#}"))
}

pub(super) fn upload_error(error: anyhow::Error) -> Status {
    if agb_git::is_disk_full(&error) {
        out_of_space(error)
    } else {
        Status::invalid_argument(format!("{error:#}"))
    }
}

pub(super) async fn share_baseline(
    server: &ServerContext,
    caller: &Caller,
    ShareBaselineRequest { agent, task, key, baseline }: ShareBaselineRequest,
) -> Result<Option<Vec<u8>>> {
    let (_, run, _) = lease_of(server, caller.speaking_as(agent.parse()?)?, TaskId(task)).await?;
    let baselines = server.baselines.clone();
    let repo = run.destination.repo_id();
    let share = move || match baseline {
        Some(baseline) => baselines.write(&repo, &key, &baseline).map(|()| None),
        None => Ok(baselines.read(&repo, &key)),
    };
    tokio::task::spawn_blocking(share).await?
}

pub(super) async fn revision_for(
    server: &ServerContext,
    agent: AgentName,
    ad_hoc: AdHocId,
) -> Result<Revision, Status> {
    let denied = Status::permission_denied(format!("{agent} has no such chore"));
    server.queries.ad_hoc_revision(agent, ad_hoc).await?.ok_or(denied)
}

pub(super) async fn lease_of(
    server: &ServerContext,
    agent: AgentName,
    task: TaskId,
) -> Result<(Lease, RunSpec, Arc<Repo>)> {
    let denied = Status::permission_denied(format!("{agent} has no lease on task {task}"));
    let (lease, run) = server.queries.lease(agent, task).await?.ok_or(denied)?;
    Ok((lease, run.spec, server.repos.get(&run.repo).await?))
}

/// Returns the commit that a ticket is to be built on: the base's `tip`, with the work of the open pull
/// requests that the core has chosen for it.
async fn ground_for(
    server: &ServerContext,
    ticket: &TicketId,
    run: &RunSpec,
    tip: Commit,
    mirror: &Mirror,
) -> Result<Commit> {
    let layers = server.queries.layers_under(ticket.clone()).await?;
    let project = match &run.destination {
        Destination::Forge(project) if !layers.is_empty() => project,
        _ => return Ok(tip),
    };
    let footing = match Footing::read(server, run, &layers, tip.clone(), mirror).await {
        Ok(footing) => footing,
        // If the forge does not answer, the last heads seen will do too.
        Err(_) => Footing::as_known(project, layers, tip, mirror).await?,
    };
    let ground = match (footing.compose(mirror).await?, footing.top()) {
        (Ok(composed), _) => composed,
        // A stack that conflicts with the latest base still holds together on its own.
        (Err(_), Some(top)) => top.clone(),
        (Err(clash), None) => {
            let refusal = format!("{} conflicts with the rest of its footing", clash.at);
            let input = Input::FootingClashes { ticket: ticket.clone(), at: clash.at };
            server.driver.change(input).await?;
            return Err(Status::unavailable(refusal).into());
        }
    };
    mirror.set_ref(&Mirror::footing_ref(&ground), &ground).await?;
    Ok(ground)
}

/// A build goes ahead without its attachments if the forge does not answer.
async fn attachments_for(server: &ServerContext, ticket: &TicketId, run: &RunSpec) -> Attachments {
    let Destination::Forge(project) = &run.destination else { return Attachments::default() };
    let fetch = async {
        let (briefs, points) = server.queries.texts_of(ticket.clone()).await?.unwrap_or_default();
        let labels = server.queries.settings().await?.labels;
        let forge = Access::to(server, project).await?.forge;
        let (known_issues, mut cache) = (KnownIssues::default(), IssueCache::default());
        let mut reader = Reader::new(&forge, project, &labels, &known_issues, &mut cache);
        anyhow::Ok(reader.attachments(&briefs, &points).await?)
    };
    fetch.await.unwrap_or_else(|error| {
        tracing::warn!("could not fetch what goes with {ticket}: {error:#}");
        let left_out = vec!["any images and other issues: the forge did not answer".to_owned()];
        Attachments { left_out, ..Attachments::default() }
    })
}

/// Returns the base's current tip. If a forge does not answer, the last tip seen will do to build
/// on.
pub(super) async fn base_tip(
    server: &ServerContext,
    run: &RunSpec,
    mirror: &Mirror,
) -> Result<Commit> {
    match access::fetch_base(server, run, mirror).await {
        Err(error) if matches!(run.destination, Destination::Forge(_)) => {
            mirror.resolve(&Mirror::tracking_ref(&run.base)).await?.ok_or(error)
        }
        tip => tip,
    }
}
