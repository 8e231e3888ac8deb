//! A question or a small change that needs no agent, whether or not a coordinator is running.
//!
//! Without one, the store is held only for the call, never while a slow reader takes the output.

use std::time::Duration;

use agb_proto::v1;
use agb_server::Coordinator;
use anyhow::Result;
use tokio::time::Instant;
use tokio_stream::StreamExt;
use tonic::{Response, Status, Streaming};

use super::{Client, Found, PATIENCE, Unreachable, client, find, is_passing, pause};
use crate::home::{Home, Lock};
use crate::settings;

/// How soon the store is read again, since a whole run may have come and gone unseen.
const STORE_PAUSE: Duration = Duration::from_secs(2);
const SOCKET_PAUSE: Duration = Duration::from_millis(100);

/// Why a stream ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum End {
    /// The coordinator had no more to say.
    Complete,
    /// There is no coordinator, and the store had no more.
    Stored,
    Lost,
}

/// The status without runs and tickets.
pub(crate) async fn brief_status(home: &Home) -> Result<v1::Status> {
    ask(home, async |client| client.get_status(v1::GetStatusRequest::brief()).await).await
}

pub(crate) async fn ask<T>(
    home: &Home,
    call: impl AsyncFn(&mut Client) -> Result<Response<T>, Status>,
) -> Result<T> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match find(home).await? {
            Found::Nobody(lock) => return Ok(recall(home, lock, call).await?.into_inner()),
            Found::Running(mut client) => match call(&mut client).await {
                Err(status) if is_passing(&status) && Instant::now() < deadline => pause().await,
                answer => return Ok(answer?.into_inner()),
            },
        }
    }
}

/// Passes each item of the stream that `open` starts to `take`.
pub(crate) async fn stream<T>(
    home: &Home,
    is_following: bool,
    open: impl AsyncFnOnce(&mut Client) -> Result<Response<Streaming<T>>, Status>,
    mut take: impl FnMut(T) -> Result<()>,
) -> Result<End> {
    let mut client = match find(home).await {
        Err(error) if is_following && error.is::<Unreachable>() => {
            tokio::time::sleep(STORE_PAUSE).await;
            return Ok(End::Lost);
        }
        Err(error) => return Err(error),
        Ok(Found::Running(client)) => client,
        Ok(Found::Nobody(lock)) => {
            let all = async |client: &mut Client| {
                open(client).await?.into_inner().collect::<Result<Vec<T>, _>>().await
            };
            recall(home, lock, all).await?.into_iter().try_for_each(take)?;
            return Ok(End::Stored);
        }
    };
    let follow = async {
        let mut items = open(&mut client).await?.into_inner();
        while let Some(item) = items.message().await? {
            take(item)?;
        }
        anyhow::Ok(End::Complete)
    };
    match follow.await {
        Err(error) if error.downcast_ref().is_some_and(is_passing) => {
            tokio::time::sleep(SOCKET_PAUSE).await;
            Ok(End::Lost)
        }
        end => end,
    }
}

/// Waits until a coordinator is running, or it is time to read the store again.
pub(crate) async fn await_news(home: &Home) {
    let deadline = Instant::now() + STORE_PAUSE;
    while Instant::now() < deadline && agb_proto::local::connect(home.path()).await.is_err() {
        tokio::time::sleep(SOCKET_PAUSE).await;
    }
}

async fn recall<T>(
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
