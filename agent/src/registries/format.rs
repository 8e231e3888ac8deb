//! Reads a file of settings into a tree of values, and writes such a tree in the same format.

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Format {
    /// npm's dialect: `key = value`, with `key[]` for a list.
    Ini,
    /// Python's dialect, with sections and continued lines.
    Sections,
    /// Yarn 1's format: `key "value"`.
    Yarn,
    /// Go's format: `KEY=value`.
    Variables,
    Toml,
    Yaml,
    /// YAML with one key to a line, which is all that Bundler reads.
    Bundler,
    Maven,
}

/// Decodes text as editors save it: with a byte order mark or without, in UTF-8 or UTF-16, with any
/// line ends.
pub(super) fn decode(bytes: &[u8]) -> String {
    let encoding =
        encoding_rs::Encoding::for_bom(bytes).map_or(encoding_rs::UTF_8, |(found, _)| found);
    encoding.decode(bytes).0.replace("\r\n", "\n")
}

impl Format {
    /// Parses `text`. The error does not quote it, since it may hold a password.
    pub(super) fn read(self, text: &str) -> Result<Value> {
        let tree = match self {
            Self::Ini => Some(read_ini(text)),
            Self::Sections => Some(read_sections(text)),
            Self::Yarn => Some(read_yarn(text)),
            Self::Variables => Some(pairs(text).collect()),
            Self::Toml => toml::from_str(text).ok(),
            Self::Yaml | Self::Bundler => serde_yaml_ng::from_str(text).ok(),
            Self::Maven => read_maven(text),
        };
        tree.with_context(|| format!("it is not valid {self:?}"))
    }

    pub(super) fn write(self, tree: &Value) -> Result<String> {
        let lines = |line: fn(&str, &Value) -> String| {
            entries(tree).map(|(key, value)| line(key, value) + "\n").collect()
        };
        Ok(match self {
            Self::Ini => lines(|key, value| {
                let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
                let line = |item: &Value| match plain(item) {
                    text if text.contains([';', '#', '"', '\\', '\n']) => format!("{key}={item}"),
                    text => format!("{key}={text}"),
                };
                items.iter().map(line).collect::<Vec<_>>().join("\n")
            }),
            Self::Sections => lines(|section, keys| {
                let line = |(key, value): (&String, _)| {
                    format!("\n{key} = {}", plain(value).replace('\n', "\n  "))
                };
                format!("[{section}]{}", entries(keys).map(line).collect::<String>())
            }),
            Self::Yarn => lines(|key, value| format!("{} {value}", json!(key))),
            Self::Variables => lines(|key, value| format!("{key}={}", plain(value))),
            Self::Toml => toml::to_string(tree)?,
            Self::Yaml => serde_yaml_ng::to_string(tree)?,
            Self::Bundler => lines(|key, value| format!("{key}: \"{}\"", plain(value))),
            Self::Maven => write_xml("settings", tree),
        })
    }
}

