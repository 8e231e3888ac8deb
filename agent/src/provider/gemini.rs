//! Gemini CLI, headless.
//!
//! None of its approval modes is safe by itself: the model can enter and leave plan mode unaided,
//! and is then allowed everything. So each call gets a policy file. It has no quota to read.

use std::path::Path;

use agb_model::{Cause, Failure, Usage};
use agb_process::Job;
use serde_json::{Value, json};

use super::json::{count, text, tool_call};
use super::{Access, Cli, FILE_COMMANDS, Heard, Order, allowed_commands, cause_by_phrase};

const ARGS: &str = "-o stream-json --skip-trust --approval-mode default \
                    -e none --allowed-mcp-server-names none";

const NEVER: [&str; 5] =
    ["enter_plan_mode", "exit_plan_mode", "google_web_search", "invoke_agent", "web_fetch"];
const EDITS: [&str; 2] = ["replace", "write_file"];
const SHELL: &str = "run_shell_command";
const READING_COMMANDS: [&str; 8] = ["cat", "grep", "head", "ls", "pwd", "rg", "tail", "wc"];

const PHRASES: [(Cause, &[&str]); 2] = [
    (
        Cause::UsageLimit,
        &["exhausted your daily quota", "exhausted your capacity", "quota will reset"],
    ),
    (Cause::ProviderRefused, &["api key not valid", "api_key_invalid"]),
];

/// Its own exit statuses. That of an API error is the HTTP status modulo 256.
const NO_LOGIN: i32 = 41;
const OUT_OF_TURNS: i32 = 53;
const REFUSALS: [i32; 4] = [NO_LOGIN, 401 % 256, 403 % 256, 404 % 256];

#[derive(Default)]
pub(super) struct Gemini {
    /// What the model has said since its last tool call.
    message: String,
    result: Option<Value>,
}

impl Cli for Gemini {
    fn prepare(&mut self, job: &mut Job, order: &Order, scratch: &Path) -> anyhow::Result<()> {
        let file = scratch.join("policy.toml");
        std::fs::write(&file, toml::to_string(&policy(order))?)?;
        let rest = ["-p", "", "-m", &order.callee.model, "--policy"];
        job.args.extend(ARGS.split_whitespace().chain(rest).map(Into::into));
        job.args.push(file.into());
        if let Some(session) = order.resume {
            job.args.extend(["--resume", session.id.as_str()].map(Into::into));
        }
        // With this, it would run the repository's hooks and servers.
        job.env.remove(std::ffi::OsStr::new("GEMINI_CLI_TRUST_WORKSPACE"));
        Ok(())
    }

    fn hear(&mut self, line: &str, heard: &mut Heard) -> Result<String, Failure> {
        let Ok(event) = serde_json::from_str::<Value>(line) else { return Ok(format!("{line}\n")) };
        // A message comes in pieces, with no line break at its end.
        let end_of_message = if self.message.is_empty() { "" } else { "\n" };
        Ok(match text(&event["type"]) {
            "init" => {
                heard.session = text(&event["session_id"]).parse().ok();
                String::new()
            }
            "message" if event["role"] == "assistant" => {
                self.message += text(&event["content"]);
                text(&event["content"]).to_owned()
            }
            "tool_use" => {
                self.message.clear();
                end_of_message.to_owned()
                    + &tool_call(text(&event["tool_name"]), &event["parameters"])
            }
            "tool_result" if event["status"] == "error" => {
                format!("{}\n", text(&event["error"]["message"]))
            }
            "result" => {
                let [input_tokens, cached_tokens, output_tokens] =
                    ["input_tokens", "cached", "output_tokens"]
                        .map(|key| count(&event["stats"][key]));
                heard.usage =
                    Usage { input_tokens, cached_tokens, output_tokens, ..Usage::default() };
                self.result = Some(event);
                end_of_message.to_owned()
            }
            _ => String::new(),
        })
    }

    fn answer(&mut self, status: i32, heard: &mut Heard) -> Result<String, Failure> {
        let message = match &self.result {
            Some(result) if status == 0 && result["status"] == "success" => {
                return Ok(self.message.clone());
            }
            Some(result) => text(&result["error"]["message"]),
            None if status == NO_LOGIN => {
                "it has no login; set GEMINI_API_KEY, or sign in with `gemini`"
            }
            None => return Err(heard.no_result("gemini", status)),
        };
        let cause = cause_by_phrase(message, &PHRASES).unwrap_or(match status {
            OUT_OF_TURNS => Cause::BuilderFailed,
            _ if REFUSALS.contains(&status) => Cause::ProviderRefused,
            _ => Cause::ProviderUnavailable,
        });
        Err(Failure::new(cause, format!("gemini: {message}")))
    }
}

/// What no rule names would need a person's approval, and so is denied.
fn policy(order: &Order) -> Value {
    let deny = |tools: &[&str]| json!({ "toolName": tools, "decision": "deny", "priority": 999 });
    let rules = match order.access {
        Access::ReadOnly => vec![deny(&NEVER), deny(&EDITS), deny(&[SHELL])],
        Access::Edit(gates) => {
            // It does not keep these inside the worktree by itself.
            let moving = FILE_COMMANDS.into_iter().filter(|_| order.is_sandboxed);
            let commands: Vec<_> =
                allowed_commands(gates).chain(READING_COMMANDS).chain(moving).collect();
            vec![
                deny(&NEVER),
                json!({ "toolName": EDITS, "decision": "allow", "priority": 900 }),
                json!({ "toolName": SHELL, "commandPrefix": commands, "decision": "allow", "priority": 900 }),
            ]
        }
    };
    json!({ "rule": rules })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::provider::recordings::{recording, replay};

    #[test]
    fn a_recorded_edit_gives_its_answer_and_its_usage() {
        let (answer, heard) = replay(Gemini::default(), &recording("gemini/edit"), 0);
        assert_eq!(answer.unwrap(), "Done.");
        assert_eq!((heard.usage.input_tokens, heard.usage.output_tokens), (3000, 150));
    }

    #[test]
    fn each_recorded_failure_has_its_cause() {
        for (case, status, cause) in [
            ("err-401", 145, Cause::ProviderRefused),
            ("err-429", 173, Cause::ProviderUnavailable),
            ("err-500", 244, Cause::ProviderUnavailable),
            ("limit", 173, Cause::UsageLimit),
        ] {
            let (answer, _) =
                replay(Gemini::default(), &recording(&format!("gemini/{case}")), status);
            assert_eq!(answer.unwrap_err().cause, cause, "{case}");
        }
    }
}
