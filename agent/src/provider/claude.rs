//! Claude Code, headless.
//!
//! It loads no settings, hooks or servers from the repository or the user, and may edit only inside
//! the worktree. An API failure ends with `subtype: "success"`, so only `is_error` is believed.

use std::path::{Path, PathBuf};

use agb_model::text::one_line;
use agb_model::{Cause, Failure, Gates, Usage};
use agb_process::Job;
use serde_json::{Value, json};

use super::{Provider, Request};

const ARGS: &str = "-p --output-format stream-json --verbose --permission-mode dontAsk --restricted \
                    --strict-mcp-config --disable-slash-commands --tools Read,Glob,Grep,Edit,Write,Bash";

const QUIET: [&str; 4] = [
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "DISABLE_AUTOUPDATER",
    "DISABLE_TELEMETRY",
];

/// What a builder needs beside the gates to move, remove and restore files.
const FILE_COMMANDS: [&str; 7] =
    ["git clean", "git mv", "git restore", "git rm", "mkdir", "mv", "rm"];

/// Other commands that only read need no rule, but in agb's worktrees the CLI refuses these without.
const HISTORY_COMMANDS: [&str; 6] =
    ["git blame", "git diff", "git log", "git ls-files", "git show", "git status"];

pub(super) struct Claude {
    worktree: PathBuf,
    /// The code of the latest API error.
    error: String,
    is_out_of_quota: bool,
    result: Option<Value>,
}

impl Claude {
    pub(super) fn new(worktree: &Path) -> Self {
        Self {
            worktree: worktree.to_owned(),
            error: String::new(),
            is_out_of_quota: false,
            result: None,
        }
    }

    fn cause(&self) -> Cause {
        match self.error.as_str() {
            "" => Cause::BuilderFailed,
            "rate_limit" if self.is_out_of_quota => Cause::UsageLimit,
            "authentication_failed" | "billing_error" | "model_not_found" => Cause::ProviderRefused,
            _ => Cause::ProviderUnavailable,
        }
    }
}

impl Provider for Claude {
    fn prepare(&mut self, job: &mut Job, request: &Request, model: &str) {
        // `--allowedTools` would split a rule at the parentheses and commas of a gate's command.
        let settings = json!({ "permissions": { "allow": rules(request.gates) } }).to_string();
        let rest = ["--setting-sources", "", "--settings", &settings, "--model", model];
        job.args.extend(ARGS.split_whitespace().chain(rest).map(Into::into));
        job.env.extend(QUIET.map(|name| (name.into(), "1".into())));
    }

    fn hear(&mut self, line: &str) -> Result<String, Failure> {
        let Ok(event) = serde_json::from_str::<Value>(line) else { return Ok(format!("{line}\n")) };
        match (text(&event["type"]), text(&event["subtype"])) {
            ("system", "init") if Path::new(text(&event["cwd"])) != self.worktree => {
                let summary = format!("claude started in {}, not in its worktree", event["cwd"]);
                return Err(Failure::new(Cause::Machine, summary));
            }
            ("system", "api_retry") => return Ok(format!("retrying: {}\n", text(&event["error"]))),
            ("system", "permission_denied") => {
                return Ok(format!("denied: {}\n", text(&event["message"])));
            }
            ("assistant", _) => {
                self.error = text(&event["error"]).to_owned();
                let blocks = event["message"]["content"].as_array().into_iter().flatten();
                return Ok(blocks.filter_map(narrate).collect());
            }
            ("rate_limit_event", _) => {
                // A plain 429 is "rejected" too, but names no reset.
                let info = &event["rate_limit_info"];
                self.is_out_of_quota = info["status"] == "rejected" && info["resetsAt"].is_number();
            }
            ("result", _) => self.result = Some(event),
            _ => {}
        }
        Ok(String::new())
    }

