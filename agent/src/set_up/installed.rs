//! Notices that a builder has installed or removed dependencies. Its manifests may never land, and
//! the next ticket would then find packages that its own manifests do not describe.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use agb_model::text::digest;

use super::PYTHON_ENV;
use crate::disk::workspace::entries;

/// Returns a digest of the packages in each `node_modules` beside one of `manifests`, and in the
/// Python environment. Tools keep their caches in dot-folders there, and those do not count.
pub(super) fn stamp<'a>(root: &Path, manifests: impl Iterator<Item = &'a str>) -> String {
    let beside = manifests.filter_map(|manifest| manifest.strip_suffix("package.json"));
    let node = beside.map(|dir| root.join(dir).join("node_modules"));
    let python = entries(&root.join(PYTHON_ENV).join("lib")).map(|lib| lib.join("site-packages"));
    let is_package = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        !name.starts_with('.') && name != "__pycache__"
    };
    let packages = node.chain(python).flat_map(|folder| entries(&folder)).filter(is_package);
    let describe = |path: PathBuf| {
        let status = path.symlink_metadata().ok();
        // Python writes bytecode into a package's folder, so a folder's time is used only for a
        // link or an npm scope.
        let is_scope =
            path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"@"));
        let versioned =
            if is_scope || path.is_symlink() { path.clone() } else { path.join("package.json") };
        let written = versioned.symlink_metadata().ok().and_then(|status| status.modified().ok());
        format!("{path:?} {:?} {written:?}", status.map(|status| status.ino()))
    };
    let mut lines: Vec<_> = packages.map(describe).collect();
    lines.sort();
    digest(&[&lines.join("\n")])
}
