//! What a supervisor and a keeper say to each other, over the socket that is the keeper's stdin.
//!
//! The supervisor sends one [`StartRequest`] and hangs up when it wants the job stopped. The keeper
//! sends one [`Report`] when everything is over. Each is a line of JSON, and the job's input
//! follows the request as raw bytes. The request stays out of the keeper's arguments and
//! environment, so that a job's `LD_PRELOAD` or `pkill -f` cannot touch the keeper.

use std::ffi::OsString;
use std::io::{self, BufRead, Write};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};

use crate::Job;

#[derive(Serialize, Deserialize)]
pub(crate) struct StartRequest {
    pub program: OsString,
    pub args: Vec<OsString>,
    /// This is not a `PathBuf`, which serde refuses unless it is UTF-8.
    pub dir: OsString,
    pub env: Vec<(OsString, OsString)>,
    pub grace: Duration,
    pub holds_stdin: bool,
    stdin_bytes: usize,
}

impl StartRequest {
    pub(crate) async fn send(job: &Job, mut to: impl AsyncWrite + Unpin) -> io::Result<()> {
        let request = StartRequest {
            program: job.program.clone(),
            args: job.args.clone(),
            dir: job.dir.clone().into(),
            env: job.env.clone().into_iter().collect(),
            grace: job.limits.grace,
            holds_stdin: job.holds_stdin,
            stdin_bytes: job.stdin.len(),
        };
        to.write_all(&to_line(&request)?).await?;
        to.write_all(&job.stdin).await
    }

    /// Reads the request and the job's input.
    pub(crate) fn receive(mut from: impl BufRead) -> io::Result<(StartRequest, Vec<u8>)> {
        let mut line = String::new();
        from.read_line(&mut line)?;
        let request: StartRequest = serde_json::from_str(&line)?;
        let mut stdin = vec![0; request.stdin_bytes];
        from.read_exact(&mut stdin)?;
        Ok((request, stdin))
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Report {
    Exited(i32),
    Signalled(i32),
    /// The supervisor hung up before the job ended.
    Stopped,
    CannotStart(Refusal),
    CannotEnter(Refusal),
    Survivors(Vec<i32>),
}

impl Report {
    pub(crate) fn send(&self, mut to: impl Write) -> io::Result<()> {
        to.write_all(&to_line(self)?)
    }

    /// Reads the report. Returns `None` if the keeper died without sending one.
    pub(crate) async fn receive(from: impl AsyncRead + Unpin) -> Option<Report> {
        let mut line = String::new();
        BufReader::new(from).read_line(&mut line).await.ok()?;
        serde_json::from_str(&line).ok()
    }
}

/// An `io::Error` in transit.
#[derive(Serialize, Deserialize)]
pub(crate) enum Refusal {
    Errno(i32),
    Other(String),
}

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Refusal {
        error.raw_os_error().map_or_else(|| Refusal::Other(error.to_string()), Refusal::Errno)
    }
}

impl From<Refusal> for io::Error {
    fn from(refusal: Refusal) -> io::Error {
        match refusal {
            Refusal::Errno(code) => io::Error::from_raw_os_error(code),
            Refusal::Other(message) => io::Error::other(message),
        }
    }
}

fn to_line(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    Ok(line)
}
