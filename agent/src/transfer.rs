//! Source coming from the coordinator, and commits going back. Each side sends only what the other
//! lacks.

use agb_git::{Mirror, Pack, Trust};
use agb_model::{ChoreId, Commit, TaskId};
use agb_proto::remote::Patience;
use agb_proto::v1::{FetchRequest, ShareBaselineRequest, UploadRequest};
use agb_proto::{Backoff, pack, parse_all};
use anyhow::{Context, Result};
use tokio_stream::StreamExt;
use tokio_util::sync::CancellationToken;
use tonic::{Code, Status};

use crate::Site;
use crate::dial::{Client, dial};
use crate::fault::Fault;

/// The newest source that the mirror was given.
const SOURCE_REF: &str = "refs/agb/source";

/// What entitles the agent to some source.
#[derive(Clone, Copy)]
pub(crate) enum Reason {
    Task(TaskId),
    Chore(ChoreId),
}

/// Brings that source into `mirror`, waiting out any loss of the link, and returns its tip.
pub(crate) async fn fetch(
    site: &Site,
    reason: Reason,
    stop: &CancellationToken,
    mirror: &Mirror,
) -> crate::fault::Result<Commit> {
    let _turn = stop.run_until_cancelled(mirror.fetch_turn()).await.ok_or_else(Fault::stopped)?;
    let known = mirror.resolve(SOURCE_REF).await?.into_iter().map(String::from).collect();
    let (task, chore) = match reason {
        Reason::Task(task) => (task.0, None),
        Reason::Chore(chore) => (0, Some(chore.0)),
    };
    let request = FetchRequest { agent: site.name.to_string(), task, known, chore };
    let download = until_answered(site, |client| download(client, request.clone(), mirror));
    let downloaded = stop.run_until_cancelled(download).await.ok_or_else(Fault::stopped)?;
    let (tip, pack) = downloaded.context("could not get the source")?;
    mirror.unpack(pack, std::slice::from_ref(&tip), Trust::Source).await?;
    mirror.set_ref(SOURCE_REF, &tip).await?;
    Ok(tip)
}

/// Hands in a commit, waiting out any loss of the link.
pub(crate) async fn hand_in(
    site: &Site,
    task: TaskId,
    mirror: &Mirror,
    commit: &Commit,
) -> Result<()> {
    until_answered(site, |client| upload(client, site, task, mirror, commit)).await
}

/// Hands in a commit if that can be done now, and says whether it was.
pub(crate) async fn offer(site: &Site, task: TaskId, mirror: &Mirror, commit: &Commit) -> bool {
    let uploaded = try_once(site, |client| upload(client, site, task, mirror, commit)).await;
    matches!(uploaded, Some(Ok(())))
}

/// Gives the coordinator a baseline, or with `None` asks it for one, if that can be done now.
pub(crate) async fn share_baseline(
    site: &Site,
    task: TaskId,
    key: String,
    baseline: Option<Vec<u8>>,
) -> Option<Vec<u8>> {
    let request =
        ShareBaselineRequest { agent: site.name.to_string(), task: task.0, key, baseline };
    let answer = try_once(site, async |mut client: Client| client.share_baseline(request).await);
    answer.await?.ok()?.into_inner().baseline
}

async fn download(
    mut client: Client,
    request: FetchRequest,
    mirror: &Mirror,
) -> Result<(Commit, Pack)> {
    let mut responses = client.fetch(request).await?.into_inner();
    let header = responses.message().await?.context("the coordinator sent no source")?;
    let chunks = responses.map(|response| response.map(|response| response.data));
    let data = pack::collect(chunks, mirror.pack_file()?, u64::MAX).await??;
    Ok((header.tip.try_into()?, Pack { data, shallow: parse_all(&header.shallow)? }))
}

async fn upload(
    mut client: Client,
    site: &Site,
    task: TaskId,
    mirror: &Mirror,
    commit: &Commit,
) -> Result<()> {
    let base = mirror.parent_of(commit).await?;
    let pack = mirror.pack(std::slice::from_ref(commit), &[base]).await?;
    let (agent, commit) = (site.name.to_string(), commit.to_string());
    let header = UploadRequest { agent, task: task.0, commit, data: Vec::new() };
    // A pack that a read error cuts short is refused by the coordinator.
    let chunks = pack::chunks(pack.data).map_while(Result::ok);
    let chunks = chunks.map(|data| UploadRequest { data, ..UploadRequest::default() });
    client.upload(tokio_stream::once(header).chain(chunks)).await?;
    Ok(())
}

/// Repeats a call until it succeeds, or fails for a reason that waiting will not mend.
async fn until_answered<T, F: Future<Output = Result<T>>>(
    site: &Site,
    call: impl Fn(Client) -> F,
) -> Result<T> {
    let (mut is_linked, mut backoff) = (site.is_linked.subscribe(), Backoff::default());
    loop {
        is_linked.wait_for(|is_linked| *is_linked).await?;
        let tried = try_once(site, &call).await;
        let why = match tried.map(|result| result.map_err(anyhow::Error::downcast::<Status>)) {
            Some(Ok(answer)) => return Ok(answer),
            Some(Err(Ok(status))) if is_refusal(&status) => anyhow::bail!("{}", status.message()),
            Some(Err(Err(own))) => return Err(own),
            Some(Err(Ok(status))) => status.message().to_owned(),
            None => "the coordinator cannot be reached".to_owned(),
        };
        let pause = backoff.next_pause();
        tracing::info!("a transfer failed: {why}; trying again in {} ms", pause.as_millis());
        // A new link may be to a coordinator that has been mended, so it is tried at once.
        _ = tokio::time::timeout(pause, is_linked.changed()).await;
    }
}

/// `None` if there is no link, or it is lost meanwhile.
async fn try_once<F: Future>(site: &Site, call: impl FnOnce(Client) -> F) -> Option<F::Output> {
    let mut is_linked = site.is_linked.subscribe();
    if !*is_linked.borrow_and_update() {
        return None;
    }
    tokio::select! {
        answer = async { Some(call(dial(site, Patience::default()).await.ok()?).await) } => answer,
        _ = is_linked.changed() => None,
    }
}

/// A broken connection comes with any of several codes, but never with one of these.
fn is_refusal(status: &Status) -> bool {
    matches!(
        status.code(),
        Code::InvalidArgument | Code::PermissionDenied | Code::FailedPrecondition
    )
}
