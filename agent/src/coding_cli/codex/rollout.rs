//! The file in which Codex records a session, one event a line.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use agb_model::SessionId;
use agb_process::Job;
use serde_json::Value;
use walkdir::WalkDir;

/// The part of that file which one call adds.
#[derive(Default)]
pub(super) struct Rollout {
    sessions: Option<PathBuf>,
    /// The file's length before the call.
    start: u64,
}

impl Rollout {
    pub(super) fn before(job: &Job, resumed: Option<&SessionId>) -> Self {
        let folder = |variable: &str| job.env.get(std::ffi::OsStr::new(variable)).map(Path::new);
        let home =
            folder("CODEX_HOME").map(Into::into).or(folder("HOME").map(|home| home.join(".codex")));
        let mut this = Self { sessions: home.map(|home| home.join("sessions")), start: 0 };
        let file = resumed.and_then(|id| this.open(id)?.metadata().ok());
        this.start = file.map_or(0, |file| file.len());
        this
    }

    /// Returns the call's last `token_count` event. The call can do without it, so errors are
    /// ignored.
    pub(super) fn latest_counts(&self, session: &SessionId) -> Option<Value> {
        let mut file = self.open(session)?;
        file.seek(SeekFrom::Start(self.start)).ok()?;
        let lines = BufReader::new(file).lines().map_while(Result::ok);
        let events = lines.filter_map(|line| serde_json::from_str::<Value>(&line).ok());
        events
            .map(|event| event["payload"].clone())
            .filter(|payload| payload["type"] == "token_count")
            .last()
    }

    /// Opens a session's file. The folders are named by date, and the newest are searched first.
    fn open(&self, session: &SessionId) -> Option<File> {
        let walk =
            WalkDir::new(self.sessions.as_ref()?).sort_by(|a, b| b.file_name().cmp(a.file_name()));
        let ending = format!("{session}.jsonl");
        // The call may have left links there.
        let entries = walk.follow_root_links(false).into_iter().flatten();
        let mut entries = entries.filter(|entry| entry.file_type().is_file());
        File::open(
            entries.find(|entry| entry.file_name().to_string_lossy().ends_with(&ending))?.path(),
        )
        .ok()
    }
}
