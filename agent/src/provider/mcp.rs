//! Prepares a repository's MCP servers for one call, in a form that every CLI can start.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::Result;
use regex::{Captures, Regex};
use serde_json::{Value, json};

use super::login::{Variables, forget_keys};
use crate::coding_cli;
use crate::knowledge::{Server, Transport};

pub(crate) const SHELL: &str = "/bin/sh";

/// This stands for the job's home, which only the script will know. No path or argument can contain
/// it.
const HOME: &str = "\0";

static VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\$\{(?<name>\w+)(?::-(?<default>[^}]*))?\}|^\$(?<whole>\w+)$")
        .expect("a valid pattern")
});

pub(crate) enum Endpoint {
    /// A script for [`SHELL`] that starts the server. It sets the folder and the variables, which
    /// the CLIs each treat differently.
    Script(PathBuf),
    Http {
        url: String,
        headers: BTreeMap<String, String>,
        is_sse: bool,
    },
}

/// The MCP servers of one call, by name.
pub(crate) type Endpoints = BTreeMap<String, Endpoint>;

pub(crate) fn prepare(
    servers: &[Server],
    variables: &Variables,
    root: &Path,
    scratch: &Path,
) -> Result<Endpoints> {
    let root_text = root.to_string_lossy();
    let root_variables = coding_cli::gather(|cli| cli.environment.project_root);
    let expand = |text: &String| {
        let value = |found: &Captures| {
            let name = found.name("name").or(found.name("whole")).map_or("", |name| name.as_str());
            let is_root = name == "workspaceFolder" || root_variables.contains(&name);
            let known = if name == "HOME" { Some(HOME) } else { variables.get(name) };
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
                let mut script = forget_keys();
                script +=
                    &format!("cd {} && cd {} || exit\n", quote(&root_text)?, quote(&expand(dir))?);
                for (name, value) in env {
                    let setting = quote(&format!("{name}={}", expand(value)))?;
                    script += &format!("command export {setting}\n");
                }
                let words = command.iter().map(|word| quote(&expand(word)));
                script += &format!("exec {}\n", words.collect::<Result<Vec<_>>>()?.join(" "));
                let file = scratch.join(format!("mcp-{index}.sh"));
                std::fs::write(&file, script)?;
                Endpoint::Script(file)
            }
        };
        endpoints.insert(name.clone(), endpoint);
    }
    Ok(endpoints)
}

fn quote(word: &str) -> Result<String> {
    let parts: Vec<_> = word.split(HOME).map(shlex::try_quote).collect::<Result<_, _>>()?;
    Ok(parts.join(r#""$HOME""#))
}

/// Writes the servers in the form of `.mcp.json`, which several CLIs take.
pub(crate) fn as_json(endpoints: &Endpoints) -> Value {
    let entry = |endpoint: &Endpoint| match endpoint {
        Endpoint::Script(file) => json!({ "command": SHELL, "args": [file] }),
        Endpoint::Http { url, headers, is_sse } => {
            json!({ "type": if *is_sse { "sse" } else { "http" }, "url": url, "headers": headers })
        }
    };
    endpoints.iter().map(|(name, endpoint)| (name.clone(), entry(endpoint))).collect()
}

pub(crate) fn write_file(endpoints: &Endpoints, scratch: &Path) -> Result<PathBuf> {
    let file = scratch.join("mcp.json");
    std::fs::write(&file, json!({ "mcpServers": as_json(endpoints) }).to_string())?;
    Ok(file)
}
