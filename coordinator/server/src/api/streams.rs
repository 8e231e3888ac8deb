//! The streams that operators follow.
//!
//! Each one pulls from the state when its reader is ready for more. The driver never pushes, so a
//! slow reader costs it nothing.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use agb_core::{LeaseChange, LeaseEvent};
use agb_model::RunId;
use agb_proto::v1;
use anyhow::{Result, ensure};
use futures_util::StreamExt;
use tokio::sync::mpsc;
use tokio_stream::Stream;
use tokio_stream::wrappers::ReceiverStream;
use tonic::Status;
use tonic::codegen::BoxStream;

use super::refusal;
use crate::clock::now;
use crate::driver::State;
use crate::persist::store::Header;
use crate::persist::{files, store};
use crate::{Host, ServerContext, views};

/// The pause between two looks at a run or a log.
const PACE: Duration = Duration::from_millis(50);
const EVENTS_AT_ONCE: usize = 256;
const LINES_AT_ONCE: usize = 32;

/// Ends `stream` when the coordinator stops, in a way that tells its reader to come back.
pub(super) fn until_stopped<T: Send + 'static>(
    server: &ServerContext,
    stream: impl Stream<Item = Result<T, Status>> + Send + 'static,
) -> BoxStream<T> {
    let stopping = server.stopping.clone();
    let stream = stream.take_until(stopping.clone().cancelled_owned());
    let farewell = futures_util::stream::once(async move { stopping.is_cancelled() });
    let farewell = farewell.filter_map(async |is_stopping| {
        is_stopping.then(|| Err(Status::unavailable("the coordinator is stopping")))
    });
    Box::pin(stream.chain(farewell))
}

pub(crate) struct StreamSender<T>(mpsc::Sender<Result<T, Status>>);

impl<T> StreamSender<T> {
    pub(crate) async fn send(&self, item: T) -> Result<()> {
        self.0.send(Ok(item)).await.map_err(|_| Status::cancelled("the reader has gone").into())
    }
}

/// The stream of what `produce` sends. It runs for as long as somebody reads.
pub(super) fn produced<T: Send + 'static, F>(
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
            produced = producing => if let Err(error) = produced {
                _ = sender.send(Err(refusal(error))).await;
            }
        }
    });
    until_stopped(server, ReceiverStream::new(items))
}

pub(super) fn run_updates(server: &Arc<ServerContext>, id: RunId) -> BoxStream<v1::RunUpdate> {
    produced(server, async move |server, sender| {
        let (mut noted, mut last) = (0, v1::RunUpdate::default());
        loop {
            let id = id.clone();
            let update;
            (update, noted) =
                server.driver.read(move |state| run_update(state, &id, noted)).await??;
            if update != last {
                last = v1::RunUpdate { notes: Vec::new(), ..update.clone() };
                sender.send(update).await?;
            }
            if last.report.is_some() || server.host == Host::Nobody {
                return Ok(());
            }
            tokio::time::sleep(PACE).await;
        }
    })
}

fn run_update(state: &State, id: &RunId, noted: usize) -> Result<(v1::RunUpdate, usize), Status> {
    let core = &state.core;
    let run = core.run(id).ok_or_else(|| Status::not_found(format!("there is no run {id}")))?;
    let (notes, noted) = state.notes_after(noted);
    let notes = notes.filter(|(ticket, note)| {
        note.at >= run.started_at && core.ticket(ticket).is_some_and(|it| it.runs.contains_key(id))
    });
    let update = v1::RunUpdate {
        run: Some(views::run(core, run)),
        foreground: core.foreground(id).into_iter().map(|it| views::ticket(core, it)).collect(),
        notes: notes.map(|(ticket, note)| views::note(ticket, note)).collect(),
        report: run.state.has_ended().then(|| views::report(core, run)),
        never_started: run.state.stop_reason().is_some() && run.never_started(),
    };
    Ok((update, noted))
}

pub(super) fn log(
    server: &Arc<ServerContext>,
    request: v1::ReadLogRequest,
) -> BoxStream<v1::LogData> {
    produced(server, async move |server, sender| {
        let find = move |state: &State| {
            views::find_ticket(&state.core, &request.ticket).map(|it| it.id.clone())
        };
        let id = server.driver.read(find).await??;
        let tail = request.tail_bytes.map(|bytes| server.logs.tail(&id.slug(), bytes));
        let mut cursor = tail.unwrap_or_default();
        loop {
            // Asked first, since an agent sends all of a task's log before its outcome.
            let own = id.clone();
            let may_grow = server.driver.read(move |state| state.core.is_under_way(&own)).await?;
            while let Some(piece) = server.logs.read_on(&id.slug(), &mut cursor)? {
                sender.send(piece).await?;
            }
            if !request.follow || !may_grow || server.host == Host::Nobody {
                return Ok(());
            }
            tokio::time::sleep(PACE).await;
        }
    })
}

pub(super) fn lease_events(
    server: &Arc<ServerContext>,
    request: v1::WatchLeasesRequest,
) -> BoxStream<v1::LeaseEvent> {
    produced(server, async move |server, sender| {
        let follow = request.follow && server.host != Host::Nobody;
        let (mut events, mut position) = match request.since {
            Some(since) => (Vec::new(), since),
            None => {
                server.driver.read(|state| (live_grants(state), state.core.last_event())).await?
            }
        };
        loop {
            for event in &events {
                sender.send(views::lease_event(event)).await?;
            }
            let next = move |state: &State| match events_after(state, position) {
                Ok(events) if events.is_empty() && follow => None,
                found => Some(found),
            };
            events = server.driver.until(next).await??;
            let Some(last) = events.last() else { return Ok(()) };
            position = last.seq;
        }
    })
}

pub(super) fn backup(server: &Arc<ServerContext>) -> BoxStream<v1::BackupPiece> {
    produced(server, async move |server, sender| {
        let authority = Some(files::authority(&server.home)).filter(|path| path.exists());
        let header = Header {
            format: store::FORMAT,
            made_at: now().to_string(),
            authority: authority.map(std::fs::read_to_string).transpose()?,
            settings: files::settings_text(&server.home)?,
        };
        let snapshot = server.driver.read(|state| state.store.snapshot()).await??;
        let lines = tokio::task::spawn_blocking(|| store::backup_lines(header, snapshot)).await??;
        for piece in lines.chunks(LINES_AT_ONCE) {
            sender.send(v1::BackupPiece { text: piece.concat() }).await?;
        }
        Ok(())
    })
}

fn events_after(state: &State, position: u64) -> Result<Vec<LeaseEvent>> {
    let (floor, last) = (state.store.event_floor()?, state.core.last_event());
    ensure!(position >= floor, "events up to {floor} are no longer kept; use --since {floor}");
    ensure!(position <= last, "there is no event {position}; the latest is {last}");
    state.store.events_after(position, EVENTS_AT_ONCE)
}

/// The events that granted the leases that are live, oldest first.
fn live_grants(state: &State) -> Vec<LeaseEvent> {
    let fences: BTreeSet<_> = state.core.live_leases().map(|lease| lease.fence).collect();
    let is_live =
        |event: &LeaseEvent| event.change == LeaseChange::Granted && fences.contains(&event.fence);
    let mut grants: Vec<_> =
        state.store.latest_events().flatten().filter(is_live).take(fences.len()).collect();
    grants.reverse();
    grants
}
