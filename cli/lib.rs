//! The three programs. Each function here is one `main`; nothing else is public.

mod commands;
mod connection;
mod daemons;
mod diagnoses;
mod enrol;
mod evidence;
mod home;
mod interrupts;
mod output;
mod program;
mod progress;
#[cfg(test)]
mod reference;
mod report;
mod run;
mod settings;
mod text_file;

use std::process::ExitCode;

#[doc(hidden)]
pub fn agbctl() -> ExitCode {
    program::main("warn", |_| Ok(()), commands::Args::execute)
}

#[doc(hidden)]
pub fn coordinator() -> ExitCode {
    program::main("info", daemons::coordinator::Args::prepare, daemons::coordinator::Args::serve)
}

#[doc(hidden)]
pub fn agent() -> ExitCode {
    program::main("info", daemons::agent::Args::prepare, daemons::agent::Args::serve)
}
