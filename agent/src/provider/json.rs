//! Reads the CLIs' JSON, whose shapes change from version to version. A value that is absent counts
//! as empty.

use std::time::Duration;

use agb_model::text::one_line;
use agb_model::{Share, Timestamp};
use serde_json::Value;

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0)
}

pub(crate) fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// Reads a time that is given in Unix seconds, or as RFC 3339.
pub(crate) fn time(value: &Value) -> Option<Timestamp> {
    match value.as_u64() {
        Some(seconds) => Some(Timestamp(0) + Duration::from_secs(seconds)),
        None => {
            let time: jiff::Timestamp = value.as_str()?.parse().ok()?;
            time.as_millisecond().try_into().ok().map(Timestamp)
        }
    }
}

/// Returns the share that is left when `used` out of `whole` is spent.
pub(crate) fn share_left(used: &Value, whole: f64) -> Option<Share> {
    Some(Share::from_percent((whole - used.as_f64()?) * 100.0 / whole))
}

/// Returns the lines of some output that are JSON.
pub(crate) fn events(output: &str) -> impl Iterator<Item = Value> {
    output.lines().filter_map(|line| serde_json::from_str(line).ok())
}

/// Returns a line for the log about a tool call, named by those of its arguments that say most.
pub(crate) fn tool_call(name: &str, arguments: &Value) -> String {
    let subject = ["command", "file_path", "pattern"].map(|key| text(&arguments[key]));
    format!("> {name} {}\n", one_line(&subject.join(" "), 200))
}
