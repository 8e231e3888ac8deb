//! Sending Git LFS files to an agent, and receiving them, under the same rights as its source.

use agb_git::{LargeFile, Mirror};
use agb_model::{AdHocId, TaskId};
use agb_proto::pack;
use agb_proto::v1::{FetchLargeFileRequest, FetchLargeFileResponse, UploadLargeFileRequest};
use anyhow::Result;
use futures_util::{StreamExt, stream};
use tonic::codegen::BoxStream;
use tonic::{Status, Streaming};

use super::source::{MAX_UPLOAD_BYTES, lease_of, out_of_space, revision_for, upload_error};
use crate::ServerContext;
use crate::listener::Caller;

pub(super) async fn send(
    server: &ServerContext,
    caller: &Caller,
    request: FetchLargeFileRequest,
) -> Result<BoxStream<FetchLargeFileResponse>> {
    let agent = caller.speaking_as(request.agent.parse()?)?;
    let repo = match request.ad_hoc {
        Some(ad_hoc) => {
            server.repos.get(&revision_for(server, agent, AdHocId(ad_hoc)).await?.repo).await?
        }
        None => lease_of(server, agent, TaskId(request.task)).await?.2,
    };
    stream_file(&repo.mirror, &request.file.parse()?, |data| FetchLargeFileResponse { data })
}

/// Streams a file. The stream is empty if the mirror lacks it.
pub(super) fn stream_file<T: 'static>(
    mirror: &Mirror,
    file: &LargeFile,
    message: fn(Vec<u8>) -> T,
) -> Result<BoxStream<T>> {
    let store = mirror.large_files();
    let content = store.has(file).then(|| store.open(file)).transpose()?;
    let chunks = stream::iter(content).flat_map(pack::chunks);
    Ok(Box::pin(chunks.map(move |chunk| Ok(message(chunk?)))))
}

pub(super) async fn receive(
    server: &ServerContext,
    caller: &Caller,
    mut incoming: Streaming<UploadLargeFileRequest>,
) -> Result<()> {
    let header = incoming.message().await?.unwrap_or_default();
    let agent = caller.speaking_as(header.agent.parse()?)?;
    let (_, _, repo) = lease_of(server, agent, TaskId(header.task)).await?;
    let mirror = &repo.mirror;
    let file: LargeFile = header.file.parse()?;
    if file.size() > MAX_UPLOAD_BYTES {
        let why = format!("a Git LFS file is over the limit of {} MiB", MAX_UPLOAD_BYTES >> 20);
        return Err(Status::invalid_argument(why).into());
    }
    let chunks = incoming.map(|request| request.map(|request| request.data));
    let stored = async { Ok(pack::collect(chunks, mirror.pack_file()?, file.size()).await?) };
    let content = stored.await.map_err(out_of_space)??;
    Ok(mirror.large_files().add(&file, content).await.map_err(upload_error)?)
}
