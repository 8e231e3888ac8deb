//! A provider's quota, as a test sets it and as `pool status` shows it.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{Machine, wait_for};

/// A time this far from now, in whole seconds as providers give it.
pub(crate) fn from_now(seconds: i64) -> Timestamp {
    Timestamp::from_second(Timestamp::now().as_second()).unwrap()
        + SignedDuration::from_secs(seconds)
}

impl Machine {
    /// Makes the script `quota` report this much of Gemini's 5-hour window as left.
    pub(crate) fn quota_is(&self, percent: f64, resets_at: Timestamp) {
        self.windows_are(("5h", "weekly"), percent, resets_at);
    }

    /// Makes the script `quota` report this much of the weekly window as left.
    pub(crate) fn weekly_quota_is(&self, percent: f64, resets_at: Timestamp) {
        self.windows_are(("weekly", "5h"), percent, resets_at);
    }

    fn windows_are(&self, (used, full): (&str, &str), percent: f64, resets_at: Timestamp) {
        let buckets = json!([
            { "window": used, "remaining_fraction": percent / 100.0, "reset_time": resets_at.to_string() },
            { "window": full, "remaining_fraction": 1 },
        ]);
        let groups = json!([{ "name": "Gemini Models", "buckets": buckets }]);
        let report = json!({ "status": "SUCCESS", "command": { "name": "usage", "data": { "groups": groups } } });
        self.quota_does(&format!("echo '{report}'"));
    }

    /// Replaces what the script `quota` does, in one step, since a probe may come at any time.
    pub(crate) fn quota_does(&self, script: &str) {
        let draft = self.write("marks/quota.draft", script);
        std::fs::rename(draft, self.dir.join("marks/quota")).unwrap();
        if !self.dir.join("bin/quota").exists() {
            self.script("quota", r#"echo >>"$MARKS/probes"; . "$MARKS/quota""#);
        }
    }

    /// How often the script `quota` has run.
    pub(crate) fn probes(&self) -> usize {
        std::fs::read(self.dir.join("marks/probes")).unwrap_or_default().len()
    }

    #[track_caller]
    pub(crate) fn pool(&self, name: &str) -> Value {
        let status = self.run("pool status --json").json(0);
        let pools = status["pools"].as_array().unwrap();
        pools.iter().find(|pool| pool["name"] == name).cloned().unwrap_or_default()
    }

    /// Waits until the pool's `key` has `value`, and returns the pool.
    #[track_caller]
    pub(crate) fn await_pool(&self, name: &str, key: &str, value: impl Into<Value>) -> Value {
        let value = value.into();
        let what = format!("{name} to have the {key} {value}");
        wait_for(&what, || Some(self.pool(name)).filter(|pool| pool[key] == value))
    }
}
