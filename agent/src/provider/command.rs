//! Any program as a provider: the prompt on its stdin, the answer on its stdout.

use agb_model::{Cause, Failure, Usage};
use agb_process::Job;

use super::{Provider, Request};
use crate::transcript::Tail;

/// `EX_TEMPFAIL`, by which the program says that its model is unavailable.
const UNAVAILABLE: i32 = 75;
const MAX_ANSWER_BYTES: usize = 1 << 20;

pub(super) struct Command {
    answer: Tail,
}

impl Command {
    pub(super) fn new() -> Self {
        Self { answer: Tail::new(MAX_ANSWER_BYTES) }
    }
}

impl Provider for Command {
    fn prepare(&mut self, _: &mut Job, _: &Request, _: &str) {}

    fn hear(&mut self, line: &str) -> Result<String, Failure> {
        let line = format!("{line}\n");
        self.answer.push(line.as_bytes());
        Ok(line)
    }

    fn answer(&self, status: i32) -> Result<String, Failure> {
        match status {
            0 => Ok(self.answer.text()),
            UNAVAILABLE => {
                Err(Failure::new(Cause::ProviderUnavailable, "the model is unavailable"))
            }
            _ => Err(Failure::new(
                Cause::BuilderFailed,
                format!("the builder exited with status {status}"),
            )),
        }
    }

    fn usage(&self) -> Usage {
        Usage::default()
    }
}
