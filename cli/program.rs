//! What the three programs have in common: how they start, log, fail and exit.

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use anyhow::{Result, bail};
use tracing_subscriber::EnvFilter;

use crate::output;

/// How a program that could do its job found things.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Verdict {
    Good,
    Bad,
}

impl Verdict {
    pub(crate) fn good_if(is_good: bool) -> Self {
        if is_good { Self::Good } else { Self::Bad }
    }
}

/// `prepare` runs before any other thread does.
pub(crate) fn main<A: clap::Parser>(
    level: &str,
    prepare: impl FnOnce(&A) -> Result<()>,
    job: impl AsyncFnOnce(A) -> Result<Verdict>,
) -> ExitCode {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    spare_address_space();
    agb_process::serve_as_keeper_if_asked();
    let args = match A::try_parse() {
        Ok(args) => args,
        // clap would exit with 2, which here means a bad verdict.
        Err(usage) => {
            _ = usage.print();
            return ExitCode::from(u8::from(usage.use_stderr()));
        }
    };
    let prepared = prepare(&args).and_then(|()| start_logging(level));
    match prepared.and_then(|()| run(job(args))) {
        Ok(Verdict::Good) => ExitCode::SUCCESS,
        Ok(Verdict::Bad) => ExitCode::from(2),
        Err(error) if error.is::<output::ReaderGone>() => ExitCode::SUCCESS,
        Err(error) => {
            output::error(in_words(&error));
            ExitCode::FAILURE
        }
    }
}

/// glibc reserves 64 MiB for each thread's allocations, which alone would use up a `ulimit -v` of
/// 1 GB. Under such a limit the threads share one arena.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[expect(unsafe_code)]
fn spare_address_space() {
    use std::ffi::c_int;

    const M_ARENA_MAX: c_int = -8;
    // SAFETY: This is its signature in malloc.h, and it takes any two numbers.
    unsafe extern "C" {
        safe fn mallopt(parameter: c_int, value: c_int) -> c_int;
    }
    if rustix::process::getrlimit(rustix::process::Resource::As).current.is_some() {
        mallopt(M_ARENA_MAX, 1);
    }
}

fn run(job: impl Future<Output = Result<Verdict>>) -> Result<Verdict> {
    let runtime = tokio::runtime::Runtime::new()?;
    let verdict = runtime.block_on(job);
    // A thread may be waiting for a lock that will never come.
    runtime.shutdown_background();
    verdict
}

fn start_logging(level: &str) -> Result<()> {
    let wanted = std::env::var("AGB_LOG").unwrap_or_else(|_| format!("warn,agb={level}"));
    // octocrab's spans hold whole requests, with their tokens.
    let filter = EnvFilter::new(format!("{wanted},octocrab=off"));
    let logger = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(io::stderr)
        .with_ansi(io::stderr().is_terminal() && console::colors_enabled_stderr())
        .with_target(false)
        .log_internal_errors(false);
    match std::env::var("AGB_LOG_FORMAT").unwrap_or_default().to_lowercase().trim() {
        "json" => logger.json().flatten_event(true).with_span_list(false).init(),
        "text" | "" => logger.init(),
        other => bail!("AGB_LOG_FORMAT is {other:?}; make it text or json"),
    }
    Ok(())
}

/// An error and its causes. A coordinator's refusal is shown without its wrapping.
pub(crate) fn in_words(error: &anyhow::Error) -> String {
    let mut parts = Vec::new();
    for cause in error.chain() {
        if let Some(status) = cause.downcast_ref::<tonic::Status>() {
            parts.push(status.message().to_owned());
            break;
        }
        parts.push(cause.to_string());
    }
    parts.join(": ")
}
