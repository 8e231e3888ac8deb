//! Whether a repository has a workflow that its pull requests start.

use agb_git::Snapshot;
use anyhow::Result;
use serde_yaml_ng::Value;

const EVENTS: [&str; 2] = ["pull_request", "pull_request_target"];

/// The workflows that mention pull requests, and are started by one.
pub(super) async fn started_by_pulls(snapshot: &Snapshot) -> Result<Vec<String>> {
    let mut started = Vec::new();
    for path in
        snapshot.lines(EVENTS[0], &[".*/workflows/*.yml", ".*/workflows/*.yaml"]).await?.into_keys()
    {
        if is_started_by_pulls(&snapshot.read(&path).await?) {
            started.push(path);
        }
    }
    Ok(started)
}

/// A workflow that cannot be read here is taken to run, since the forge may read it all the same.
fn is_started_by_pulls(text: &str) -> bool {
    let Ok(workflow) = serde_yaml_ng::from_str::<Value>(text) else { return true };
    let is_event = |name: &Value| name.as_str().is_some_and(|name| EVENTS.contains(&name));
    match &workflow["on"] {
        Value::Sequence(names) => names.iter().any(is_event),
        Value::Mapping(events) => events.keys().any(is_event),
        name => is_event(name),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mention_of_pull_requests_is_no_trigger() {
        for (text, expected) in [
            ("on: pull_request", true),
            ("on: [push, pull_request_target]", true),
            ("\"on\":\n  pull_request:\n    branches: [main]", true),
            ("on: [push, {pull_request", true),
            ("# pull_request\non: release", false),
            ("on: pull_request_review\nenv: {A: '${{ github.event.pull_request.id }}'}", false),
        ] {
            assert_eq!(is_started_by_pulls(text), expected, "{text}");
        }
    }
}
