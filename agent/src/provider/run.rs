//! One run of one CLI, within bounds on its time and its output.

use std::path::{Path, PathBuf};

use agb_model::text::one_line;
use agb_model::{Callee, Cause, Failure, Reading};
use agb_process::{Ending, Job, Limits, Sandbox, Stream};
use tokio::task::block_in_place;
use tokio_util::sync::CancellationToken;

use super::driver::{SILENCE_LIMIT, new_driver};
use super::login::{Loan, Login, Variables};
use super::sessions::Sessions;
use super::silence::Silence;
use super::{Access, Cli, Heard, Kit, Order, mcp, services};
use crate::Site;
use crate::confinement::{Cell, JobKind};
use crate::fault::{Fault, Result};
use crate::job::lines::Lines;
use crate::job::shell::describe;
use crate::job::transcript::Tail;

const MAX_OUTPUT_BYTES: usize = 256 << 20;
const MAX_COMPLAINT_BYTES: usize = 4 << 10;

/// What a call reports before it is over.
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
        cli: new_driver(order.callee.provider.kind),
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
        let mut job = job_for(site, order);
        let login = block_in_place(|| Login::of(provider, &Variables::of(&job)));
        login.variables.fill_in(&mut job);
        order.secrets.learn(login.secret_variables());
        let mut loan = match order.is_sandboxed {
            true => Loan::open(site, order.callee, &login, order.secrets).await?,
            false => None,
        };

        let mut cell = Cell::new(JobKind::Provider, order.shell, scratch.path());
        cell.is_judge = !order.is_builder;
        // The job may read the files that its arguments name, such as an interpreter's script.
        cell.readable.extend(provider.args.iter().map(PathBuf::from).filter(|path| path.is_file()));
        loan.iter().for_each(|loan| loan.hand_to(&mut job, &mut cell));
        let (variables, home) =
            (Variables::of(&job), loan.as_ref().map(|loan| loan.home().to_owned()));
        cell.services.extend(services::of(provider, &variables));
        block_in_place(|| {
            if let (Some(home), Some(shell), Some(session)) = (&home, order.shell, order.resume) {
                Sessions::of(shell.worktree).restore(&session.id, home)?;
            }
            let servers = if matches!(order.access, Access::Whole) { order.servers } else { &[] };
            let servers = &mcp::prepare(servers, &variables, order.dir, scratch.path())?;
            let kit =
                Kit { scratch: scratch.path(), home: home.as_deref(), login: &login, servers };
            self.cli.prepare(&mut job, order, &kit)
        })?;

        let over = CancellationToken::new();
        let run = async {
            let _ends_upkeep = over.clone().drop_guard();
            self.run(site, order, job, &cell, stop).await
        };
        let upkeep = async {
            if let Some(loan) = &mut loan {
                loan.keep_current(&over).await;
            }
        };
        let (ended, ()) = tokio::join!(run, upkeep);
        let answer = ended.and_then(|(ending, limits)| self.conclude(ending, &limits, stop));
        home.iter().for_each(|home| block_in_place(|| self.keep_session(order, home)));

        if let (Err(Fault(failure)), Some(loan)) = (&answer, &mut loan)
            && self.heard.is_login_refused
            && loan.has_newer_token().await
        {
            let summary = format!("{}; its login has been renewed since", failure.summary);
            return Err(Fault::new(Cause::ProviderUnavailable, summary));
        }
        answer
    }

    async fn run(
        &mut self,
        site: &Site,
        order: &Order<'_>,
        job: Job,
        cell: &Cell<'_>,
        stop: &CancellationToken,
    ) -> Result<(Ending, Limits)> {
        let shares_ports = !site.sandbox()?.is_some_and(Sandbox::has_own_loopback)
            || order.shell.is_some_and(|shell| shell.task.check_policy.has_open_network);
        let runs_commands = !matches!(order.access, Access::ReadOnly);
        let _at_work = (runs_commands && shares_ports).then(|| site.traffic.building());

        let silence = Silence::new(match self.cli.reports_tools() {
            true => SILENCE_LIMIT,
            false => order.command_limit(),
        });
        let limits = Limits { silence: Some(silence.limit), ..job.limits };
        let (cut_short, mut was_silent) = (stop.child_token(), false);
        let run = site.run_confined(job, cell, &cut_short, |stream, bytes| {
            self.take(stream, bytes);
            silence.broken(!self.heard.running_tools.is_empty());
            if self.failure.is_some() {
                cut_short.cancel();
            }
        });
        let watch = async {
            silence.lasted().await;
            was_silent = true;
            cut_short.cancel();
            std::future::pending().await
        };
        let ending = tokio::select! {
            ending = run => ending?,
            never = watch => never,
        };
        let is_hung = was_silent && ending == Ending::Cancelled && !stop.is_cancelled();
        Ok((if is_hung { Ending::Silent } else { ending }, limits))
    }

    fn conclude(
        &mut self,
        ending: Ending,
        limits: &Limits,
        stop: &CancellationToken,
    ) -> Result<String> {
        if let Some(line) = self.lines.rest() {
            self.hear(&line);
        }
        self.heard.complaint = last_line(&self.stderr.text());
        if self.failure.is_some() || !matches!(ending, Ending::Exited(_)) {
            block_in_place(|| self.cli.was_ended(&mut self.heard));
        }

        let player = self.player;
        let ended = |cause| Fault::new(cause, format!("{} {}", player, describe(ending, limits)));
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

    /// Saves a builder's session, which is the only kind that is ever resumed. If that fails, the
    /// next call starts a new one.
    fn keep_session(&self, order: &Order, home: &Path) {
        if let (true, Some(shell), Some(id)) = (order.is_builder, order.shell, &self.heard.session)
            && let Err(error) =
                Sessions::of(shell.worktree).keep(order.callee.provider.kind, id, home)
        {
            tracing::warn!("could not keep the session {id}: {error}");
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

fn job_for(site: &Site, order: &Order) -> Job {
    let Callee { pool, model, provider } = order.callee;
    let mut job =
        site.confined_job(&provider.program, order.dir, order.time_limit, Some(provider.kind));
    job.args.extend(provider.args.iter().map(Into::into));
    job.env.extend(order.env.iter().map(|(name, value)| (name.into(), value.into())));
    let whom =
        [("AGB_POOL", pool.as_str()), ("AGB_MODEL", model), ("AGB_AGENT", site.name.as_str())];
    job.env.extend(whom.map(|(name, value)| (name.into(), value.into())));
    job.stdin = order.prompt.into();
    job
}

/// Returns the last line of some output that is not blank.
pub(super) fn last_line(output: &str) -> String {
    one_line(output.lines().rfind(|line| !line.trim().is_empty()).unwrap_or_default(), 300)
}
