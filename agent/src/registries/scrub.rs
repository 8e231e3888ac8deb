//! Removes credentials out of the files that set-up has written, before another job can read them.
//!
//! A set-up step may put its token into an `.npmrc`, and a tool may record a URL with its password.
//! This finds a value as it is written, and so is no defence against a step that means to hide one.

use std::collections::BTreeSet;
use std::fs::{File, Permissions};
use std::io::{Read, Result};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::Path;
use std::time::SystemTime;

use regex::bytes::Regex;
use rustix::fs::{Mode, OFlags};
use walkdir::WalkDir;

use crate::disk::artifacts::{has_changed_since, is_dependency};

/// A larger file is a download or a program.
const MAX_FILE_BYTES: u64 = 1 << 20;
/// A shorter value is too likely to be an ordinary word.
const MIN_BYTES: usize = 8;
/// A shorter value may be in somebody's package by chance, and is looked for only in settings and
/// logs.
const UNIQUE_BYTES: usize = 16;

pub(super) struct Scrubber {
    any: Option<Regex>,
    unique: Option<Regex>,
    since: SystemTime,
}

impl Scrubber {
    pub(super) fn new(values: &BTreeSet<String>, since: SystemTime) -> Self {
        let of_at_least = |bytes: usize| {
            let mut values: Vec<_> = values.iter().filter(|value| value.len() >= bytes).collect();
            values.sort_by_key(|value| std::cmp::Reverse(value.len()));
            let any = values.iter().map(|value| regex::escape(value)).collect::<Vec<_>>().join("|");
            // A URL loses its user too, and is then the one that later jobs are given.
            let source = format!(r"(://)(?-u:[^/\s:@]*:)?(?:{any})@|{any}");
            Regex::new(&source).ok().filter(|_| !values.is_empty())
        };
        Self { any: of_at_least(MIN_BYTES), unique: of_at_least(UNIQUE_BYTES), since }
    }

    /// Scrubs the new files in `folder`. `is_cache` says that all of them are other people's
    /// packages.
    pub(super) fn scrub(&self, folder: &Path, is_cache: bool) -> Result<()> {
        for entry in
            WalkDir::new(folder).into_iter().flatten().filter(|entry| entry.file_type().is_file())
        {
            let name = entry.file_name().to_string_lossy();
            let is_settings = name.starts_with('.')
                || name.ends_with(".log")
                || ["config", "FETCH_HEAD"].contains(&&*name);
            let is_package =
                is_cache || is_dependency(entry.path().strip_prefix(folder).unwrap_or(folder));
            let values = if is_package && !is_settings { &self.unique } else { &self.any };
            let is_new = |status: std::fs::Metadata| has_changed_since(&status, self.since);
            if let Some(values) = values.as_ref().filter(|_| entry.metadata().is_ok_and(is_new)) {
                self.scrub_file(entry.path(), values)?;
            }
        }
        Ok(())
    }

    /// Scrubs one file. Other jobs may be changing the folders on the way, so every check is made
    /// on the open file.
    fn scrub_file(&self, path: &Path, values: &Regex) -> Result<()> {
        let open = |access| {
            rustix::fs::open(
                path,
                access | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC,
                Mode::empty(),
            )
            .map(File::from)
        };
        let Ok(mut file) = open(OFlags::RDONLY) else { return Ok(()) };
        let status = file.metadata()?;
        let mut bytes = Vec::new();
        if !status.is_file()
            || status.len() > MAX_FILE_BYTES
            || !has_changed_since(&status, self.since)
        {
            return Ok(());
        }
        file.read_to_end(&mut bytes)?;
        if !values.is_match(&bytes) {
            return Ok(());
        }
        file.set_permissions(Permissions::from_mode(status.mode() | 0o200))?;
        let writable = open(OFlags::WRONLY)?;
        let clean = values.replace_all(&bytes, b"$1");
        if writable
            .metadata()
            .is_ok_and(|now| (now.dev(), now.ino()) == (status.dev(), status.ino()))
        {
            writable.write_all_at(&clean, 0)?;
            writable.set_len(clean.len() as u64)?;
        }
        file.set_permissions(status.permissions())
    }
}
