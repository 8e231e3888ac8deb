//! The status as a stream of server-sent events. After the first, each has only the tickets that
//! have changed, so a phone can follow thousands.

use std::collections::HashMap;
use std::time::Duration;

use agb_proto::v1::operator_service_server::OperatorService;
use agb_proto::{LiveUpdate, v1};
use axum::extract::State;
use axum::response::Sse;
use axum::response::sse::Event;
use futures_util::{Stream, stream};

use tokio::time::{Instant, sleep_until};
use tonic::Request;

use crate::api::Operators;
use crate::clock::now;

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

pub(super) async fn stream(
    State(operators): State<Operators>,
) -> Sse<impl Stream<Item = Result<Event, axum::Error>>> {
    let next = async |(operators, mut sent, due): (Operators, Sent, Instant)| {
        sleep_until(due).await;
        let started = Instant::now();
        let update = match operators.get_status(Request::new(v1::GetStatusRequest::default())).await
        {
            Ok(status) => sent.update(status.into_inner()),
            Err(fault) => {
                LiveUpdate { fault: Some(fault.message().to_owned()), ..LiveUpdate::default() }
            }
        };
        let due = Instant::now() + (started.elapsed() * IDLE_FACTOR).clamp(MIN_PAUSE, MAX_PAUSE);
        let event = Event::default().json_data(LiveUpdate { now: now().to_string(), ..update });
        Some((event, (operators, sent, due)))
    };
    Sse::new(stream::unfold((operators, Sent::default(), Instant::now()), next))
}
