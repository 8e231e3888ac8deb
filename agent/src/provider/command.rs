//! The driver of a `command` provider, which is any program that takes the prompt on its stdin and
//! prints the answer.

use std::path::{Path, PathBuf};

use agb_model::{Cause, Failure, Usage, Usd};
use agb_process::Job;
use anyhow::ensure;
use serde::Deserialize;
use serde_json::Value;

use super::json::time;
use super::{CallResources, CallSpec, CallState, Driver, mcp};
use crate::job::transcript::Tail;

/// `EX_TEMPFAIL`, by which the program says that its model is unavailable.
const UNAVAILABLE: i32 = 75;
const MAX_ANSWER_BYTES: usize = 1 << 20;
/// Less is kept of a builder's answer, since only its end is ever shown.
const MAX_BUILDERS_ANSWER_BYTES: usize = 64 << 10;
const MAX_REPORT_BYTES: u64 = 64 << 10;

pub(super) struct Command {
    answer: Tail,
    report: PathBuf,
    role_name: &'static str,
}

/// What the program may write to the file `$AGB_REPORT`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Report {
    input_tokens: u64,
    output_tokens: u64,
    cost_usd: f64,
    unavailable: Option<Unavailable>,
    resets_at: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Unavailable {
    UsageLimit,
    Refused,
}

impl Report {
    fn usage(&self) -> Usage {
        let Self { input_tokens, output_tokens, cost_usd, .. } = *self;
        Usage { input_tokens, cached_tokens: 0, output_tokens, cost: Usd::from_dollars(cost_usd) }
    }
}

impl Default for Command {
    fn default() -> Self {
        Self { answer: Tail::new(MAX_ANSWER_BYTES), report: PathBuf::new(), role_name: "" }
    }
}

impl Driver for Command {
    fn prepare(
        &mut self,
        job: &mut Job,
        spec: &CallSpec,
        resources: &CallResources,
    ) -> anyhow::Result<()> {
        self.role_name = spec.role_name;
        if spec.is_builder {
            self.answer = Tail::new(MAX_BUILDERS_ANSWER_BYTES);
        }
        self.report = resources.scratch.join("report.json");
        if !resources.servers.is_empty() {
            job.env.insert(
                "AGB_MCP_CONFIG".into(),
                mcp::write_file(resources.servers, resources.scratch)?.into(),
            );
        }
        job.env.insert("AGB_REPORT".into(), self.report.clone().into());
        Ok(())
    }

    fn read_line(&mut self, line: &str, _: &mut CallState) -> Result<String, Failure> {
        let line = format!("{line}\n");
        self.answer.push(line.as_bytes());
        Ok(line)
    }

    fn reports_tools(&self) -> bool {
        false
    }

    fn answer(&mut self, status: i32, state: &mut CallState) -> Result<String, Failure> {
        // An invalid report is a refusal. The next one would be no better, and a cost that is not
        // counted defeats the limits.
        let report = read_report(&self.report).map_err(|error| {
            Failure::new(
                Cause::ProviderRefused,
                format!("{}'s $AGB_REPORT is invalid: {error}", self.role_name),
            )
        })?;
        state.usage = report.usage();
        state.resets_at = time(&report.resets_at);
        let (cause, summary) = match (status, report.unavailable) {
            (0, _) => return Ok(self.answer.text()),
            (UNAVAILABLE, None) => (Cause::ProviderUnavailable, "the model is unavailable"),
            (UNAVAILABLE, Some(Unavailable::UsageLimit)) => {
                (Cause::UsageLimit, "the model is at its usage limit")
            }
            (UNAVAILABLE, Some(Unavailable::Refused)) => {
                (Cause::ProviderRefused, "the model's service refused")
            }
            _ => {
                (Cause::BuilderFailed, &*format!("{} exited with status {status}", self.role_name))
            }
        };
        state.is_login_refused = cause == Cause::ProviderRefused;
        Err(Failure::new(cause, summary))
    }

    fn read_after_kill(&mut self, state: &mut CallState) {
        // It may have been ended halfway through writing its report.
        state.usage = read_report(&self.report).unwrap_or_default().usage();
    }
}

fn read_report(path: &Path) -> anyhow::Result<Report> {
    let Some(file) = path.metadata().ok().filter(|file| file.len() > 0) else {
        return Ok(Report::default());
    };
    ensure!(file.len() <= MAX_REPORT_BYTES, "it is over {} KiB", MAX_REPORT_BYTES >> 10);
    Ok(serde_json::from_slice(&std::fs::read(path)?)?)
}
