//! Accepting connections, on the home's socket or over TCP with a certificate. Each connection is
//! passed to the gRPC services together with the identity of its caller.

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
pub(crate) use self::tcp::{Listening, accept_tcp, advertised};

/// Carries accepted connections to the gRPC server.
pub(crate) type ConnectionQueue = mpsc::Sender<Connection>;

/// Accepting fails when the process has run out of files, and would fail again at once.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub(crate) async fn accept_local(listener: UnixListener, queue: ConnectionQueue) {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => _ = queue.send(Connection::local(stream)).await,
            Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
        }
    }
}