fn entries(tree: &Value) -> impl Iterator<Item = (&String, &Value)> {
    tree.as_object().into_iter().flatten()
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn without_comments(text: &str) -> impl Iterator<Item = &str> {
    text.lines()
        .filter(|line| !line.trim().is_empty() && !line.trim_start().starts_with(['#', ';']))
}

fn pairs(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let split = without_comments(text).map(|line| line.split_once('=').unwrap_or((line, "true")));
    split.map(|(key, value)| (key.trim(), value.trim()))
}

fn unquoted(text: &str) -> Option<String> {
    let within = |quote| text.strip_prefix(quote)?.strip_suffix(quote);
    let decoded = serde_json::from_str(text).ok();
    decoded.or_else(|| within('"').or_else(|| within('\'')).map(str::to_owned))
}

fn read_ini(text: &str) -> Value {
    let mut tree = Map::new();
    // npm reads no key that is in a section.
    for (key, value) in pairs(text).take_while(|(key, _)| !key.starts_with('[')) {
        let bare = || value.split([';', '#']).next().unwrap_or_default().trim().to_owned();
        let value = Value::from(unquoted(value).or_else(|| unquoted(&bare())).unwrap_or_else(bare));
        let key = unquoted(key).unwrap_or_else(|| key.to_owned());
        match tree.get_mut(&key) {
            Some(Value::Array(items)) => items.push(value),
            _ if key.ends_with("[]") => _ = tree.insert(key, json!([value])),
            _ => _ = tree.insert(key, value),
        }
    }
    tree.into()
}

fn read_sections(text: &str) -> Value {
    let mut tree = json!({});
    let mut section = "global";
    let mut last = None::<(usize, String)>;
    for line in without_comments(text) {
        let indent = line.len() - line.trim_start().len();
        let line = line.trim();
        if let Some((_, key)) = last.as_ref().filter(|(outer, _)| indent > *outer) {
            tree[section][key] = format!("{}\n{line}", plain(&tree[section][key])).trim().into();
        } else if let Some((name, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']'))
        {
            section = name;
            last = None;
        } else if let Some((key, value)) = line.split_once(['=', ':']) {
            let key = key.trim().trim_start_matches("--").to_lowercase().replace('_', "-");
            tree[section][&key] = value.trim().into();
            last = Some((indent, key));
        }
    }
    tree
}

fn read_yarn(text: &str) -> Value {
    let pairs = without_comments(text).filter_map(|line| {
        let words = shlex::split(line)?;
        let key = words.first()?.trim_end_matches(':').to_owned();
        let value = words.get(1)?;
        // A quoted `false` would count as true.
        let is_literal = |parsed: &Value| parsed.is_boolean() || parsed.is_number();
        Some((key, value.parse().ok().filter(is_literal).unwrap_or_else(|| json!(value))))
    });
    pairs.collect()
}

/// Parses Maven's settings. The active proxy becomes a URL, which is how other tools write theirs.
fn read_maven(text: &str) -> Option<Value> {
    let mut tree = read_element(roxmltree::Document::parse(text.trim_start()).ok()?.root_element());
    let listed = tree["proxies"][0]["proxy"].as_array().cloned().unwrap_or_default();
    if let Some(proxy) = listed.iter().find(|proxy| proxy["active"][0] != "false") {
        let part = |name: &str| proxy[name][0].as_str();
        let host = part("host")?;
        let port = part("port").unwrap_or("8080");
        let mut url = url::Url::parse("http://proxy").ok()?;
        url.set_username(part("username").unwrap_or_default())
            .and(url.set_password(part("password")))
            .ok()?;
        let login = url.as_str().trim_end_matches("proxy/");
        let exempt = part("nonProxyHosts").unwrap_or_default().replace('|', ",").replace('*', "");
        tree["proxies"] =
            json!({ "proxy": format!("{login}{host}:{port}"), "nonProxyHosts": exempt });
    }
    Some(tree)
}

/// Returns an element's text, or for each name among its children a list of them.
fn read_element(element: roxmltree::Node) -> Value {
    let mut children = Map::new();
    for child in element.children().filter(roxmltree::Node::is_element) {
        if let Value::Array(same) = children.entry(child.tag_name().name()).or_insert(json!([])) {
            same.push(read_element(child));
        }
    }
    let texts = element.children().filter(roxmltree::Node::is_text).filter_map(|node| node.text());
    if children.is_empty() { texts.collect::<String>().trim().into() } else { children.into() }
}

fn write_xml(name: &str, value: &Value) -> String {
    let inside = match value {
        Value::Array(same) => return same.iter().map(|one| write_xml(name, one)).collect(),
        Value::Object(children) => {
            children.iter().map(|(name, child)| write_xml(name, child)).collect()
        }
        text => plain(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"),
    };
    format!("<{name}>{inside}</{name}>\n")
}