    fn answer(&self, status: i32) -> Result<String, Failure> {
        let Some(result) = &self.result else {
            // It never reached the model, so the ticket is not to blame.
            let summary = format!("claude exited with status {status} and no result");
            return Err(Failure::new(Cause::ProviderUnavailable, summary));
        };
        if status == 0 && result["is_error"] == false {
            return Ok(text(&result["result"]).to_owned());
        }
        let said = result["result"].as_str().unwrap_or(text(&result["errors"][0]));
        Err(Failure::new(self.cause(), format!("claude: {said}")))
    }

    fn usage(&self) -> Usage {
        let Some(result) = &self.result else { return Usage::default() };
        let count = |name: &str| result["usage"][name].as_u64().unwrap_or(0);
        let inputs = ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"];
        Usage {
            input_tokens: inputs.map(count).into_iter().fold(0, u64::saturating_add),
            output_tokens: count("output_tokens"),
            cost_micro_usd: (result["total_cost_usd"].as_f64().unwrap_or(0.0) * 1e6).round() as u64,
        }
    }
}

fn rules(gates: &Gates) -> Vec<String> {
    let gates = gates.0.iter().map(|gate| gate.command.as_str());
    // The CLI judges each part of a compound command by itself.
    let parts = gates.clone().flat_map(|line| line.split(['&', ';', '|', '\n'])).map(str::trim);
    let mut rules = vec!["Edit(./**)".to_owned()];
    for command in
        gates.chain(parts).chain(FILE_COMMANDS).chain(HISTORY_COMMANDS).filter(|it| !it.is_empty())
    {
        let command = command.replace('\\', r"\\").replace('(', r"\(").replace(')', r"\)");
        rules.extend([format!("Bash({command})"), format!("Bash({command} *)")]);
    }
    rules
}

/// A line for the log about one block of the model's reply.
fn narrate(block: &Value) -> Option<String> {
    match text(&block["type"]) {
        "text" => Some(format!("{}\n", text(&block["text"]))),
        "tool_use" => {
            let subject = ["command", "file_path", "pattern"].map(|key| text(&block["input"][key]));
            Some(format!("> {} {}\n", text(&block["name"]), one_line(&subject.join(" "), 200)))
        }
        _ => None,
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn replay(case: &str, worktree: &str) -> Result<Claude, Failure> {
        let path = format!("{}/recordings/claude/{case}.jsonl", env!("CARGO_MANIFEST_DIR"));
        let mut claude = Claude::new(Path::new(worktree));
        std::fs::read_to_string(path)
            .unwrap()
            .lines()
            .try_for_each(|it| claude.hear(it).map(drop))?;
        Ok(claude)
    }

    #[test]
    fn a_recorded_edit_gives_its_answer_and_its_cost() {
        let claude = replay("recommended-edit", "/repo").unwrap();
        assert_eq!(claude.answer(0).unwrap(), "Done.");
        let usage = Usage { input_tokens: 7000, output_tokens: 350, cost_micro_usd: 17_500 };
        assert_eq!(claude.usage(), usage);
    }

    #[test]
    fn each_recorded_failure_has_its_cause() {
        for (case, cause) in [
            ("err-400", Cause::ProviderRefused),
            ("err-401", Cause::ProviderRefused),
            ("err-404", Cause::ProviderRefused),
            ("no-auth", Cause::ProviderRefused),
            ("err-429", Cause::ProviderUnavailable),
            ("err-529", Cause::ProviderUnavailable),
            ("err-refused", Cause::ProviderUnavailable),
            ("limit-5h", Cause::UsageLimit),
            ("max-turns", Cause::BuilderFailed),
        ] {
            assert_eq!(
                replay(case, "/repo").unwrap().answer(1).unwrap_err().cause,
                cause,
                "{case}"
            );
        }
    }

    #[test]
    fn a_clean_exit_without_a_result_is_no_answer() {
        assert!(Claude::new(Path::new("/repo")).answer(0).is_err());
    }

    #[test]
    fn starting_in_another_folder_ends_the_call() {
        assert_eq!(replay("recommended-edit", "/worktree").err().unwrap().cause, Cause::Machine);
    }
}
