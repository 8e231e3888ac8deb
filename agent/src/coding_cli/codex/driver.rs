//! One headless call to Codex, inside agb's sandbox or its own, without the user's configuration.
//!
//! Its failures come as text alone. Its quota, and the usage of a turn that failed, are only in
//! the file that it keeps of the session.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;

use agb_model::{Cause, Failure, Usage};
use agb_process::Job;
use serde_json::{Value, json};

use super::rollout::Rollout;
use super::{login, quota};
use crate::provider::json::{count, items, text, tool_call};
use crate::provider::mcp::{Endpoint, Endpoints, SHELL};
use crate::provider::{Access, CallResources, CallSpec, CallState, Driver, cause_by_phrase};

/// Without these options Codex waits for a network for ever, lets commands see its key and write
/// all over `/tmp`, and runs them in a login shell, which may replace the agent's `PATH`.
const ARGS: &str = r#"--json --ignore-user-config --skip-git-repo-check
    --disable hooks --disable plugins --disable apps --disable unbounded_connection_retries
    -c approval_policy="never" -c analytics.enabled=false -c check_for_update_on_startup=false
    -c shell_environment_policy.ignore_default_excludes=false -c allow_login_shell=false
    -c sandbox_workspace_write.exclude_slash_tmp=true -c project_doc_max_bytes=0
    -c skills.include_instructions=false"#;

/// The variables that the sandbox adds to a job later on, and that MCP servers need too.
const SANDBOX_VARIABLES: &str = "ALL_PROXY HOME HTTP_PROXY HTTPS_PROXY NO_PROXY all_proxy http_proxy \
    https_proxy no_proxy JAVA_TOOL_OPTIONS NODE_USE_ENV_PROXY TMPDIR VIRTUAL_ENV";

const LOGIN_REFUSALS: [&str; 3] = ["status 401", "sign in", "could not be refreshed"];

const CAUSES: [(Cause, &[&str]); 3] = [
    (Cause::UsageLimit, &["hit your usage limit"]),
    (Cause::BuilderFailed, &["context window"]),
    (
        Cause::ProviderRefused,
        &[
            "status 401",
            "status 402",
            "status 403",
            "status 404",
            "quota exceeded",
            "sign in",
            "could not be refreshed",
            "not supported",
        ],
    ),
];

#[derive(Default)]
pub(super) struct Codex {
    rollout: Rollout,
    /// The usage of the session that it resumes, which its own figures include.
    earlier: Usage,
    last_message: String,
    /// The end of its turn, with the error if it failed.
    ending: Option<Result<(), String>>,
}

/// Puts a subcommand in front of the owner's own options, which Codex accepts only after it.
pub(super) fn insert_subcommand(job: &mut Job, words: &[&str]) {
    let is_option = |arg: &OsString| arg.as_encoded_bytes().starts_with(b"-");
    let first_option = job.args.iter().position(is_option).unwrap_or(job.args.len());
    job.args.splice(first_option..first_option, words.iter().map(Into::into));
}

fn set(job: &mut Job, key: &str, value: Value) -> anyhow::Result<()> {
    job.args.extend(["-c".into(), format!("{key}={}", toml::Value::try_from(value)?).into()]);
    Ok(())
}

/// Even with full access it refuses any line that has an `rm -f` in it, unless a rule allows that.
/// It judges a simple line by its commands, and any other by the shell that is to run it.
fn allow_every_command(home: &Path) -> std::io::Result<()> {
    let listed = std::fs::read_to_string("/etc/shells").unwrap_or_default();
    let shells = listed.lines().filter(|line| line.starts_with('/')).map(str::to_owned);
    let mut programs: BTreeSet<_> = shells.collect();
    for name in ["bash", "env", "rm", "sh", "zsh"] {
        let found = which::which(name).map(|path| path.to_string_lossy().into_owned());
        programs.extend(["", "/bin/", "/usr/bin/"].map(|folder| format!("{folder}{name}")));
        programs.extend(found);
    }
    let folder = home.join(".codex/rules");
    std::fs::create_dir_all(&folder)?;
    let rule = format!("prefix_rule(pattern=[{}], decision=\"allow\")\n", json!(programs));
    std::fs::write(folder.join("default.rules"), rule)
}

fn add_servers(job: &mut Job, servers: &Endpoints) -> anyhow::Result<()> {
    // It passes a server only the variables that are named.
    let own = job.env.keys().filter_map(|name| name.to_str());
    let names: Vec<_> =
        own.chain(SANDBOX_VARIABLES.split_whitespace()).map(str::to_owned).collect();
    for (index, (name, endpoint)) in servers.iter().enumerate() {
        let server = match endpoint {
            Endpoint::Script(file) => {
                json!({ "command": SHELL, "args": [file], "env_vars": names })
            }
            // The headers go in variables, since anybody on the machine can read a program's
            // arguments.
            Endpoint::Http { url, headers, .. } => {
                let mut holders = json!({});
                for (number, (header, value)) in headers.iter().enumerate() {
                    let holder = format!("AGB_MCP_SECRET_{index}_{number}");
                    holders[header] = json!(holder);
                    job.env.insert(holder.into(), value.into());
                }
                json!({ "url": url, "env_http_headers": holders })
            }
        };
        set(job, &format!("mcp_servers.{name}"), server)?;
    }
    Ok(())
}

