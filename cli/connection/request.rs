//! A single request that needs no agent, and so works whether or not a coordinator is running.
//!
//! If none is, the store is opened just for the call. It is never held while a slow reader takes
//! the output.

use std::time::Duration;

use agb_proto::v1;
use agb_server::Coordinator;
use anyhow::Result;
use tokio::time::Instant;
use tokio_stream::StreamExt;
use tonic::{Response, Status, Streaming};

use super::retry::retry;
use super::{Client, Found, Unreachable, client, find, is_transient};
use crate::home::{Home, Lock};
use crate::settings;

/// How soon the store is read again, since a whole run may have come and gone unseen.
const STORE_PAUSE: Duration = Duration::from_secs(2);
const SOCKET_PAUSE: Duration = Duration::from_millis(100);

/// Why a stream ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum StreamEnd {
    /// The coordinator had no more to say.
    Complete,
    /// There is no coordinator, and the store had no more.
    Stored,
    /// The connection broke before the stream was complete.
    Lost,
}

/// Returns the status without runs and tickets.
pub(crate) async fn brief_status(home: &Home) -> Result<v1::Status> {
    call_coordinator(home, async |client| client.get_status(v1::GetStatusRequest::brief()).await)
        .await
}

/// Makes one call, and repeats it if the coordinator goes away meanwhile.
pub(crate) async fn call_coordinator<T>(
    home: &Home,
    call: impl AsyncFn(&mut Client) -> Result<Response<T>, Status>,
) -> Result<T> {
    let attempt = async |_: &mut ()| match find(home).await? {
        Found::NotRunning(lock) => Ok(call_on_store(home, lock, &call).await?),
        Found::Running(mut client) => Ok(call(&mut client).await?),
    };
    Ok(retry(&mut (), attempt).await?.into_inner())
}

/// Passes each item of the stream that `open` starts to `handle`.
pub(crate) async fn read_stream<T>(
    home: &Home,
    is_following: bool,
    open: impl AsyncFnOnce(&mut Client) -> Result<Response<Streaming<T>>, Status>,
    mut handle: impl FnMut(T) -> Result<()>,
) -> Result<StreamEnd> {
    let mut client = match find(home).await {
        Err(error) if is_following && error.is::<Unreachable>() => {
            tokio::time::sleep(STORE_PAUSE).await;
            return Ok(StreamEnd::Lost);
        }
        Err(error) => return Err(error),
        Ok(Found::Running(client)) => client,
        Ok(Found::NotRunning(lock)) => {
            let all = async |client: &mut Client| {
                open(client).await?.into_inner().collect::<Result<Vec<T>, _>>().await
            };
            call_on_store(home, lock, all).await?.into_iter().try_for_each(handle)?;
            return Ok(StreamEnd::Stored);
        }
    };
    let follow = async {
        let mut items = open(&mut client).await?.into_inner();
        while let Some(item) = items.message().await? {
            handle(item)?;
        }
        anyhow::Ok(StreamEnd::Complete)
    };
    match follow.await {
        Err(error) if error.downcast_ref().is_some_and(is_transient) => {
            tokio::time::sleep(SOCKET_PAUSE).await;
            Ok(StreamEnd::Lost)
        }
        end => end,
    }
}

/// Waits until a coordinator is running, or it is time to read the store again.
pub(crate) async fn wait_for_change(home: &Home) {
    let deadline = Instant::now() + STORE_PAUSE;
    while Instant::now() < deadline && agb_proto::local::connect(home.path()).await.is_err() {
        tokio::time::sleep(SOCKET_PAUSE).await;
    }
}

/// Opens the store, makes one call on it, and closes it again.
async fn call_on_store<T>(
    home: &Home,
    _lock: Lock,
    call: impl AsyncFnOnce(&mut Client) -> Result<T, Status>,
) -> Result<T> {
    let settings = settings::load(home.path()).map_err(|error| format!("{error:#}"));
    let (coordinator, channel) = Coordinator::recall(home.path(), settings).await?;
    let answer = call(&mut client(channel)).await;
    coordinator.stop().await;
    Ok(answer?)
}
