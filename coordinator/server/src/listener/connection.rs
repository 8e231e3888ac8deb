//! A connection that knows its caller, and can be cut with all its streams.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::UnixStream;
use tonic::transport::server::Connected;

use super::Caller;

trait Io: AsyncRead + AsyncWrite + Send {}
impl<T: AsyncRead + AsyncWrite + Send> Io for T {}

pub(crate) struct Connection {
    caller: Caller,
    /// This is `None` once the connection has been cut.
    io: Option<Pin<Box<dyn Io>>>,
    cut: BoxFuture<'static, ()>,
}

impl Connection {
    pub(crate) fn local(stream: UnixStream) -> Self {
        Self::new(stream, Caller::Local, std::future::pending())
    }

    pub(super) fn new(
        io: impl AsyncRead + AsyncWrite + Send + 'static,
        caller: Caller,
        cut: impl Future<Output = ()> + Send + 'static,
    ) -> Self {
        Self { caller, io: Some(Box::pin(io)), cut: cut.boxed() }
    }

    fn poll_io<T>(
        &mut self,
        cx: &mut Context,
        poll: impl FnOnce(Pin<&mut dyn Io>, &mut Context) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        self.io.take_if(|_| self.cut.poll_unpin(cx).is_ready());
        match &mut self.io {
            Some(io) => poll(io.as_mut(), cx),
            None => Poll::Ready(Err(io::ErrorKind::ConnectionAborted.into())),
        }
    }
}

/// tonic puts the caller among the extensions of each request.
impl Connected for Connection {
    type ConnectInfo = Caller;

    fn connect_info(&self) -> Caller {
        self.caller.clone()
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        self.poll_io(cx, |io, cx| io.poll_read(cx, buffer))
    }
}

impl AsyncWrite for Connection {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_io(cx, |io, cx| io.poll_write(cx, bytes))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        self.poll_io(cx, |io, cx| io.poll_flush(cx))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        self.poll_io(cx, |io, cx| io.poll_shutdown(cx))
    }
}
