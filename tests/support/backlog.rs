//! A scripted planner and builder for a backlog in which each issue has a job of its own.

use super::Machine;

/// Runs the issue's job, and counts the call.
pub(crate) const BUILDER: &str = r#"echo $AGB_TICKET >>"$MARKS/calls"; . "$MARKS/job-$AGB_TICKET""#;

impl Machine {
    /// The planner names `files` for this issue, and [`BUILDER`] runs the shell line `job` for it.
    pub(crate) fn assign(&self, issue: u64, files: &str, job: &str) {
        let files: Vec<_> = files.split_whitespace().collect();
        let design = serde_json::json!({ "design": "Do it.", "files": files });
        self.write(&format!("marks/design-{issue}"), design.to_string());
        self.write(&format!("marks/job-{issue}"), job);
        self.script("planner", r#"cat "$MARKS/design-$AGB_TICKET""#);
    }

    /// The issues that [`BUILDER`] has been called for, in that order.
    pub(crate) fn builder_calls(&self) -> String {
        self.read("marks/calls").split_whitespace().collect::<Vec<_>>().join(" ")
    }
}
