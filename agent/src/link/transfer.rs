//! Fetches source from the coordinator, and uploads commits to it. Each side sends only what the
//! other lacks.

use std::collections::BTreeSet;

use agb_git::{LargeFile, Mirror, Pack, Tags, Trust, Upstream, digest_of_tags};
use agb_model::{AdHocId, Attachments, Commit, Task, TaskId, Work};
use agb_proto::remote::IdleTimeout;
use agb_proto::v1::{
    FetchLargeFileRequest, FetchRequest, FetchResponse, ShareBaselineRequest, TagList,
    UploadLargeFileRequest, UploadRequest,
};
use agb_proto::{backoff, pack, parse_all};
use anyhow::{Context, Result};
use backon::BackoffBuilder;
use futures_util::future::try_join_all;
use tokio_stream::StreamExt;
use tokio_util::sync::CancellationToken;
use tonic::{Code, Status};

use crate::AgentContext;
use crate::disk::workspace::Workspace;
use crate::fault::Fault;
use crate::link::dial::{Client, dial};

/// This ref names the newest source that the mirror was given.
const SOURCE_REF: &str = "refs/agb/source";

/// The header of a fetch has the ticket's images, and lists the tags. This leaves room for about
/// 500,000 of those.
const MAX_HEADER_BYTES: usize = 64 << 20;
const LARGE_FILES_AT_ONCE: usize = 8;

