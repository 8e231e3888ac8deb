//! The streams that operators follow.
//!
//! Each one pulls from the state when its reader is ready for more. The driver never pushes, so a
//! slow reader costs it nothing.

use std::sync::Arc;
use std::time::Duration;

use agb_model::RunId;
use agb_proto::v1;
use anyhow::Result;
use futures_util::StreamExt;
use tokio::sync::mpsc;
use tokio_stream::Stream;
use tokio_stream::wrappers::ReceiverStream;
use tonic::Status;
use tonic::codegen::BoxStream;

use super::to_status;
use crate::clock::now;
use crate::persist::store::Header;
use crate::persist::{files, store};
use crate::{Host, ServerContext, views};

/// How often a run or a log is checked for news.
const POLL_INTERVAL: Duration = Duration::from_millis(50);
const LINES_AT_ONCE: usize = 32;

/// Ends `stream` when the coordinator stops, in a way that tells its reader to come back.
pub(super) fn until_stopped<T: Send + 'static>(
    server: &ServerContext,
    stream: impl Stream<Item = Result<T, Status>> + Send + 'static,
) -> BoxStream<T> {
    let stopping = server.stopping.clone();
    let stream = stream.take_until(stopping.clone().cancelled_owned());
    let ending = futures_util::stream::once(async move { stopping.is_cancelled() });
    let ending = ending.filter_map(async |is_stopping| {
        is_stopping.then(|| Err(Status::unavailable("the coordinator is stopping")))
    });
    Box::pin(stream.chain(ending))
}

/// The sending end of a stream of responses.
pub(crate) struct StreamSender<T>(mpsc::Sender<Result<T, Status>>);

impl<T> StreamSender<T> {
    pub(crate) async fn send(&self, item: T) -> Result<()> {
        self.0.send(Ok(item)).await.map_err(|_| Status::cancelled("the reader has gone").into())
    }
}

/// Returns a stream of what `produce` sends. `produce` runs for as long as somebody reads.
pub(super) fn from_producer<T: Send + 'static, F>(
    server: &Arc<ServerContext>,
    produce: impl FnOnce(Arc<ServerContext>, StreamSender<T>) -> F,
) -> BoxStream<T>
where
    F: Future<Output = Result<()>> + Send + 'static,
{
    let (sender, items) = mpsc::channel(16);
    let producing = produce(server.clone(), StreamSender(sender.clone()));
    server.spawn_until_stopped(async move {
        tokio::select! {
            () = sender.closed() => {}
            outcome = producing => if let Err(error) = outcome {
                _ = sender.send(Err(to_status(error))).await;
            }
        }
    });
    until_stopped(server, ReceiverStream::new(items))
}

pub(super) fn run_updates(server: &Arc<ServerContext>, id: RunId) -> BoxStream<v1::RunUpdate> {
    from_producer(server, async move |server, sender| {
        let mut journal_position = 0;
        let mut last = v1::RunUpdate::default();
        loop {
            let (update, position) =
                server.queries.run_update(id.clone(), journal_position).await?;
            journal_position = position;
            if update != last {
                last = v1::RunUpdate { notes: Vec::new(), ..update.clone() };
                sender.send(update).await?;
            }
            if last.report.is_some() || server.host == Host::Nobody {
                return Ok(());
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    })
}

pub(super) fn log(
    server: &Arc<ServerContext>,
    request: v1::ReadLogRequest,
) -> BoxStream<v1::LogData> {
    from_producer(server, async move |server, sender| {
        let id = server.queries.find_ticket(request.ticket).await?;
        let tail = request.tail_bytes.map(|bytes| server.logs.tail(&id.slug(), bytes));
        let mut cursor = tail.unwrap_or_default();
        loop {
            // This is asked before reading, since an agent sends all of a task's log before its
            // outcome.
            let may_grow = server.queries.is_under_way(id.clone()).await?;
            while let Some(piece) = server.logs.read_next(&id.slug(), &mut cursor)? {
                sender.send(piece).await?;
            }
            if !request.follow || !may_grow || server.host == Host::Nobody {
                return Ok(());
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    })
}

pub(super) fn lease_events(
    server: &Arc<ServerContext>,
    request: v1::WatchLeasesRequest,
) -> BoxStream<v1::LeaseEvent> {
    from_producer(server, async move |server, sender| {
        let follow = request.follow && server.host != Host::Nobody;
        let (mut events, mut position) = match request.since {
            Some(since) => (Vec::new(), since),
            None => server.queries.live_grants().await?,
        };
        loop {
            for event in &events {
                sender.send(views::lease_event(event)).await?;
            }
            events = if follow {
                server.queries.wait_for_events_after(position).await?
            } else {
                server.queries.events_after(position).await?
            };
            let Some(last) = events.last() else { return Ok(()) };
            position = last.seq;
        }
    })
}

pub(super) fn backup(server: &Arc<ServerContext>) -> BoxStream<v1::BackupPiece> {
    from_producer(server, async move |server, sender| {
        let authority = Some(files::authority(&server.home)).filter(|path| path.exists());
        let header = Header {
            format: store::FORMAT,
            made_at: now().to_string(),
            authority: authority.map(std::fs::read_to_string).transpose()?,
            settings: files::settings_text(&server.home)?,
        };
        let snapshot = server.queries.store_snapshot().await?;
        let lines = tokio::task::spawn_blocking(|| store::backup_lines(header, snapshot)).await??;
        for piece in lines.chunks(LINES_AT_ONCE) {
            sender.send(v1::BackupPiece { text: piece.concat() }).await?;
        }
        Ok(())
    })
}
