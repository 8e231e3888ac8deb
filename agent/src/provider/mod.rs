//! Model calls. A provider knows how one coding CLI is started and what its output means; the
//! permit, the limits and the log are the same for all of them.

mod claude;
mod command;
mod lines;
mod login;

use std::path::Path;
use std::time::Duration;

use agb_model::{Cause, Failure, Gates, Permit, ProviderKind, Usage};
use agb_process::{Ending, Job, Stream};

use self::lines::Lines;
pub use self::login::check_login;
use crate::fault::{Fault, Result};
use crate::shell::{Shell, describe};
use crate::transcript::Transcript;

const SILENCE_LIMIT: Duration = Duration::from_mins(10);
const MAX_OUTPUT_BYTES: usize = 256 << 20;

/// What a model is asked.
pub(crate) struct Request<'a> {
    pub(crate) prompt: String,
    pub(crate) ticket: &'a str,
    pub(crate) attempt: u32,
    pub(crate) round: u32,
    /// The commands that it may run.
    pub(crate) gates: &'a Gates,
    pub(crate) time_limit: Duration,
}

/// One call to one coding CLI.
trait Provider: Send {
    /// Adds the CLI's own arguments and variables to a job that has the prompt on its stdin.
    fn prepare(&mut self, job: &mut Job, request: &Request, model: &str);

    /// Takes in a line of stdout, and returns what to log of it. A failure ends the call at once.
    fn hear(&mut self, line: &str) -> std::result::Result<String, Failure>;

    /// The model's answer, given that the CLI exited by itself.
    fn answer(&self, status: i32) -> std::result::Result<String, Failure>;

    fn usage(&self) -> Usage;
}

fn provider_for(kind: ProviderKind, worktree: &Path) -> Box<dyn Provider> {
    match kind {
        ProviderKind::Claude => Box::new(claude::Claude::new(worktree)),
        ProviderKind::Command => Box::new(command::Command::new()),
    }
}

/// Waits for a permit, makes the call, gives the permit back and returns the model's answer.
pub(crate) async fn call(shell: &Shell<'_>, request: &Request<'_>) -> Result<String> {
    let assignment = shell.assignment;
    let permit = assignment.ask_permit().await?;
    assignment.say(format_args!("round {}: {}/{}", request.round, permit.pool, permit.model));

    let mut provider = provider_for(permit.provider.kind, shell.worktree.path());
    let mut job = job_for(shell, request, &permit);
    provider.prepare(&mut job, request, &permit.model);
    let answer = converse(shell, job, provider.as_mut()).await;
    assignment.update(|progress| {
        progress.calls_ended += 1;
        progress.usage += provider.usage();
    });
    answer
}

fn job_for(shell: &Shell, request: &Request, permit: &Permit) -> Job {
    let mut job = shell.job(&permit.provider.program, request.time_limit);
    job.args.extend(permit.provider.args.iter().map(Into::into));
    job.stdin = request.prompt.clone().into_bytes();
    job.limits.silence = Some(SILENCE_LIMIT);
    let vars = [
        ("AGB_ROLE", "build".to_owned()),
        ("AGB_TICKET", request.ticket.to_owned()),
        ("AGB_ATTEMPT", request.attempt.to_string()),
        ("AGB_ROUND", request.round.to_string()),
        ("AGB_POOL", permit.pool.to_string()),
        ("AGB_MODEL", permit.model.clone()),
        ("AGB_AGENT", shell.site.name.to_string()),
    ];
    job.env.extend(vars.map(|(name, value)| (name.into(), value.into())));
    job
}

async fn converse(shell: &Shell<'_>, job: Job, provider: &mut dyn Provider) -> Result<String> {
    let (limits, cut_short) = (job.limits, shell.assignment.stop.child_token());
    let transcript = Transcript::new(shell.assignment);
    let mut listener =
        Listener { provider, transcript, lines: Lines::default(), bytes: 0, failure: None };
    let ending = shell.run_until(job, &cut_short, |stream, bytes| {
        listener.take(stream, bytes);
        if listener.failure.is_some() {
            cut_short.cancel();
        }
    });
    let ending = ending.await;
    listener.finish();

    let (output, ending) = (listener.transcript.close(), ending?);
    let ended = |cause| Failure::new(cause, format!("the builder {}", describe(ending, &limits)));
    let answer = match (listener.failure, ending) {
        (Some(failure), _) => Err(failure),
        (None, Ending::Exited(status)) => listener.provider.answer(status),
        (None, Ending::TimedOut | Ending::Silent) => Err(ended(Cause::CallTimedOut)),
        (None, Ending::Signalled(_) | Ending::OutOfMemory | Ending::Cancelled) => {
            Err(ended(Cause::BuilderFailed))
        }
    };
    answer.map_err(|failure| Fault(failure.with_evidence(&output)))
}

/// Passes a CLI's output to its provider and to the log.
struct Listener<'a> {
    provider: &'a mut dyn Provider,
    transcript: Transcript<'a>,
    lines: Lines,
    bytes: usize,
    failure: Option<Failure>,
}

impl Listener<'_> {
    fn take(&mut self, stream: Stream, bytes: &[u8]) {
        self.bytes += bytes.len();
        if self.bytes > MAX_OUTPUT_BYTES {
            let summary = format!("the builder printed over {} MiB", MAX_OUTPUT_BYTES >> 20);
            self.failure.get_or_insert(Failure::new(Cause::BuilderFailed, summary));
        } else if stream == Stream::Stderr {
            self.transcript.write(bytes);
        } else {
            self.lines.push(bytes).iter().for_each(|line| self.hear(line));
        }
    }

    fn finish(&mut self) {
        if let Some(line) = self.lines.rest() {
            self.hear(&line);
        }
    }

    fn hear(&mut self, line: &str) {
        match self.provider.hear(line) {
            Ok(words) => self.transcript.write(words.as_bytes()),
            Err(failure) => _ = self.failure.get_or_insert(failure),
        }
    }
}
