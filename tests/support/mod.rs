//! Scratch machines for the whole-product tests, which drive the real binaries and real git.
#![allow(dead_code, unused_imports, reason = "each binary that has this uses a part of it")]

pub(crate) mod backlog;
mod dashboard;
pub(crate) mod github;
pub(crate) mod landlock;
mod machine;
mod outside;
mod port;
mod process;
mod quota;
mod repo;
pub(crate) mod review;

use std::time::{Duration, Instant};

pub(crate) use self::dashboard::Dashboard;
pub(crate) use self::machine::{Machine, find_tool};
pub(crate) use self::port::reserved_address;
pub(crate) use self::process::{Done, Running, is_alive};
pub(crate) use self::quota::from_now;
pub(crate) use self::repo::Repo;

/// The setting for a coordinator that others can join.
pub(crate) const LISTEN: &str = "coordinator.listen = '127.0.0.1:0'";

/// The settings with which the usual pool reads its quota by the script `quota`.
pub(crate) const METERED: &str =
    "providers.script.quota_command = ['quota']\npools.flash.family = 'gemini'\n";

/// The settings with which a ticket fails at its first rejection.
pub(crate) const ONE_CHANCE: &str = "pipeline.rounds = 1\npipeline.strikes = 1\n";

/// A picture of one pixel.
pub(crate) const PNG: &[u8] =
    b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01\0\0\0\x01\x08\0\0\0\0\x3a\x7e\x9b\x55\
    \0\0\0\nIDAT\x78\x9c\x63\x60\0\0\0\x02\0\x01\x48\xaf\xa4\x71\0\0\0\0IEND\xae\x42\x60\x82";

/// Only a test that has failed waits this long.
const PATIENCE: Duration = Duration::from_secs(120);

#[track_caller]
pub(crate) fn wait_for<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[track_caller]
pub(crate) fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

#[track_caller]
pub(crate) fn assert_has(text: impl AsRef<str>, part: &str) {
    assert!(text.as_ref().contains(part), "{part:?} is not in:\n{}", text.as_ref());
}

/// A plan's ticket, which may change any file and names none.
pub(crate) fn unscoped(id: &str, needs: &[&str]) -> serde_json::Value {
    let mut ticket = ticket(id, needs);
    ticket["scope"] = serde_json::json!(["**"]);
    ticket
}

/// Makes a builder that runs, for each ticket, the script in its row.
pub(crate) fn builder_of(rows: &[[&str; 3]]) -> String {
    let cases: String = rows.iter().map(|[id, script, _]| format!("{id}) {script} ;;\n")).collect();
    format!("case $AGB_TICKET in\n{cases}esac")
}

/// Asserts that each row's ticket failed, or awaits consent, with the row's last text in its reason.
/// If that text is empty, it must do neither.
#[track_caller]
pub(crate) fn assert_outcomes(report: &serde_json::Value, rows: &[[&str; 3]]) {
    for (id, reason) in report["waiting"].as_object().unwrap() {
        assert!(reason.as_str().unwrap().starts_with("needs consent: "), "{id}: {reason}");
    }
    let wrong = rows.iter().filter_map(|[id, _, why]| {
        let failure = report["failed"][id].as_str().or(report["waiting"][id].as_str());
        let failure = failure.unwrap_or_default();
        (!failure.contains(why) || why.is_empty() != failure.is_empty())
            .then(|| format!("{id}: {failure:?} for {why:?}"))
    });
    assert_eq!(wrong.collect::<Vec<_>>(), [""; 0]);
}

/// A plan's ticket, which may change `ID.txt`.
pub(crate) fn ticket(id: &str, needs: &[&str]) -> serde_json::Value {
    serde_json::json!({ "id": id, "title": id, "body": format!("Write {id}."), "scope": [format!("{id}.txt")], "needs": needs })
}
