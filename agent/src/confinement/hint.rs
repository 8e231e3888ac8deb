//! Telling from a failed command's output that it wanted something which the sandbox keeps from it.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use agb_git::Worktree;
use agb_process::is_system_path;
use regex::Regex;

use super::places::locate;

static NOT_THERE: LazyLock<Regex> = LazyLock::new(|| {
    crate::gates::regex(r"(?i)no such file|not found|cannot (open|find)|ENOENT|permission denied|not permitted|read-only file system|EACCES|EROFS")
});
static PATH: LazyLock<Regex> = LazyLock::new(|| crate::gates::regex(r#"(?:^|[\s'"`‘(=])(/[\w./@+-]+)"#));

/// A clause that names the first such place, and the setting that opens it.
pub(crate) fn wanted_place(output: &str, worktree: &Worktree) -> Option<String> {
    let (own_home, own_area) = (worktree.annex().join("home"), worktree.path().parent()?);
    let complaints = output.lines().filter(|line| NOT_THERE.is_match(line));
    let paths = complaints.flat_map(|line| PATH.captures_iter(line)).map(|found| PathBuf::from(&found[1]));
    paths.into_iter().find_map(|path| {
        if let Ok(name) = path.strip_prefix(&own_home) {
            let place = format!("~/{}", name.display());
            return locate(&place)?.exists().then(|| advice(&place));
        }
        let is_own = [own_area, "/proc".as_ref(), "/dev".as_ref()].iter().any(|own| path.starts_with(own));
        // Under Landlock and Seatbelt a job has no /tmp to make a file in.
        let is_there = path.exists() || path.parent() == Some(Path::new("/tmp")) && output.contains("denied");
        (is_there && !is_own && !is_system_path(&path) && path.parent().is_some())
            .then(|| advice(&path.to_string_lossy()))
    })
}

fn advice(place: &str) -> String {
    format!("the sandbox keeps it from {place}, which agent.readable or agent.writable can open")
}
