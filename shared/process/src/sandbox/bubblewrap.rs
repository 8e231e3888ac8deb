//! The options for `bwrap`.
//!
//! There is no `--die-with-parent`, which would turn the TERM that a job is owed into a KILL. The
//! job's keeper ends it, and nothing can leave the tree under the namespace's first process.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::{Reach, Walls};

/// Root would keep its capabilities without `--cap-drop`.
const ALWAYS: &str =
    "--ro-bind / / --dev /dev --proc /proc --unshare-pid --unshare-ipc --cap-drop ALL";

/// A socket works on a read-only mount, and these hold those of ssh-agent, D-Bus, tmux and Docker.
/// So a job gets empty ones of its own.
const PRIVATE: [&str; 3] = ["/run", "/tmp", "/var/tmp"];

/// `walls` has real paths, the shortest first. `mentioned` is the job's command and environment.
pub(super) fn options(walls: &Walls, dir: &Path, mentioned: &str) -> Vec<OsString> {
    let mut options: Vec<OsString> = ALWAYS.split(' ').map(Into::into).collect();
    let mut add = |option: &str, paths: &[&Path]| {
        options.push(option.into());
        options.extend(paths.iter().map(Into::into));
    };
    for folder in PRIVATE.map(Path::new).into_iter().filter(|it| it.is_dir() && !it.is_symlink()) {
        add("--tmpfs", &[folder]);
        still_needed(folder, mentioned).for_each(|path| add("--ro-bind-try", &[&path, &path]));
    }
    let mut emptied = Vec::new();
    for (path, reach) in &walls.rules {
        emptied.retain(|it| *it != path);
        match reach {
            Reach::Read => add("--ro-bind", &[path, path]),
            Reach::Write => add("--bind", &[path, path]),
            Reach::Hidden if !path.is_dir() => add("--ro-bind", &[Path::new("/dev/null"), path]),
            Reach::Hidden => {
                add("--tmpfs", &[path]);
                emptied.push(path);
            }
        }
    }
    // Last, since what is to be seen inside them needs a place to be mounted.
    emptied.iter().for_each(|path| add("--remount-ro", &[path]));
    if !walls.has_network {
        add("--unshare-net", &[]);
    }
    add("--chdir", &[dir]);
    add("--", &[]);
    options
}

/// What a job may still read of a private folder: the name server's address, and what it mentions,
/// such as a provider that is kept there. A user's sockets are never among that.
fn still_needed(folder: &Path, mentioned: &str) -> impl Iterator<Item = PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let is_mentioned = |path: &PathBuf| {
        path != Path::new("/run/user") && mentioned.contains(&*path.to_string_lossy())
    };
    let resolver = Path::new("/etc/resolv.conf").canonicalize().ok();
    entries.filter(is_mentioned).chain(resolver.filter(|it| it.starts_with(folder)))
}