impl Driver for Codex {
    fn prepare(
        &mut self,
        job: &mut Job,
        spec: &CallSpec,
        resources: &CallResources,
    ) -> anyhow::Result<()> {
        insert_subcommand(
            job,
            &["exec"].into_iter().chain(ARGS.split_whitespace()).collect::<Vec<_>>(),
        );
        let sandbox = match spec.access {
            // Codex's own sandbox may fail to start inside agb's, and then it exits with 0 and
            // makes no edit.
            _ if spec.is_sandboxed => "danger-full-access",
            Access::ReadOnly => "read-only",
            Access::Listed(_) | Access::Whole => "workspace-write",
        };
        match resources.home {
            Some(home) => allow_every_command(home)?,
            None => job.args.push("--ignore-rules".into()),
        }
        let owners_store = resources.login.settings[login::STORE].as_str();
        if let Some(store) = if resources.home.is_some() { Some("file") } else { owners_store } {
            set(job, login::STORE, json!(store))?;
        }
        set(job, "background_terminal_max_timeout", json!(spec.command_limit().as_millis()))?;
        add_servers(job, resources.servers)?;
        job.args.extend(["-s", sandbox, "-m", &spec.callee.model].map(Into::into));
        if let Some(schema) = spec.schema {
            let file = resources.scratch.join("answer.schema.json");
            std::fs::write(&file, schema.strict_json().to_string())?;
            job.args.extend(["--output-schema".into(), file.into()]);
        }
        if let Some(session) = spec.resume {
            job.args.extend(["resume", session.id.as_str()].map(Into::into));
            self.earlier = session.usage;
        }
        job.args.push("-".into());
        self.rollout = Rollout::before(job, spec.resume.map(|session| &session.id));
        Ok(())
    }

    fn read_line(&mut self, line: &str, state: &mut CallState) -> Result<String, Failure> {
        let Ok(event) = serde_json::from_str::<Value>(line) else { return Ok(format!("{line}\n")) };
        let item = &event["item"];
        match (text(&event["type"]), text(&item["type"])) {
            ("item.started", "command_execution" | "mcp_tool_call") => {
                state.running_tools.insert(text(&item["id"]).to_owned());
            }
            ("item.completed", _) => _ = state.running_tools.remove(text(&item["id"])),
            ("turn.completed" | "turn.failed", _) => state.running_tools.clear(),
            _ => {}
        }
        match (text(&event["type"]), text(&item["type"])) {
            ("item.started", "mcp_tool_call") => {
                return Ok(tool_call(text(&item["tool"]), &item["arguments"]));
            }
            ("thread.started", _) => state.session = text(&event["thread_id"]).parse().ok(),
            ("item.started", "command_execution") => return Ok(tool_call("run", item)),
            ("item.completed", "file_change") => {
                let line = |change: &Value| {
                    format!("> {} {}\n", text(&change["kind"]), text(&change["path"]))
                };
                return Ok(items(&item["changes"]).map(line).collect());
            }
            ("item.completed", "agent_message") => {
                self.last_message = text(&item["text"]).to_owned();
                return Ok(format!("{}\n", self.last_message));
            }
            // Codex announces its retries this way too, so an error does not end the call.
            ("error", _) => return Ok(format!("{}\n", text(&event["message"]))),
            ("turn.completed", _) => {
                state.usage = usage(&event["usage"]).since(self.earlier);
                self.ending = Some(Ok(()));
            }
            ("turn.failed", _) => {
                self.ending = Some(Err(text(&event["error"]["message"]).to_owned()))
            }
            _ => {}
        }
        Ok(String::new())
    }

    fn reports_tools(&self) -> bool {
        true
    }

    fn answer(&mut self, status: i32, state: &mut CallState) -> Result<String, Failure> {
        if let Some(counts) = state.session.as_ref().and_then(|id| self.rollout.latest_counts(id)) {
            let (reading, resets_at) = quota::from_limits(&counts["rate_limits"]);
            state.reading = reading;
            state.resets_at = resets_at;
            if state.usage == Usage::default() {
                state.usage = usage(&counts["info"]["total_token_usage"]).since(self.earlier);
            }
        }
        match &self.ending {
            Some(Ok(())) if status == 0 => Ok(self.last_message.clone()),
            Some(Err(message)) => {
                let cause = cause_by_phrase(message, &CAUSES).unwrap_or(Cause::ProviderUnavailable);
                let table = [(Cause::ProviderRefused, &LOGIN_REFUSALS[..])];
                state.is_login_refused = cause_by_phrase(message, &table) == Some(cause);
                Err(Failure::new(cause, format!("codex: {message}")))
            }
            _ => Err(state.no_result("codex", status)),
        }
    }

    fn read_after_kill(&mut self, _: &mut CallState) {}
}

fn usage(tokens: &Value) -> Usage {
    Usage {
        input_tokens: count(&tokens["input_tokens"]),
        cached_tokens: count(&tokens["cached_input_tokens"]),
        output_tokens: count(&tokens["output_tokens"]),
        ..Usage::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::provider::recordings::{recording, replay};

    #[test]
    fn a_recorded_edit_gives_its_answer_and_what_it_added_to_its_session() {
        let earlier = Usage { input_tokens: 1000, ..Usage::default() };
        let (answer, state) =
            replay(Codex { earlier, ..Codex::default() }, &recording("codex/edit"), 0);
        assert_eq!(answer.unwrap(), "Done.");
        assert_eq!((state.usage.input_tokens, state.usage.cached_tokens), (2000, 600));
        assert_eq!(state.session.unwrap().as_str(), "01a2ae16-1f34-7a51-a37a-f6f6c2a1e302");
    }

    #[test]
    fn each_recorded_failure_has_its_cause() {
        for (case, cause) in [
            ("err-401", Cause::ProviderRefused),
            ("err-quota", Cause::ProviderRefused),
            ("err-429", Cause::ProviderUnavailable),
            ("err-500", Cause::ProviderUnavailable),
            ("limit", Cause::UsageLimit),
        ] {
            let (answer, _) = replay(Codex::default(), &recording(&format!("codex/{case}")), 1);
            assert_eq!(answer.unwrap_err().cause, cause, "{case}");
        }
    }
}
