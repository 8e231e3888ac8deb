//! The status as a stream of server-sent events. After the first, each has only the tickets that
//! have changed, so a phone can follow thousands. A ticket's log comes in the same stream, since a
//! browser opens only six connections to one host.

use std::collections::HashMap;
use std::time::Duration;

use agb_proto::v1::operator_service_server::OperatorService;
use agb_proto::{LiveRequest, LiveUpdate, LogPiece, v1};
use axum::extract::{Query, State};
use axum::response::Sse;
use axum::response::sse::Event;
use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::{Stream, stream};
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};
use tonic::Request;

use crate::api::Operators;
use crate::clock::now;
use crate::work::Cursor;

const LOG_TAIL_BYTES: u64 = 128 << 10;
const MIN_PAUSE: Duration = Duration::from_millis(500);
/// The page treats a silence of a few times this length as a lost connection.
const MAX_PAUSE: Duration = Duration::from_secs(3);
/// Between those limits, each pause is this many times as long as it took to get the status, so
/// that a viewer cannot keep the driver busy.
const IDLE_FACTOR: u32 = 10;

/// What one viewer has been sent.
#[derive(Default)]
struct Sent {
    status: Option<v1::Status>,
    tickets: HashMap<String, v1::TicketView>,
    order: Vec<String>,
}

impl Sent {
    fn update(&mut self, mut status: v1::Status) -> LiveUpdate {
        let all = std::mem::take(&mut status.tickets);
        let order: Vec<_> = all.iter().map(|ticket| ticket.full_id.clone()).collect();
        let tickets = all
            .iter()
            .filter(|ticket| self.tickets.get(&ticket.full_id) != Some(ticket))
            .cloned()
            .collect();
        let update = LiveUpdate {
            tickets,
            status: (self.status.as_ref() != Some(&status)).then(|| status.clone()),
            order: (order != self.order || self.status.is_none()).then(|| order.clone()),
            ..LiveUpdate::default()
        };
        *self =
            Self { status: Some(status), tickets: order.iter().cloned().zip(all).collect(), order };
        update
    }
}

/// One open page.
struct Viewer {
    operators: Operators,
    sent: Sent,
    /// The ticket whose log it shows, and how much of that it has had.
    log: Option<(String, Cursor)>,
    due: Instant,
    is_stopping: watch::Receiver<bool>,
    has_had_last: bool,
}

impl Viewer {
    async fn next_update(&mut self) -> Option<LiveUpdate> {
        if self.has_had_last {
            return None;
        }
        self.has_had_last =
            timeout_at(self.due, self.is_stopping.wait_for(|is_stopping| *is_stopping))
                .await
                .is_ok();
        let started = Instant::now();
        let update = match self.operators.get_status(Request::new(Default::default())).await {
            Ok(status) => self.sent.update(status.into_inner()),
            Err(fault) => {
                LiveUpdate { fault: Some(fault.message().to_owned()), ..LiveUpdate::default() }
            }
        };
        let log = self.more_log().await;
        self.due = Instant::now() + (started.elapsed() * IDLE_FACTOR).clamp(MIN_PAUSE, MAX_PAUSE);
        Some(LiveUpdate { now: now().to_string(), log, is_last: self.has_had_last, ..update })
    }

    async fn more_log(&mut self) -> Option<LogPiece> {
        let server = &self.operators.0;
        let (ticket, cursor) = self.log.as_mut()?;
        let owner = server.queries.log_owner(ticket.clone()).await.ok()?;
        let (data, follows_gap) =
            server.logs.read_latest(&owner.slug(), cursor, LOG_TAIL_BYTES).ok()?;
        (!data.is_empty()).then(|| LogPiece { data: BASE64_STANDARD.encode(data), follows_gap })
    }
}

pub(super) async fn stream(
    State(operators): State<Operators>,
    Query(request): Query<LiveRequest>,
) -> Sse<impl Stream<Item = Result<Event, axum::Error>>> {
    let viewer = Viewer {
        is_stopping: operators.0.dashboard.is_stopping.subscribe(),
        operators,
        sent: Sent::default(),
        log: request.log.map(|ticket| (ticket, Cursor::new())),
        due: Instant::now(),
        has_had_last: false,
    };
    Sse::new(stream::unfold(viewer, async |mut viewer| {
        let update = viewer.next_update().await?;
        Some((Event::default().json_data(update), viewer))
    }))
}
