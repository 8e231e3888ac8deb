//! A git pack as a stream of messages, so that neither side holds one in memory.

use std::fs::File;
use std::io;

use tokio::io::AsyncWriteExt;
use tokio_stream::{Stream, StreamExt};
use tokio_util::io::ReaderStream;
use tonic::Status;

const CHUNK_BYTES: usize = 256 << 10;

pub fn chunks(file: File) -> impl Stream<Item = io::Result<Vec<u8>>> + Send {
    let reader = ReaderStream::with_capacity(tokio::fs::File::from_std(file), CHUNK_BYTES);
    reader.map(|chunk| chunk.map(Vec::from))
}

/// Writes `chunks` to `file`, refusing more than `max_bytes`. The outer error is the file's, and
/// the inner one the sender's.
pub async fn collect(
    mut chunks: impl Stream<Item = Result<Vec<u8>, Status>> + Unpin,
    file: File,
    max_bytes: u64,
) -> io::Result<Result<File, Status>> {
    let mut file = tokio::fs::File::from_std(file);
    let mut total = 0;
    while let Some(chunk) = chunks.next().await {
        let chunk = match chunk {
            Ok(chunk) => chunk,
            Err(status) => return Ok(Err(status)),
        };
        total += chunk.len() as u64;
        if total > max_bytes {
            let refusal = format!("the pack is over the limit of {} MiB", max_bytes >> 20);
            return Ok(Err(Status::invalid_argument(refusal)));
        }
        file.write_all(&chunk).await?;
    }
    file.flush().await?;
    Ok(Ok(file.into_std().await))
}
