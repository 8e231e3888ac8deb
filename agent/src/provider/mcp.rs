//! Making a repository's MCP servers ready for one call, in a form that every CLI can start.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::Result;
use regex::{Captures, Regex};
use serde_json::{Value, json};

use super::login::{Variables, forget_keys};
use crate::knowledge::{Server, Transport};

pub(super) const SHELL: &str = "/bin/sh";

static VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\$\{(?<name>\w+)(?::-(?<default>[^}]*))?\}|^\$(?<whole>\w+)$")
        .expect("a valid pattern")
});

pub(super) enum Endpoint {
    /// For [`SHELL`]. It sets the folder and the variables, which the CLIs each treat differently.
    Script(PathBuf),
    Http {
        url: String,
        headers: BTreeMap<String, String>,
        is_sse: bool,
    },
}

/// By name.
pub(super) type Endpoints = BTreeMap<String, Endpoint>;

pub(super) fn prepare(
    servers: &[Server],
    variables: &Variables,
    root: &Path,
    scratch: &Path,
) -> Result<Endpoints> {
    let root_text = root.to_string_lossy();
    let expand = |text: &String| {
        let value = |found: &Captures| {
            let name = found.name("name").or(found.name("whole")).map_or("", |name| name.as_str());
            let is_root =
                ["CLAUDE_PROJECT_DIR", "GEMINI_PROJECT_DIR", "workspaceFolder"].contains(&name);
            // A job's home is not known yet, and the owner's is out of reach.
            let known = if name == "HOME" { None } else { variables.get(name) };
            let default = found.name("default").map(|default| default.as_str());
            is_root.then_some(&*root_text).or(known).or(default).unwrap_or_default().to_owned()
        };
        VARIABLE.replace_all(text, value).into_owned()
    };
    let mut endpoints = Endpoints::new();
    for (index, Server { name, transport }) in servers.iter().enumerate() {
        let endpoint = match transport {
            Transport::Http { url, headers, is_sse } => {
                let headers = headers.iter().map(|(name, value)| (name.clone(), expand(value)));
                Endpoint::Http { url: expand(url), headers: headers.collect(), is_sse: *is_sse }
            }
            Transport::Stdio { command, env, dir } => {
                let dir = root.join(expand(dir));
                let mut script = forget_keys();
                script += &format!("cd {} || exit\n", shlex::try_quote(&dir.to_string_lossy())?);
                for (name, value) in env {
                    let setting = format!("{name}={}", expand(value));
                    script += &format!("command export {}\n", shlex::try_quote(&setting)?);
                }
                let words: Vec<_> = command.iter().map(expand).collect();
                script += &format!("exec {}\n", shlex::try_join(words.iter().map(String::as_str))?);
                let file = scratch.join(format!("mcp-{index}.sh"));
                std::fs::write(&file, script)?;
                Endpoint::Script(file)
            }
        };
        endpoints.insert(name.clone(), endpoint);
    }
    Ok(endpoints)
}

/// In the form of `.mcp.json`, which Gemini CLI's settings take too.
pub(super) fn as_json(endpoints: &Endpoints) -> Value {
    let entry = |endpoint: &Endpoint| match endpoint {
        Endpoint::Script(file) => json!({ "command": SHELL, "args": [file] }),
        Endpoint::Http { url, headers, is_sse } => {
            json!({ "type": if *is_sse { "sse" } else { "http" }, "url": url, "headers": headers })
        }
    };
    endpoints.iter().map(|(name, endpoint)| (name.clone(), entry(endpoint))).collect()
}

pub(super) fn write_file(endpoints: &Endpoints, scratch: &Path) -> Result<PathBuf> {
    let file = scratch.join("mcp.json");
    std::fs::write(&file, json!({ "mcpServers": as_json(endpoints) }).to_string())?;
    Ok(file)
}
