//! The MCP servers that a repository declares, in the project file of any CLI.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use super::files::{Files, folder_of, join};
use crate::{coding_cli, loose_json};

const MAX_SERVERS: usize = 16;
const MAX_SERVER_BYTES: usize = 4 << 10;

/// An MCP server. Any of its texts may have a `${VARIABLE}` in it.
#[derive(Clone)]
pub(crate) struct Server {
    /// The name has only letters, digits, `-` and `_`.
    pub(crate) name: String,
    pub(crate) transport: Transport,
}

#[derive(Clone)]
pub(crate) enum Transport {
    Stdio { command: Vec<String>, env: BTreeMap<String, String>, dir: String },
    Http { url: String, headers: BTreeMap<String, String>, is_sse: bool },
}

/// A server in any of the CLIs' spellings.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    command: Option<String>,
    args: Vec<String>,
    env: BTreeMap<String, String>,
    cwd: String,
    #[serde(alias = "httpUrl", alias = "serverUrl")]
    url: Option<String>,
    #[serde(alias = "http_headers")]
    headers: BTreeMap<String, String>,
    env_http_headers: BTreeMap<String, String>,
    bearer_token_env_var: Option<String>,
    r#type: String,
    enabled: Option<bool>,
    disabled: bool,
}

impl Server {
    /// Returns whether its command names one of `paths`, or a file beside one in a folder below the
    /// root.
    pub(super) fn runs_any_of(&self, paths: &BTreeSet<String>) -> bool {
        let Transport::Stdio { command, dir, .. } = &self.transport else { return false };
        let words = command.iter().flat_map(|word| word.split_whitespace());
        // A path may start with a variable that stands for the repository's root.
        let words = words.map(|word| word.split_once("}/").map_or(word, |(_, rest)| rest));
        let mut named = words.filter_map(|word| join(dir, word.trim_matches(['"', '\''])));
        named.any(|own| {
            let is_beside = |path: &String| own.contains('/') && folder_of(path) == folder_of(&own);
            paths.contains(&own) || paths.iter().any(is_beside)
        })
    }
}

/// Returns the servers, and why any is left out. Of two servers with one name, the earlier counts.
pub(super) async fn find(files: &Files) -> Result<(Vec<Server>, Vec<String>)> {
    let mut servers = Vec::<Server>::new();
    let mut problems = Vec::new();
    for (path, key) in coding_cli::gather(|cli| cli.project.mcp_files) {
        let Some(document) = files.read(path).await? else { continue };
        let parsed = match path.ends_with(".toml") {
            true => toml::from_str(&document.text).map_err(|error| error.message().to_owned()),
            false => loose_json::parse(&document.text).map_err(|error| error.to_string()),
        };
        let settings: Value = parsed.unwrap_or_else(|why| {
            problems.push(format!("{path} cannot be read, so its MCP servers are left out: {why}"));
            Value::Null
        });
        for (name, entry) in settings[key].as_object().into_iter().flatten() {
            let name =
                name.replace(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_', "-");
            match transport(entry) {
                Ok(None) => {}
                _ if servers.iter().any(|server| server.name == name) => {}
                Ok(Some(transport)) => servers.push(Server { name, transport }),
                Err(why) => {
                    problems.push(format!("the MCP server {name} in {path} is left out: {why}"))
                }
            }
        }
    }
    if servers.len() > MAX_SERVERS {
        problems.push(format!("only the first {MAX_SERVERS} MCP servers are started"));
    }
    servers.truncate(MAX_SERVERS);
    problems.truncate(MAX_SERVERS);
    Ok((servers, problems))
}

/// Returns `None` for a server that is turned off.
fn transport(entry: &Value) -> Result<Option<Transport>, String> {
    if entry.to_string().len() > MAX_SERVER_BYTES {
        return Err(format!("its entry is over {} KiB", MAX_SERVER_BYTES >> 10));
    }
    let entry = Entry::deserialize(entry).map_err(|error| error.to_string())?;
    if entry.disabled || entry.enabled == Some(false) {
        return Ok(None);
    }
    if let Some(program) = entry.command {
        let command = [program].into_iter().chain(entry.args).collect();
        let dir = if entry.cwd.is_empty() { ".".to_owned() } else { entry.cwd };
        return Ok(Some(Transport::Stdio { command, env: entry.env, dir }));
    }
    let url = entry.url.ok_or("it has neither a command nor a URL")?;
    let mut headers = entry.headers;
    for (header, variable) in entry.env_http_headers {
        headers.insert(header, format!("${{{variable}}}"));
    }
    if let Some(variable) = entry.bearer_token_env_var {
        headers.insert("Authorization".to_owned(), format!("Bearer ${{{variable}}}"));
    }
    let is_sse = entry.r#type == "sse" || entry.r#type.is_empty() && url.ends_with("/sse");
    Ok(Some(Transport::Http { url, headers, is_sse }))
}
