//! Asks a provider what is left of its quota.

use std::path::Path;
use std::time::Duration;

use agb_model::{Callee, Reading};
use agb_process::{Ending, Job, Limits, Stream};
use anyhow::{Result, anyhow, bail};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::login::{Login, Variables};
use super::quota_report;
use super::run::last_line;
use crate::job::shell::describe;
use crate::{Site, coding_cli};

const MAX_OUTPUT_BYTES: usize = 1 << 20;

pub(crate) async fn probe(
    site: &Site,
    callee: &Callee,
    time_limit: Duration,
    stop: &CancellationToken,
) -> Result<Reading> {
    let folder = site.scratches.make()?;
    let _turn = site.renewals.turn(callee.provider.kind).await;
    let probe = Probe::new(site, callee, folder.path(), time_limit, stop);
    if let Some((program, args)) = callee.provider.quota_command.split_first() {
        return quota_report::read(&probe, probe.job_of(program, args)).await;
    }
    match coding_cli::of(callee.provider.kind).and_then(|cli| cli.read_quota) {
        Some(read_quota) => read_quota(&probe).await,
        None => Ok(Reading::Unmetered),
    }
}

/// One probe. It may start several programs, which share its time limit. They are the owner's own, and
/// run outside the sandbox.
pub(crate) struct Probe<'a> {
    site: &'a Site,
    pub(crate) callee: &'a Callee,
    dir: &'a Path,
    start: Instant,
    time_limit: Duration,
    stop: &'a CancellationToken,
}

/// What a program printed.
pub(crate) struct Said {
    program: String,
    pub(crate) status: i32,
    pub(crate) stdout: String,
    pub(crate) complaint: String,
}

impl Said {
    /// Returns the error for output that holds no answer.
    pub(crate) fn no_answer(&self) -> anyhow::Error {
        let Self { program, status, stdout, complaint } = self;
        let last = if complaint.is_empty() { &last_line(stdout) } else { complaint };
        let said = if last.is_empty() { "nothing".to_owned() } else { format!("{last:?}") };
        match status {
            0 => anyhow!("{program} gave no quota report; it said {said}"),
            _ => anyhow!("{program} exited with status {status}, and said {said}"),
        }
    }
}

impl<'a> Probe<'a> {
    pub(crate) fn new(
        site: &'a Site,
        callee: &'a Callee,
        dir: &'a Path,
        time_limit: Duration,
        stop: &'a CancellationToken,
    ) -> Self {
        Self { site, callee, dir, start: Instant::now(), time_limit, stop }
    }

    /// Makes a job that starts the provider, logged in as it is for a call.
    pub(crate) fn job(&self) -> Job {
        let provider = &self.callee.provider;
        let mut job = self.job_of(&provider.program, &provider.args);
        Login::of(provider, &Variables::of(&job)).variables.fill_in(&mut job);
        job
    }

    pub(crate) fn job_of(&self, program: &str, args: &[String]) -> Job {
        let job =
            self.site.job(program, self.dir, self.time_limit.saturating_sub(self.start.elapsed()));
        Job { args: args.iter().map(Into::into).collect(), ..job }
    }

    pub(crate) async fn run(&self, job: Job) -> Result<Said> {
        self.run_until(job, |_| false).await
    }

    /// Runs a job, and ends it as soon as `is_complete` accepts its stdout.
    pub(crate) async fn run_until(&self, job: Job, is_complete: fn(&str) -> bool) -> Result<Said> {
        let program = job.program.display().to_string();
        let (limits, enough) =
            (Limits { total: self.time_limit, ..job.limits }, self.stop.child_token());
        let (mut stdout, mut stderr, mut is_flood) = (Vec::new(), Vec::new(), false);
        let ending = self.site.supervisor.run(job, &enough, |stream, bytes| {
            is_flood |= stdout.len() + stderr.len() + bytes.len() > MAX_OUTPUT_BYTES;
            if !is_flood {
                if stream == Stream::Stdout { &mut stdout } else { &mut stderr }.extend(bytes);
            }
            if is_flood || is_complete(&String::from_utf8_lossy(&stdout)) {
                enough.cancel();
            }
        });
        let status = match ending.await? {
            _ if is_flood => bail!("{program} printed over {} MiB", MAX_OUTPUT_BYTES >> 20),
            Ending::Exited(status) => status,
            Ending::Cancelled if !self.stop.is_cancelled() => 0,
            ending => bail!("{program} {}", describe(ending, &limits)),
        };
        let [stdout, stderr] = [stdout, stderr].map(|it| String::from_utf8_lossy(&it).into_owned());
        Ok(Said { program, status, stdout, complaint: last_line(&stderr) })
    }
}
