//! The options for `bwrap`. A job's root is an empty folder, into which what it may see is mounted.
//!
//! There is no `--die-with-parent`, which would turn the TERM that a job is owed into a KILL. The
//! job's keeper ends it, and nothing can leave the tree under the namespace's first process.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;

use tempfile::NamedTempFile;

use crate::sandbox::policy::ResolvedPolicy;
use crate::sandbox::{Network, PathAccess};

/// Root would keep its capabilities without `--cap-drop`.
const ALWAYS: &str = "--dev /dev --proc /proc --tmpfs /tmp --tmpfs /var/tmp \
                      --unshare-pid --unshare-ipc --cap-drop ALL";

const HOSTS: &str = "/etc/hosts";

pub(super) fn options(
    policy: &ResolvedPolicy,
    dir: &Path,
    hosts_file: Option<&Path>,
) -> Vec<OsString> {
    let mut options: Vec<OsString> = ALWAYS.split_whitespace().map(Into::into).collect();
    let mut add = |option: &str, paths: &[&Path]| {
        options.push(option.into());
        options.extend(paths.iter().map(Into::into));
    };
    let mut emptied = vec![Path::new("/")];
    for (path, access) in &policy.rules {
        match access {
            PathAccess::Read => add("--ro-bind-try", &[path, path]),
            PathAccess::Write => add("--bind", &[path, path]),
            PathAccess::Hidden if !path.is_dir() => {
                add("--ro-bind", &[Path::new("/dev/null"), path])
            }
            PathAccess::Hidden => {
                add("--tmpfs", &[path]);
                emptied.push(path);
            }
        }
    }
    let unseen_links =
        policy.links.iter().filter(|(link, _)| policy.access_to(link) == PathAccess::Hidden);
    unseen_links.for_each(|(link, target)| add("--symlink", &[target, link]));
    if let Some(file) = hosts_file {
        add("--ro-bind", &[file, Path::new(HOSTS)]);
    }
    // This comes last, since the paths inside these folders need mount points to be made first.
    emptied.iter().for_each(|path| add("--remount-ro", &[path]));
    if matches!(policy.network, Network::Only(_)) {
        add("--unshare-net", &[]);
    }
    add("--chdir", &[dir]);
    add("--", &[]);
    options
}

/// A closed network has no name server, so the names that a job may reach are put in its hosts file.
pub(super) fn hosts_file(network: &Network) -> io::Result<Option<NamedTempFile>> {
    let Network::Only(allowed_addresses) = network else { return Ok(None) };
    let named =
        allowed_addresses.iter().filter_map(|allowed| Some((allowed.ip, allowed.name.as_ref()?)));
    let lines: String = named.map(|(ip, name)| format!("{ip} {name}\n")).collect();
    if lines.is_empty() {
        return Ok(None);
    }
    let mut file = NamedTempFile::new()?;
    file.write_all(&[lines.into_bytes(), std::fs::read(HOSTS)?].concat())?;
    Ok(Some(file))
}
