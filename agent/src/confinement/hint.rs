//! Recognises in a failed command's output that it needed a path which the sandbox hides, or a
//! variable which it was not given.

use std::path::Path;
use std::sync::LazyLock;

use agb_git::Worktree;
use agb_process::is_system_path;
use regex::Regex;

use super::places::locate;
use crate::AgentContext;
use crate::patterns::pattern;

static NOT_THERE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)no such file|not found|cannot (open|find)|ENOENT|permission denied|not permitted|read-only file system|EACCES|EROFS",
    )
});
/// Matches from a `/` that starts a word, up to a quote or a colon.
static PATH: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?:^|[\s'"`‘(=])(/[^'"`’:,)]+)"#));

/// Matches what programs say of a variable that they lack.
static NOT_SET: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)not (be )?(set|defined|found|present)|unset|unbound|undefined|missing|required|must be|KeyError|NotPresent|environ|\benv\b",
    )
});
static NAME: LazyLock<Regex> = LazyLock::new(|| pattern(r"\b[A-Z][A-Z0-9_]{2,}\b"));
static EXPANSION: LazyLock<Regex> = LazyLock::new(|| pattern(r"\$\{?([A-Za-z_]\w*)"));

/// The start of the hint, by which other code recognises it.
pub(crate) const KEPT_FROM: &str = "the sandbox keeps it from";

pub(crate) fn hint_for_variable(name: &str) -> String {
    format!("{KEPT_FROM} the variable {name}, which agent.pass_env can pass on")
}

impl AgentContext {
    /// Returns a variable that the agent has and no command inherits, if a failed command's `output`
    /// misses it or its `line` expands it.
    pub(crate) fn wanted_variable(&self, line: &str, output: &str) -> Option<String> {
        let complaints = output.lines().filter(|line| NOT_SET.is_match(line));
        let missed = complaints.flat_map(|line| NAME.find_iter(line)).map(|name| name.as_str());
        let expanded = EXPANSION.captures_iter(line).map(|found| found.extract::<1>().1[0]);
        let withheld = self.withheld_variables();
        missed.chain(expanded).find(|name| withheld.contains(*name)).map(str::to_owned)
    }

    /// Returns a hint that names the first hidden path in `output`, and the settings that open it.
    pub(crate) fn wanted_place(&self, output: &str, worktree: &Worktree) -> Option<String> {
        self.sandbox().ok()??;
        let own_home = worktree.side_folder().join("home");
        let own_area = worktree.path().parent()?;
        let toolchains = self.confiner.toolchains.rules(&[], &self.home.canonicalize().ok()?, None);
        // An error message also has the path of the program that prints it, so paths that the job
        // can see are skipped.
        let is_seen = |path: &Path| {
            let mut open = toolchains.iter().map(|(place, _)| place.as_path()).chain([
                own_area,
                Path::new("/proc"),
                Path::new("/dev"),
            ]);
            is_system_path(path) || open.any(|place| path.starts_with(place))
        };
        let place_of = |line: &str, path: &Path| match path.strip_prefix(&own_home) {
            Ok(name) => {
                let place = format!("~/{}", name.display());
                let is_owners =
                    locate(&place)?.exists() && !path.exists() && name.file_name().is_some();
                is_owners.then_some(place)
            }
            // Only bubblewrap can give a job a /tmp of its own.
            Err(_) if path.parent()? == "/tmp" && line.contains("denied") && !path.exists() => {
                Some("/tmp".to_owned())
            }
            Err(_) => (path.exists() && !is_seen(path)).then(|| path.display().to_string()),
        };
        let place = output.lines().filter(|line| NOT_THERE.is_match(line)).find_map(|line| {
            PATH.captures_iter(line).find_map(|found| {
                // A space may be part of the path, or its end.
                let text = found.get(1)?.as_str().trim_end();
                let mut readings =
                    [text].into_iter().chain(text.split(' ').filter(|word| word.starts_with('/')));
                readings.find_map(|path| place_of(line, Path::new(path)))
            })
        })?;
        Some(format!("{KEPT_FROM} {place}, which agent.readable or agent.writable can open"))
    }
}
