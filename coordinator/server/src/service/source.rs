//! Source going out to an agent, and its commits and baselines coming in. Each needs a lease on
//! the repository, or for source a chore.

use std::sync::Arc;

use agb_core::{Duty, Lease};
use agb_git::{Mirror, Pack, Trust};
use agb_model::{AgentName, ChoreId, Commit, Destination, Revision, RunSpec, TaskId};
use agb_proto::v1::{FetchRequest, FetchResponse, ShareBaselineRequest, UploadRequest};
use agb_proto::{pack, parse_all};
use anyhow::Result;
use tokio_stream::StreamExt;
use tonic::codegen::BoxStream;
use tonic::{Status, Streaming};

use crate::door::Caller;
use crate::repos::Repo;
use crate::{Fleet, access};

const MAX_UPLOAD_BYTES: u64 = 1 << 30;

pub(super) async fn send(
    fleet: &Fleet,
    caller: &Caller,
    request: FetchRequest,
) -> Result<BoxStream<FetchResponse>> {
    let agent = caller.speaking_as(request.agent.parse()?)?;
    let (repo, tip, start) = match request.chore {
        Some(chore) => {
            let Revision { repo, commit } = revision_for(fleet, agent, ChoreId(chore)).await?;
            (fleet.repos.get(&repo).await?, commit, None)
        }
        None => {
            let (lease, run, repo) = lease_of(fleet, agent, TaskId(request.task)).await?;
            let (tip, start) = match lease.duty {
                Duty::Check { commit } => (commit, None),
                Duty::Build { start, .. } => (base_tip(fleet, &run, &repo.mirror).await?, start),
            };
            (repo, tip, start)
        }
    };
    let mirror = &repo.mirror;
    let mut wanted = vec![tip];
    // Work that is past its retention is gone, and the build starts without it.
    if let Some(start) = start
        && mirror.has(&start).await?
    {
        wanted.push(start);
    }
    stream_pack(mirror, &wanted, &request.known).await
}

/// Its first message names the first of `wanted`.
pub(super) async fn stream_pack(
    mirror: &Mirror,
    wanted: &[Commit],
    known: &[String],
) -> Result<BoxStream<FetchResponse>> {
    let Pack { data, shallow } = mirror.pack(wanted, &parse_all(known)?).await?;
    let tip = wanted.first().map(ToString::to_string).unwrap_or_default();
    let shallow = shallow.into_iter().map(Into::into).collect();
    let header = FetchResponse { tip, shallow, data: Vec::new() };
    let chunks =
        pack::chunks(data).map(|chunk| Ok(FetchResponse { data: chunk?, ..Default::default() }));
    Ok(Box::pin(tokio_stream::once(Ok(header)).chain(chunks)))
}

pub(super) async fn receive(
    fleet: &Fleet,
    caller: &Caller,
    mut incoming: Streaming<UploadRequest>,
) -> Result<()> {
    let header = incoming.message().await?.unwrap_or_default();
    let (lease, run, repo) =
        lease_of(fleet, caller.speaking_as(header.agent.parse()?)?, TaskId(header.task)).await?;
    let (mirror, commit): (_, Commit) = (&repo.mirror, header.commit.parse()?);

    let chunks = incoming.map(|request| request.map(|request| request.data));
    let stored = async { Ok(pack::collect(chunks, mirror.pack_file()?, MAX_UPLOAD_BYTES).await?) };
    // The agent keeps the commit and tries again, since there may be room later.
    let no_room = |error: anyhow::Error| {
        Status::resource_exhausted(format!("could not store a pack: {error:#}"))
    };
    let data = stored.await.map_err(no_room)??;
    let unpack = async || {
        let pack = Pack { data: data.try_clone()?, shallow: Vec::new() };
        mirror.unpack(pack, std::slice::from_ref(&commit), Trust::Work).await
    };
    let mut unpacked = unpack().await;
    // An earlier primary may have given it a base that this one has yet to fetch.
    if unpacked.is_err()
        && lease.task.term() < lease.fence.term()
        && access::fetch_base(fleet, &run, mirror).await.is_ok()
    {
        unpacked = unpack().await;
    }
    unpacked.map_err(|error| match agb_git::is_disk_full(&error) {
        true => no_room(error),
        false => Status::invalid_argument(format!("{error:#}")),
    })?;
    mirror.set_ref(&lease.ticket.slug().rescue_ref(&commit), &commit).await.map_err(no_room)?;
    if mirror.is_cluttered()? {
        // Upkeep reports whatever goes wrong with it.
        let mirror = mirror.clone();
        fleet.spawn_until_stopped(async move { _ = mirror.tidy().await });
    }
    // If the lead is being handed over, the standby may have copied the mirror already.
    Ok(fleet.driver.change(|_| ()).await?)
}

pub(super) async fn share_baseline(
    fleet: &Fleet,
    caller: &Caller,
    ShareBaselineRequest { agent, task, key, baseline }: ShareBaselineRequest,
) -> Result<Option<Vec<u8>>> {
    let (_, run, _) = lease_of(fleet, caller.speaking_as(agent.parse()?)?, TaskId(task)).await?;
    let (baselines, repo) = (fleet.baselines.clone(), run.destination.repo_id());
    let share = move || match baseline {
        Some(baseline) => baselines.write(&repo, &key, &baseline).map(|()| None),
        None => Ok(baselines.read(&repo, &key)),
    };
    tokio::task::spawn_blocking(share).await?
}

async fn revision_for(fleet: &Fleet, agent: AgentName, chore: ChoreId) -> Result<Revision, Status> {
    let refusal = Status::permission_denied(format!("{agent} has no such chore"));
    let found = fleet.driver.read(move |it| it.core.chore_of(&agent, chore)?.revision().cloned());
    found.await?.ok_or(refusal)
}

async fn lease_of(
    fleet: &Fleet,
    agent: AgentName,
    task: TaskId,
) -> Result<(Lease, RunSpec, Arc<Repo>)> {
    let refusal = Status::permission_denied(format!("{agent} has no lease on task {task}"));
    let found = fleet.driver.read(move |state| {
        let lease = state.core.lease_of(&agent, task)?;
        Some((lease.clone(), state.core.run(&lease.run)?.clone()))
    });
    let (lease, run) = found.await?.ok_or(refusal)?;
    Ok((lease, run.spec, fleet.repos.get(&run.repo).await?))
}

/// The base as it is now. If a forge does not answer, the last tip seen will do to build on.
async fn base_tip(fleet: &Fleet, run: &RunSpec, mirror: &Mirror) -> Result<Commit> {
    match access::fetch_base(fleet, run, mirror).await {
        Err(error) if matches!(run.destination, Destination::Forge(_)) => {
            mirror.resolve(&Mirror::tracking_ref(&run.base)).await?.ok_or(error)
        }
        tip => tip,
    }
}