/// What entitles the agent to some source.
#[derive(Clone, Copy)]
pub(crate) enum Reason<'a> {
    Task(&'a Task),
    AdHocTask(AdHocId),
    /// An ad-hoc task that checks out this base too.
    Rehearsal(AdHocId, &'a Commit),
}

pub(crate) struct Source {
    pub(crate) tip: Commit,
    /// The workspace as it is to be used for this source.
    pub(crate) workspace: Workspace,
    pub(crate) attachments: Attachments,
}

/// Brings that source into the mirror of `workspace`, waiting out any loss of the link.
pub(crate) async fn fetch(
    agent: &AgentContext,
    reason: Reason<'_>,
    stop: &CancellationToken,
    workspace: &Workspace,
) -> crate::fault::Result<Source> {
    let (task, ad_hoc, work) = match reason {
        Reason::Task(task) => (task.id.0, None, Some(&task.work)),
        Reason::AdHocTask(ad_hoc) | Reason::Rehearsal(ad_hoc, _) => (0, Some(ad_hoc.0), None),
    };
    let (base, start) = match (work, reason) {
        (Some(Work::Check(check)), _) => (Some(&check.base), None),
        (Some(Work::Build(build)), _) => (None, build.start.as_ref()),
        (None, Reason::Rehearsal(_, base)) => (Some(base), None),
        (None, _) => (None, None),
    };
    let mirror = &workspace.mirror;
    let _lock = stop.run_until_cancelled(mirror.lock_fetches()).await.ok_or_else(Fault::stopped)?;
    let known = mirror.resolve(SOURCE_REF).await?.into_iter();
    let request = FetchRequest {
        agent: agent.name.to_string(),
        task,
        ad_hoc,
        known: known.chain(mirror.kept_submodule_commits().await?).map(String::from).collect(),
        known_tags: digest_of_tags(&mirror.tags().await?),
        base: base.map(ToString::to_string),
    };
    let download = until_answered(agent, |client| download(client, request.clone(), mirror));
    let downloaded = stop.run_until_cancelled(download).await.ok_or_else(Fault::stopped)?;
    let (mut header, pack) = downloaded.context("could not get the source")?;
    let branch = header.branch.as_deref().map(str::parse).transpose()?;
    let attachments = header.attachments.take().unwrap_or_default().into();
    let tip = store(header, pack, mirror).await?;

    let files = large_files_for(mirror, [Some(&tip), base], start).await?;
    if !files.is_empty() {
        let request = FetchLargeFileRequest {
            agent: agent.name.to_string(),
            task,
            ad_hoc,
            file: String::new(),
        };
        let download =
            until_answered(agent, |client| download_large_files(client, &request, &files, mirror));
        let downloaded = stop.run_until_cancelled(download).await.ok_or_else(Fault::stopped)?;
        downloaded.context("could not get the Git LFS files")?;
    }
    let upstream = branch.map(|branch| Upstream { branch, tip: base.unwrap_or(&tip).clone() });
    Ok(Source { tip, workspace: workspace.following(upstream), attachments })
}

/// Unpacks a download into the mirror, and returns the source's tip.
async fn store(header: FetchResponse, pack: Pack, mirror: &Mirror) -> Result<Commit> {
    let tip: Commit = header.tip.try_into()?;
    let submodules: Vec<Commit> = parse_all(&header.submodules)?;
    let tags = header.tags.map(parse_tags).transpose()?;
    let expected = submodules.iter().chain(tags.iter().flat_map(Tags::values)).chain([&tip]);
    mirror.unpack(pack, &expected.cloned().collect::<Vec<_>>(), Trust::Source).await?;
    let kept = mirror.kept_submodule_commits().await?;
    for commit in submodules.iter().filter(|commit| !kept.contains(commit)) {
        mirror.set_ref(&Mirror::submodule_ref(commit), commit).await?;
    }
    if let Some(tags) = &tags {
        mirror.set_tags(tags).await?;
    }
    mirror.set_ref(SOURCE_REF, &tip).await?;
    Ok(tip)
}

fn parse_tags(list: TagList) -> Result<Tags> {
    list.objects.into_iter().map(|(name, object)| Ok((name, object.parse()?))).collect()
}

/// Returns the Git LFS files that the mirror lacks, for checking out `commits` and applying
/// `start`.
async fn large_files_for(
    mirror: &Mirror,
    commits: [Option<&Commit>; 2],
    start: Option<&Commit>,
) -> Result<Vec<LargeFile>> {
    let store = mirror.large_files();
    let mut files = BTreeSet::new();
    for commit in commits.into_iter().flatten() {
        files.extend(mirror.large_files_in(commit).await?);
    }
    if let Some(start) = start {
        files.extend(mirror.large_files_added(start).await?);
    }
    Ok(files.into_iter().filter(|file| !store.has(file)).collect())
}

/// Uploads a commit, waiting out any loss of the link.
pub(crate) async fn upload_commit(
    agent: &AgentContext,
    task: TaskId,
    mirror: &Mirror,
    commit: &Commit,
) -> Result<()> {
    until_answered(agent, |client| upload(client, agent, task, mirror, commit)).await
}

/// Uploads a commit if that can be done now, and returns whether it was.
pub(crate) async fn offer(
    agent: &AgentContext,
    task: TaskId,
    mirror: &Mirror,
    commit: &Commit,
) -> bool {
    let uploaded = try_once(agent, |client| upload(client, agent, task, mirror, commit)).await;
    matches!(uploaded, Some(Ok(())))
}

/// Uploads a commit that has no parent, waiting out any loss of the link.
pub(crate) async fn upload_files(
    agent: &AgentContext,
    task: TaskId,
    mirror: &Mirror,
    commit: &Commit,
) -> Result<()> {
    until_answered(agent, |client| upload_pack(client, agent, task, mirror, commit, &[])).await
}

/// Gives the coordinator a baseline, or with `None` asks it for one, if that can be done now.
pub(crate) async fn share_baseline(
    agent: &AgentContext,
    task: TaskId,
    key: String,
    baseline: Option<Vec<u8>>,
) -> Option<Vec<u8>> {
    let request =
        ShareBaselineRequest { agent: agent.name.to_string(), task: task.0, key, baseline };
    let answer = try_once(agent, async |mut client: Client| client.share_baseline(request).await);
    answer.await?.ok()?.into_inner().baseline
}

async fn download(
    client: Client,
    request: FetchRequest,
    mirror: &Mirror,
) -> Result<(FetchResponse, Pack)> {
    let mut client = client.max_decoding_message_size(MAX_HEADER_BYTES);
    let mut responses = client.fetch(request).await?.into_inner();
    let header = responses.message().await?.context("the coordinator sent no source")?;
    let chunks = responses.map(|response| response.map(|response| response.data));
    let data = pack::collect(chunks, mirror.pack_file()?, u64::MAX).await??;
    let shallow = parse_all(&header.shallow)?;
    Ok((header, Pack { data, shallow }))
}

/// Downloads Git LFS files. Those that came before the link was lost are not asked for again.
async fn download_large_files(
    client: Client,
    request: &FetchLargeFileRequest,
    files: &[LargeFile],
    mirror: &Mirror,
) -> Result<()> {
    let missing: Vec<_> = files.iter().filter(|file| !mirror.large_files().has(file)).collect();
    for some in missing.chunks(LARGE_FILES_AT_ONCE) {
        let mut downloads = Vec::new();
        for file in some {
            downloads.push(download_large_file(client.clone(), request, file, mirror));
        }
        try_join_all(downloads).await?;
    }
    Ok(())
}

async fn download_large_file(
    mut client: Client,
    request: &FetchLargeFileRequest,
    file: &LargeFile,
    mirror: &Mirror,
) -> Result<()> {
    let request = FetchLargeFileRequest { file: file.to_string(), ..request.clone() };
    let responses = client.fetch_large_file(request).await?.into_inner();
    let chunks = responses.map(|response| response.map(|response| response.data));
    let content = pack::collect(chunks, mirror.pack_file()?, file.size()).await??;
    // A file that only looks like an LFS pointer, such as a test's sample, has no content.
    if content.metadata()?.len() > 0 {
        mirror.large_files().add(file, content).await?;
    }
    Ok(())
}

async fn upload(
    mut client: Client,
    agent: &AgentContext,
    task: TaskId,
    mirror: &Mirror,
    commit: &Commit,
) -> Result<()> {
    let base = mirror.parent_of(commit).await?;
    let store = mirror.large_files();
    for file in mirror.large_files_between(&base, commit).await? {
        if store.has(&file) {
            let header = UploadLargeFileRequest {
                agent: agent.name.to_string(),
                task: task.0,
                file: file.to_string(),
                data: vec![],
            };
            let chunks = pack::chunks(store.open(&file)?).map_while(Result::ok);
            let chunks = chunks.map(|data| UploadLargeFileRequest { data, ..Default::default() });
            client.upload_large_file(tokio_stream::once(header).chain(chunks)).await?;
        }
    }
    upload_pack(client, agent, task, mirror, commit, &[base]).await
}

async fn upload_pack(
    mut client: Client,
    agent: &AgentContext,
    task: TaskId,
    mirror: &Mirror,
    commit: &Commit,
    known: &[Commit],
) -> Result<()> {
    let pack = mirror.pack(std::slice::from_ref(commit), known).await?;
    let header = UploadRequest {
        agent: agent.name.to_string(),
        task: task.0,
        commit: commit.to_string(),
        data: Vec::new(),
    };
    // A pack that a read error cuts short is refused by the coordinator.
    let chunks = pack::chunks(pack.data).map_while(Result::ok);
    let chunks = chunks.map(|data| UploadRequest { data, ..UploadRequest::default() });
    client.upload(tokio_stream::once(header).chain(chunks)).await?;
    Ok(())
}

/// Repeats a call until it succeeds, or fails for a reason that waiting will not cure.
async fn until_answered<T, F: Future<Output = Result<T>>>(
    agent: &AgentContext,
    call: impl Fn(Client) -> F,
) -> Result<T> {
    let mut is_linked = agent.is_linked.subscribe();
    let mut pauses = backoff().build();
    loop {
        is_linked.wait_for(|is_linked| *is_linked).await?;
        let tried = try_once(agent, &call).await;
        let why = match tried.map(|result| result.map_err(anyhow::Error::downcast::<Status>)) {
            Some(Ok(answer)) => return Ok(answer),
            Some(Err(Ok(status))) if is_refusal(&status) => anyhow::bail!("{}", status.message()),
            Some(Err(Err(own))) => return Err(own),
            Some(Err(Ok(status))) => status.message().to_owned(),
            None => "the coordinator cannot be reached".to_owned(),
        };
        let pause = pauses.next().with_context(|| why.clone())?;
        tracing::info!("a transfer failed: {why}; trying again in {} ms", pause.as_millis());
        // A new link may be to a coordinator that has been fixed, so it is tried at once.
        _ = tokio::time::timeout(pause, is_linked.changed()).await;
    }
}

/// Makes one call. Returns `None` if there is no link, or if it is lost meanwhile.
async fn try_once<F: Future>(
    agent: &AgentContext,
    call: impl FnOnce(Client) -> F,
) -> Option<F::Output> {
    let mut is_linked = agent.is_linked.subscribe();
    if !*is_linked.borrow_and_update() {
        return None;
    }
    tokio::select! {
        answer = async { Some(call(dial(agent, IdleTimeout::default()).await.ok()?).await) } => answer,
        _ = is_linked.changed() => None,
    }
}

/// Returns whether the coordinator refused the call. A broken connection comes with any of several
/// codes, but never with one of these.
fn is_refusal(status: &Status) -> bool {
    matches!(
        status.code(),
        Code::InvalidArgument | Code::PermissionDenied | Code::FailedPrecondition
    )
}
