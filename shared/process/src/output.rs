//! Carries a job's two output streams to the caller, a chunk at a time, keeping none of it.

use std::future::pending;
use std::io;
use std::os::fd::OwnedFd;
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;
use tokio::time::timeout;

use crate::Stream;

/// A pipe holds this much.
const CHUNK_BYTES: usize = 64 * 1024;

pub(crate) struct Output<F> {
    stdout: Pipe,
    stderr: Pipe,
    deliver: F,
}

impl<F: FnMut(Stream, &[u8])> Output<F> {
    /// Makes the pipes, and returns their writing ends too: that of stdout, and then that of
    /// stderr.
    pub(crate) fn new(deliver: F) -> io::Result<(Self, [OwnedFd; 2])> {
        let (stdout, stdout_end) = Pipe::new()?;
        let (stderr, stderr_end) = Pipe::new()?;
        Ok((Output { stdout, stderr, deliver }, [stdout_end, stderr_end]))
    }

    /// Delivers output until there was none for `silence`. Dropping the future loses nothing.
    pub(crate) async fn relay(&mut self, silence: Option<Duration>) {
        while timeout(silence.unwrap_or(Duration::MAX), self.relay_chunk()).await.is_ok() {}
    }

    async fn relay_chunk(&mut self) {
        tokio::select! {
            chunk = self.stdout.next() => (self.deliver)(Stream::Stdout, chunk),
            chunk = self.stderr.next() => (self.deliver)(Stream::Stderr, chunk),
        }
    }

    /// Delivers what is in the pipes now. Waiting for their end could take for ever, because a job
    /// can hand them to a process that is not its own, such as an SSH control master.
    pub(crate) async fn drain(mut self) -> io::Result<()> {
        for (stream, mut pipe) in [(Stream::Stdout, self.stdout), (Stream::Stderr, self.stderr)] {
            let mut left_bytes =
                rustix::io::ioctl_fionread(&pipe.receiver).map_err(io::Error::from)?;
            while left_bytes > 0 {
                let chunk = pipe.next().await;
                left_bytes = left_bytes.saturating_sub(chunk.len() as u64);
                (self.deliver)(stream, chunk);
            }
        }
        Ok(())
    }
}

struct Pipe {
    receiver: Receiver,
    buffer: Vec<u8>,
}

impl Pipe {
    fn new() -> io::Result<(Pipe, OwnedFd)> {
        let (reader, writer) = io::pipe()?;
        let receiver = Receiver::from_owned_fd(reader.into())?;
        Ok((Pipe { receiver, buffer: vec![0; CHUNK_BYTES] }, writer.into()))
    }

    /// Returns the next chunk, which is never empty. A closed pipe is just silent.
    async fn next(&mut self) -> &[u8] {
        match self.receiver.read(&mut self.buffer).await {
            Ok(0) | Err(_) => pending().await,
            Ok(length) => &self.buffer[..length],
        }
    }
}
