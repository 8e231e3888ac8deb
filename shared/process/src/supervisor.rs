//! Runs jobs: starts a keeper for each, watches the limits, and cleans up after a lost keeper.
//!
//! A job is in the ledger before its keeper hears what to run. The keeper's socket is owned by the
//! future that runs the job, so dropping that future stops the job.

use std::convert::Infallible;
use std::ffi::OsStr;
use std::future::pending;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::pin::pin;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio::process::{Child, Command};
use tokio::task::{JoinHandle, spawn_blocking};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::ledger::{Entry, Ledger};
use crate::os::{self, Identity};
use crate::output::Output;
use crate::protocol::{Report, StartRequest};
use crate::tree::Tree;
use crate::{Ending, Error, Job, Stream, headroom, keeper};

/// The grace for an earlier supervisor's jobs. Nobody wants their results, and start-up waits.
const LEFTOVER_GRACE: Duration = Duration::from_secs(2);
/// How long past the grace a keeper may take before its supervisor does the work for it.
const KEEPER_TIMEOUT: Duration = Duration::from_secs(2);
/// The pause between two looks at the memory of a job that has a limit.
const MEMORY_PAUSE: Duration = Duration::from_millis(500);

#[derive(Clone, Debug)]
pub struct Supervisor {
    ledger: Ledger,
}

impl Supervisor {
    /// `ledger` is a folder, created if missing, that only this supervisor uses. First ends
    /// whatever an earlier supervisor of that folder left running, and returns when it is gone.
    pub async fn open(ledger: &Path) -> Result<Supervisor, Error> {
        let ledger = Ledger::open(ledger)?;
        let mut endings = Vec::new();
        for entry in ledger.entries()? {
            tracing::info!(entry = %entry.path.display(), "ending a job left by an earlier run");
            endings.push(end_tree(entry.processes()?, entry, LEFTOVER_GRACE));
        }
        for end_tree in endings {
            end_tree.await.map_err(io::Error::from)??;
        }
        Ok(Supervisor { ledger })
    }

    /// Returns the processes of the jobs that are running, as far as they can be read.
    pub(crate) fn pids(&self) -> Vec<u32> {
        let entries = self.ledger.entries().unwrap_or_default();
        if entries.is_empty() {
            return Vec::new();
        }
        let table = os::processes().unwrap_or_default();
        let jobs = entries.iter().filter_map(|entry| entry.processes().ok());
        jobs.flat_map(|recorded| Tree::new(recorded, None).pids_in(table.clone())).collect()
    }

    /// When this returns, no descendant of the job is alive and all its output was delivered,
    /// unless the error is [`Error::Survivors`]. If the future is dropped, or this process killed,
    /// the job is stopped as if cancelled.
    pub async fn run(
        &self,
        job: Job,
        cancel: &CancellationToken,
        on_output: impl FnMut(Stream, &[u8]) + Send,
    ) -> Result<Ending, Error> {
        if cancel.is_cancelled() {
            return Ok(Ending::Cancelled);
        }
        let entry = self.ledger.new_entry();
        let (mut output, output_ends) = Output::new(on_output)?;
        let (mut keeper, socket) = start_keeper(&entry, output_ends)?;
        let keeper_id = identify(&keeper).ok_or(Error::KeeperLost)?;
        entry.record(&keeper_id)?;

        let Outcome { report, stopped_for } =
            supervise(&job, &keeper_id, socket, cancel, &mut output).await;
        if report.is_none() {
            // The keeper is not reaped yet, so its pid still proves whose session that is.
            let mut recorded = entry.processes().unwrap_or_default();
            recorded.insert(0, keeper_id);
            let grace = if stopped_for.is_some() { Duration::ZERO } else { job.limits.grace };
            tokio::select! {
                ended = end_tree(recorded, entry, grace) => ended.map_err(io::Error::from)??,
                () = output.relay(None) => {}
            }
        }
        keeper.wait().await?;
        output.drain().await?;

        match report {
            Some(Report::Exited(code)) => Ok(Ending::Exited(code)),
            Some(Report::Signalled(signal)) => Ok(Ending::Signalled(signal)),
            Some(Report::Stopped) | None => stopped_for.ok_or(Error::KeeperLost),
            Some(Report::CannotStart(why)) => Err(Error::of_start(job.program, why.into())),
            Some(Report::CannotEnter(why)) => {
                Err(Error::CannotEnter { dir: job.dir, source: why.into() })
            }
            Some(Report::Survivors(pids)) => Err(Error::Survivors { pids }),
        }
    }
}

