//! The part of a machine that every job may read.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use rustix::fs::{Access, access};

use super::PathAccess;

#[cfg(target_os = "linux")]
const FOLDERS: [&str; 17] = [
    "/bin",
    "/etc",
    // This file is often a link into /run.
    "/etc/resolv.conf",
    "/gnu/store",
    "/lib",
    "/lib32",
    "/lib64",
    "/nix/store",
    "/run/current-system",
    "/sbin",
    "/snap",
    "/sys",
    "/usr",
    "/var/cache/fontconfig",
    "/var/lib/ca-certificates",
    "/var/lib/gems",
    "/var/lib/texmf",
];

#[cfg(target_os = "macos")]
const FOLDERS: [&str; 20] = [
    "/Applications",
    "/Library/Apple",
    "/Library/Developer",
    "/Library/Fonts",
    "/Library/Frameworks",
    "/Library/Java",
    "/Library/Perl",
    "/Library/Preferences",
    "/Library/Ruby",
    "/System/Cryptexes",
    "/System/Library",
    "/System/Volumes/Preboot",
    "/System/iOSSupport",
    "/bin",
    "/etc",
    "/nix/store",
    "/sbin",
    "/usr",
    "/var/db",
    "/var/select",
];

/// Where containers commonly keep a checkout.
const SOURCE_FOLDERS: [&str; 2] = ["/usr/local/src", "/usr/src"];

/// Where Homebrew's services keep their databases on an Intel Mac.
const HOMEBREW_DATA: &str = "/usr/local/var";

/// The search for private files is repeated after this long.
const SEARCH_TTL: Duration = Duration::from_secs(60);

/// Returns whether every job can read `path`, which has no link in it.
pub fn is_system_path(path: &Path) -> bool {
    FOLDERS.iter().any(|folder| path.starts_with(folder))
}

pub(super) fn rules() -> Vec<(PathBuf, PathAccess)> {
    static PRIVATE: Mutex<Option<(Instant, Vec<PathBuf>)>> = Mutex::new(None);
    let mut known = PRIVATE.lock().unwrap_or_else(PoisonError::into_inner);
    known.take_if(|(found_at, _)| found_at.elapsed() > SEARCH_TTL);
    let (_, private) = known.get_or_insert_with(|| {
        let checkouts = SOURCE_FOLDERS.iter().flat_map(|folder| entries(Path::new(folder)));
        let mut private: Vec<_> = checkouts.filter(|folder| folder.join(".git").exists()).collect();
        private.push(HOMEBREW_DATA.into());
        find_private(Path::new("/etc"), &mut private);
        (Instant::now(), private)
    });
    let open = FOLDERS.iter().map(|folder| (folder.into(), PathAccess::Read));
    open.chain(private.iter().map(|path| (path.clone(), PathAccess::Hidden))).collect()
}

/// Collects what this user can read and others cannot, such as root's `/etc/shadow`.
fn find_private(folder: &Path, private: &mut Vec<PathBuf>) {
    for path in entries(folder) {
        let Ok(status) = path.symlink_metadata() else { continue };
        let is_public = status.permissions().mode() & 0o004 != 0;
        if is_public && status.is_dir() {
            find_private(&path, private);
        } else if !is_public && !status.is_symlink() && access(&path, Access::READ_OK).is_ok() {
            private.push(path);
        }
    }
}

pub(super) fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}
