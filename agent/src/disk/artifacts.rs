//! What the untracked files in a worktree are, by their place and their age.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::SystemTime;

/// The folders in which package managers put a project's dependencies. Their content follows from
/// the manifests alone.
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
const CACHES: [(&str, &[&str]); 3] = [
    ("target", &["Cargo.toml"]),
    (".build", &["Package.swift"]),
    (".gradle", &["build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"]),
];

/// Returns whether `path`, from the worktree's root, is or is in a folder of installed
/// dependencies.
pub(crate) fn is_dependency(path: &Path) -> bool {
    let mut names = path.iter().map(|name| name.to_string_lossy());
    names.any(|name| DEPENDENCIES.contains(&&*name) || name.ends_with(".egg-info"))
}

/// Returns whether a package manager has filled `folder`: it has such a name, and a manifest beside
/// it.
pub(crate) fn is_installed(folder: &Path) -> bool {
    let manifests = "Gemfile Podfile composer.json go.mod package.json pyproject.toml requirements.txt setup.py";
    let name = Path::new(folder.file_name().unwrap_or_default());
    is_dependency(name) && manifests.split(' ').any(|file| folder.with_file_name(file).is_file())
        || name.extension().is_some_and(|ending| ending == "egg-info")
        || folder.join("pyvenv.cfg").is_file()
}

/// Returns whether a folder is a build cache that validates itself, so that no earlier build can
/// sway a later one.
pub(crate) fn is_build_cache(folder: &Path) -> bool {
    let is_beside = |files: &[&str]| files.iter().any(|file| folder.with_file_name(file).is_file());
    CACHES.iter().any(|(name, files)| folder.ends_with(name) && is_beside(files))
        || folder.join(".rustc_info.json").is_file()
        // Other tools use that name too, and Gradle always makes a `tmp` there.
        || folder.ends_with("build") && is_beside(&["build.gradle", "build.gradle.kts"]) && folder.join("tmp").is_dir()
}

/// Returns whether `path` is what running a project's tools leaves behind, and nobody's work.
pub(crate) fn is_tool_output(path: &Path) -> bool {
    let names = [".DS_Store", ".cache", ".coverage", ".eslintcache", ".turbo", "__pycache__"];
    names.iter().any(|name| path.ends_with(name))
        || path.extension().is_some_and(|ending| ending == "pyc" || ending == "tsbuildinfo")
        || path.join("CACHEDIR.TAG").is_file()
}

/// Compares the file's ctime with `since`. Unlike the mtime, no program can set that back.
pub(crate) fn has_changed_since(file: &Metadata, since: SystemTime) -> bool {
    let since = since.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    (file.ctime(), file.ctime_nsec())
        >= (since.as_secs().cast_signed(), since.subsec_nanos().into())
}
