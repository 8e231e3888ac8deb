//! The places outside its worktree that a job may write, and those that it may not read.

use std::fs;
use std::path::{Path, PathBuf};

use agb_model::ProviderKind::{self, Agy, Claude, Codex, Command, Gemini};
use agb_process::Reach;

/// A place may start with `~/`, with `$VARIABLE`, or with `${VARIABLE:-place}`.
const CREDENTIALS: [&str; 21] = [
    "~/.aws",
    "~/.azure",
    "~/.docker",
    "~/.git-credential-cache",
    "~/.git-credentials",
    "~/.gnupg",
    "~/.kube",
    "~/.netrc",
    "~/.pypirc",
    "~/.ssh",
    "${CARGO_HOME:-~/.cargo}/credentials.toml",
    "${XDG_CACHE_HOME:-~/.cache}/git/credential",
    "${XDG_CONFIG_HOME:-~/.config}/gcloud",
    "${XDG_CONFIG_HOME:-~/.config}/gh",
    "${XDG_CONFIG_HOME:-~/.config}/git/credentials",
    "${XDG_CONFIG_HOME:-~/.config}/glab-cli",
    "${XDG_CONFIG_HOME:-~/.config}/hub",
    "${XDG_CONFIG_HOME:-~/.config}/tea",
    "${XDG_DATA_HOME:-~/.local/share}/agb",
    "${XDG_DATA_HOME:-~/.local/share}/keyrings",
    "~/Library/Application Support/agb",
];

/// What each program caches. It is made if the program is there, since the job could not make it.
const CACHES: [(&str, &str); 23] = [
    ("sh", "${XDG_CACHE_HOME:-~/.cache}"),
    ("bun", "~/.bun/install/cache"),
    ("bundle", "~/.bundle/cache"),
    ("cargo", "${CARGO_HOME:-~/.cargo}/git"),
    ("cargo", "${CARGO_HOME:-~/.cargo}/registry"),
    ("ccache", "$CCACHE_DIR"),
    ("go", "$GOCACHE"),
    ("go", "$GOMODCACHE"),
    ("go", "${GOPATH:-~/go}/pkg"),
    ("java", "${GRADLE_USER_HOME:-~/.gradle}"),
    ("mvn", "~/.m2/repository"),
    ("npm", "~/.npm"),
    ("npm", "$npm_config_cache"),
    ("pip", "$PIP_CACHE_DIR"),
    ("pnpm", "${XDG_DATA_HOME:-~/.local/share}/pnpm/store"),
    ("swift", "~/.swiftpm"),
    ("uv", "$UV_CACHE_DIR"),
    ("yarn", "~/.yarn/berry"),
    ("sw_vers", "~/Library/Caches"),
    ("sw_vers", "~/Library/pnpm/store"),
    ("xcodebuild", "~/Library/Developer"),
    ("xcodebuild", "~/Library/Logs/CoreSimulator"),
    ("xcodebuild", "~/Library/org.swift.swiftpm"),
];

/// Where a CLI keeps its login and its sessions. Gates and the other CLIs see none of it.
const STATE: [(&[ProviderKind], &str); 4] = [
    (&[Claude], "${CLAUDE_CONFIG_DIR:-~/.claude}"),
    (&[Claude], "~/.claude.json"),
    (&[Codex], "${CODEX_HOME:-~/.codex}"),
    (&[Gemini, Agy], "~/.gemini"),
];

/// The parts of that which would steer the owner's own sessions.
const STEERING: [&str; 12] = [
    "AGENTS.md",
    "CLAUDE.md",
    "GEMINI.md",
    "agents",
    "commands",
    "config.toml",
    "extensions",
    "hooks",
    "hooks.json",
    "plugins",
    "settings.json",
    "skills",
];

pub(super) fn usual(provider: Option<ProviderKind>) -> Vec<(PathBuf, Reach)> {
    let mut rules = Vec::new();
    for (program, place) in CACHES {
        let Some(path) = locate(place) else { continue };
        if !path.exists() && which::which(program).is_ok() {
            // If it cannot be made, the program says so when it needs it.
            _ = fs::create_dir_all(&path);
        }
        rules.push((path, Reach::Write));
    }
    for (owners, place) in STATE {
        let Some(path) = locate(place) else { continue };
        let is_own = provider.is_some_and(|kind| owners.contains(&kind));
        if is_own && path.extension().is_none() {
            _ = fs::create_dir_all(&path);
        }
        // Any program may be a wrapper around one of the CLIs.
        if is_own || provider == Some(Command) {
            rules.extend(STEERING.map(|name| (path.join(name), Reach::Read)));
            rules.push((path, Reach::Write));
        } else {
            rules.push((path, Reach::Hidden));
        }
    }
    // On a Mac, a CLI's login is there.
    let keychains = if provider.is_some() { Reach::Write } else { Reach::Hidden };
    rules.extend(locate("~/Library/Keychains").map(|path| (path, keychains)));
    rules.extend(CREDENTIALS.iter().filter_map(|it| Some((locate(it)?, Reach::Hidden))));
    rules
}

/// `None` if it needs a variable that is not set.
pub(crate) fn locate(place: &str) -> Option<PathBuf> {
    let variable =
        |name: &str| std::env::var_os(name).map(PathBuf::from).filter(|it| it.is_absolute());
    if let Some(rest) = place.strip_prefix("~/") {
        return Some(variable("HOME")?.join(rest));
    }
    let Some(rest) = place.strip_prefix("${") else {
        return place.strip_prefix('$').map_or(Some(Path::new(place).to_owned()), variable);
    };
    let ((name, default), rest) =
        rest.split_once('}').and_then(|(it, rest)| Some((it.split_once(":-")?, rest)))?;
    let start = variable(name).or_else(|| locate(default))?;
    Some(start.join(rest.trim_start_matches('/')).components().collect())
}
