//! One run of one CLI, within bounds on its time and its output.

use std::path::PathBuf;
use std::time::Duration;

use agb_model::text::one_line;
use agb_model::{Callee, Cause, Failure, Reading};
use agb_process::{Ending, Sandbox, Stream};
use tokio::task::block_in_place;
use tokio_util::sync::CancellationToken;

use super::{Access, Cli, Heard, Order, cli_of};
use crate::Site;
use crate::confinement::{Cell, JobKind};
use crate::fault::{Fault, Result};
use crate::lines::Lines;
use crate::shell::describe;
use crate::transcript::Tail;
use crate::workspace::caches_of;

const SILENCE_LIMIT: Duration = Duration::from_mins(10);
const MAX_OUTPUT_BYTES: usize = 256 << 20;
const MAX_COMPLAINT_BYTES: usize = 4 << 10;

/// What a call has to tell before it is over.
pub(super) enum News<'a> {
    ForLog(Stream, &'a [u8]),
    Reading(Reading),
}

pub(super) struct Reply {
    pub(super) answer: std::result::Result<String, Failure>,
    pub(super) heard: Heard,
}

pub(super) async fn converse(
    site: &Site,
    order: &Order<'_>,
    stop: &CancellationToken,
    tell: &mut (dyn FnMut(News) + Send),
) -> Reply {
    let mut listener = Listener {
        cli: cli_of(order.callee.provider.kind),
        player: order.player,
        heard: Heard::default(),
        tell,
        lines: Lines::default(),
        stderr: Tail::new(MAX_COMPLAINT_BYTES),
        bytes: 0,
        failure: None,
    };
    let answer = listener.attend(site, order, stop).await.map_err(|fault| fault.0);
    listener.pass_on_reading();
    Reply { answer, heard: listener.heard }
}

struct Listener<'a> {
    cli: Box<dyn Cli>,
    player: &'static str,
    heard: Heard,
    tell: &'a mut (dyn FnMut(News) + Send),
    lines: Lines,
    stderr: Tail,
    bytes: usize,
    failure: Option<Failure>,
}

impl Listener<'_> {
    async fn attend(
        &mut self,
        site: &Site,
        order: &Order<'_>,
        stop: &CancellationToken,
    ) -> Result<String> {
        let (provider, scratch) = (&order.callee.provider, site.scratches.make()?);
        let mut job =
            site.confined_job(&provider.program, order.dir, order.time_limit, Some(provider.kind));
        job.args.extend(provider.args.iter().map(Into::into));
        job.env.extend(order.env.iter().map(|(name, value)| (name.into(), value.into())));
        let Callee { pool, model, .. } = order.callee;
        let whom =
            [("AGB_POOL", pool.as_str()), ("AGB_MODEL", model), ("AGB_AGENT", site.name.as_str())];
        job.env.extend(whom.map(|(name, value)| (name.into(), value.into())));
        job.stdin = order.prompt.into();
        job.limits.silence = Some(SILENCE_LIMIT);
        block_in_place(|| self.cli.prepare(&mut job, order, scratch.path()))?;
        // Such as the script that an interpreter is given.
        let named_files = provider.args.iter().map(PathBuf::from).filter(|path| path.is_file());
        let cell = Cell {
            worktree: order.worktree,
            caches: order.worktree.map(caches_of),
            is_read_only: matches!(order.access, Access::ReadOnly),
            readable: named_files.collect(),
            ..Cell::new(JobKind::Provider, order.shell, scratch.path())
        };

        let shares_ports = !site.sandbox()?.is_some_and(Sandbox::has_own_loopback)
            || order.shell.is_some_and(|shell| shell.task.standard.has_open_network);
        let _at_work = (!cell.is_read_only && shares_ports).then(|| site.traffic.building());
        let (limits, cut_short) = (job.limits, stop.child_token());
        let ending = site.run_confined(job, &cell, &cut_short, |stream, bytes| {
            self.take(stream, bytes);
            if self.failure.is_some() {
                cut_short.cancel();
            }
        });
        let ending = ending.await?;
        if let Some(line) = self.lines.rest() {
            self.hear(&line);
        }
        self.heard.complaint = last_line(&self.stderr.text());
        if self.failure.is_some() || !matches!(ending, Ending::Exited(_)) {
            block_in_place(|| self.cli.was_ended(&mut self.heard));
        }

        let ended =
            |cause| Fault::new(cause, format!("{} {}", order.player, describe(ending, &limits)));
        match (self.failure.take(), ending) {
            (_, Ending::Cancelled) if stop.is_cancelled() => Err(Fault::stopped()),
            (Some(failure), _) => Err(Fault(failure)),
            (None, Ending::Exited(status)) => {
                block_in_place(|| self.cli.answer(status, &mut self.heard)).map_err(Fault)
            }
            (None, Ending::TimedOut | Ending::Silent) => Err(ended(Cause::CallTimedOut)),
            (
                None,
                Ending::Signalled(_)
                | Ending::OutOfMemory
                | Ending::OutOfDisk(_)
                | Ending::Cancelled,
            ) => Err(ended(Cause::BuilderFailed)),
        }
    }

    fn take(&mut self, stream: Stream, bytes: &[u8]) {
        self.bytes += bytes.len();
        if self.bytes > MAX_OUTPUT_BYTES {
            let summary = format!("{} printed over {} MiB", self.player, MAX_OUTPUT_BYTES >> 20);
            self.failure.get_or_insert(Failure::new(Cause::BuilderFailed, summary));
        } else if stream == Stream::Stderr {
            self.stderr.push(bytes);
            (self.tell)(News::ForLog(stream, bytes));
        } else {
            self.lines.push(bytes).iter().for_each(|line| self.hear(line));
        }
    }

    fn hear(&mut self, line: &str) {
        match self.cli.hear(line, &mut self.heard) {
            Ok(words) => (self.tell)(News::ForLog(Stream::Stdout, words.as_bytes())),
            Err(failure) => _ = self.failure.get_or_insert(failure),
        }
        self.pass_on_reading();
    }

    fn pass_on_reading(&mut self) {
        if let Some(reading) = self.heard.reading.take() {
            (self.tell)(News::Reading(reading));
        }
    }
}

/// The last line of some output that says anything.
pub(super) fn last_line(output: &str) -> String {
    one_line(output.lines().rfind(|line| !line.trim().is_empty()).unwrap_or_default(), 300)
}
