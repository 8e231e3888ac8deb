//! The status as a stream of server-sent events. After the first, each has only the tickets that
//! have changed, so a phone can follow thousands.

use std::collections::HashMap;
use std::time::Duration;

use agb_proto::v1;
use agb_proto::v1::operator_service_server::OperatorService;
use axum::extract::State;
use axum::response::Sse;
use axum::response::sse::Event;
use futures_util::{Stream, stream};
use serde::Serialize;
use tokio::time::{Instant, sleep_until};
use tonic::Request;

use crate::api::Operators;
use crate::clock::now;

const MIN_PAUSE: Duration = Duration::from_millis(500);
/// The page takes a silence of a few times this for a lost link.
const MAX_PAUSE: Duration = Duration::from_secs(3);
/// Within those, a viewer takes no more than one part in this of the driver's time.
const IDLE_FACTOR: u32 = 10;

#[derive(Default, Serialize)]
struct Update {
    now: String,
    /// Without its tickets. Absent if it is as before.
    status: Option<v1::Status>,
    /// Those that are new or have changed.
    tickets: Vec<v1::TicketView>,
    /// The full ids of all tickets. Absent if they are as before.
    order: Option<Vec<String>>,
    /// Why the coordinator cannot say how things stand.
    fault: Option<String>,
}

/// What one viewer has been sent.
#[derive(Default)]
struct Sent {
    status: Option<v1::Status>,
    tickets: HashMap<String, v1::TicketView>,
    order: Vec<String>,
}

impl Sent {
    fn update(&mut self, mut status: v1::Status) -> Update {
        let all = std::mem::take(&mut status.tickets);
        let order: Vec<_> = all.iter().map(|it| it.full_id.clone()).collect();
        let tickets =
            all.iter().filter(|it| self.tickets.get(&it.full_id) != Some(it)).cloned().collect();
        let update = Update {
            tickets,
            status: (self.status.as_ref() != Some(&status)).then(|| status.clone()),
            order: (order != self.order || self.status.is_none()).then(|| order.clone()),
            ..Update::default()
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
            Err(fault) => Update { fault: Some(fault.message().to_owned()), ..Update::default() },
        };
        let due = Instant::now() + (started.elapsed() * IDLE_FACTOR).clamp(MIN_PAUSE, MAX_PAUSE);
        let event = Event::default().json_data(Update { now: now().to_string(), ..update });
        Some((event, (operators, sent, due)))
    };
    Sse::new(stream::unfold((operators, Sent::default(), Instant::now()), next))
}