fn start_keeper(entry: &Entry, [stdout, stderr]: [OwnedFd; 2]) -> io::Result<(Child, UnixStream)> {
    let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
    ours.set_nonblocking(true)?;
    let ours = UnixStream::from_std(ours)?;
    let keeper = Command::new(os::own_executable()?)
        .arg0(OsStr::from_bytes(keeper::NAME.to_bytes()))
        .arg(&entry.path)
        .env_clear()
        .stdin(OwnedFd::from(theirs))
        .stdout(stdout)
        .stderr(stderr)
        .spawn()?;
    Ok((keeper, ours))
}

fn identify(child: &Child) -> Option<Identity> {
    Some(os::process(child.id()?.try_into().ok()?)?.id)
}

struct Outcome {
    /// This is `None` if the keeper died or did not answer.
    report: Option<Report>,
    /// Why the supervisor hung up, if it did.
    stopped_for: Option<Ending>,
}

/// Gives the keeper its request and relays output until it reports, hanging up at the first limit.
async fn supervise(
    job: &Job,
    keeper: &Identity,
    mut socket: UnixStream,
    cancel: &CancellationToken,
    output: &mut Output<impl FnMut(Stream, &[u8])>,
) -> Outcome {
    let (from_keeper, mut to_keeper) = socket.split();
    let mut report = pin!(Report::receive(from_keeper));
    let send_request = async {
        // This fails only if the keeper is dead, which the missing report shows as well.
        let _ = StartRequest::send(job, &mut to_keeper).await;
        pending::<Infallible>().await
    };
    // Output comes last, so that a flood of it cannot crowd out the rest.
    let reason = tokio::select! {
        biased;
        report = &mut report => return Outcome { report, stopped_for: None },
        () = cancel.cancelled() => Ending::Cancelled,
        () = sleep(job.limits.total) => Ending::TimedOut,
        () = exceed_memory(keeper, job.limits.memory_bytes) => Ending::OutOfMemory,
        never = send_request => match never {},
        () = output.relay(job.limits.silence) => Ending::Silent,
    };
    let _ = to_keeper.shutdown().await;
    let report = tokio::select! {
        biased;
        report = report => report,
        () = sleep(job.limits.grace.saturating_add(KEEPER_TIMEOUT)) => None,
        () = output.relay(None) => None,
    };
    Outcome { report, stopped_for: Some(reason) }
}

/// Returns when the processes under `keeper` have more than `limit` resident.
async fn exceed_memory(keeper: &Identity, limit: Option<u64>) {
    let Some(limit) = limit else { return pending().await };
    loop {
        sleep(MEMORY_PAUSE).await;
        let mut tree = Tree::new(vec![keeper.clone()], None);
        let measure =
            move || headroom::resident_bytes(&tree.pids_in(os::processes().unwrap_or_default()));
        if spawn_blocking(measure).await.is_ok_and(|resident| resident > limit) {
            return;
        }
    }
}

/// Ends a job without its keeper's help. Carries on even if the handle is dropped.
fn end_tree(
    recorded: Vec<Identity>,
    entry: Entry,
    grace: Duration,
) -> JoinHandle<Result<(), Error>> {
    spawn_blocking(move || {
        Tree::new(recorded, Some(entry.mark())).end(grace, |looks_empty| looks_empty)?;
        entry.remove()
    })
}
