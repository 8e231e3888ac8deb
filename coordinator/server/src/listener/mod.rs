//! How callers get in: by the home's socket, or over TCP with a certificate. Each connection is
//! handed to the services with who is at its other end.

mod caller;
mod connection;
mod setting;
mod tcp;

use std::time::Duration;

use tokio::net::UnixListener;
use tokio::sync::mpsc;

pub(crate) use self::caller::Caller;
pub(crate) use self::connection::Connection;
pub(crate) use self::setting::follow_setting;
pub(crate) use self::tcp::{Listening, admit_members, advertised};

pub(crate) type ConnectionQueue = mpsc::Sender<Connection>;

/// Accepting fails when files have run out, and would fail again at once.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub(crate) async fn admit_locals(listener: UnixListener, queue: ConnectionQueue) {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => _ = queue.send(Connection::local(stream)).await,
            Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
        }
    }
}
