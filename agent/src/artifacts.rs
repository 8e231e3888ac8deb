//! What the untracked files in a worktree are, by their place and their age.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::SystemTime;

/// Where package managers put what a project depends on. It follows from the manifests alone.
const DEPENDENCIES: [&str; 12] = [
    ".bundle",
    ".husky",
    ".pnp.cjs",
    ".pnp.loader.mjs",
    ".tox",
    ".venv",
    ".yarn",
    "Pods",
    "__pypackages__",
    "node_modules",
    "vendor",
    "venv",
];

/// Folders that their build tool checks against the sources, each with the files that show the tool.
const CACHES: [(&str, &[&str]); 4] = [
    ("target", &["Cargo.toml"]),
    (".build", &["Package.swift"]),
    (".gradle", &["build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"]),
    ("build", &["build.gradle", "build.gradle.kts"]),
];

/// Whether `path`, from the worktree's root, is or is in a folder of installed dependencies.
pub(crate) fn is_dependency(path: &Path) -> bool {
    let mut names = path.iter().map(|name| name.to_string_lossy());
    names.any(|name| DEPENDENCIES.contains(&&*name) || name.ends_with(".egg-info"))
}

/// Whether a folder is a build cache that validates itself, so that no earlier build can sway a later one.
pub(crate) fn is_build_cache(folder: &Path) -> bool {
    let is_beside = |files: &[&str]| files.iter().any(|file| folder.with_file_name(file).is_file());
    CACHES.iter().any(|(name, files)| folder.ends_with(name) && is_beside(files))
        || folder.join(".rustc_info.json").is_file()
}

/// Whether `path` is what running a project's tools leaves behind, and nobody's work.
pub(crate) fn is_litter(path: &Path) -> bool {
    let names = [".DS_Store", ".cache", ".coverage", ".eslintcache", ".turbo", "__pycache__"];
    names.iter().any(|name| path.ends_with(name))
        || path.extension().is_some_and(|ending| ending == "pyc" || ending == "tsbuildinfo")
        || path.join("CACHEDIR.TAG").is_file()
}

/// Goes by the time of change, which unlike the time of writing no program can set back.
pub(crate) fn has_changed_since(file: &Metadata, since: SystemTime) -> bool {
    let since = since.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    (file.ctime(), file.ctime_nsec())
        >= (since.as_secs().cast_signed(), since.subsec_nanos().into())
}
