//! Where an agent's worktrees are: beside its mirrors if that path suits build tools, and otherwise
//! in a [private folder](crate::disk::private_folder) in `/var/tmp`.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use agb_process::disk_free_bytes;
use anyhow::Result;

use crate::disk::private_folder::{PrivateFolder, is_plain, usable};

/// The link, in an agent's folder, to its worktrees if they are elsewhere.
pub(crate) const LINK: &str = "worktrees";
/// The longest path of the mirrors' folder under which worktrees are made too.
const MAX_ROOT_BYTES: usize = 48;
/// A file that is made once and never read, so that a purge by age takes it before any other.
const CANARY: &str = ".unpurged";
/// The default budget for worktrees, and the room that the disk guard keeps free beside it.
const AMPLE_BYTES: u64 = 35_000_000_000;

pub(crate) enum WorktreeRoot {
    BesideMirrors(PathBuf),
    Outside(PrivateFolder),
}

impl WorktreeRoot {
    /// Chooses the place. `mirrors` must have no link in it. Worktrees that have once been put
    /// outside stay there.
    pub(crate) fn choose(mirrors: &Path) -> Result<Self> {
        let link = mirrors.with_file_name(LINK);
        let places = usable(["/var/tmp".into(), "/tmp".into()]);
        let Some(best) = places.first() else { return Ok(Self::BesideMirrors(mirrors.into())) };
        let disk = |path: &Path| path.metadata().ok().map(|status| status.dev());
        let is_short = disk_free_bytes(best) < disk_free_bytes(mirrors).min(Some(AMPLE_BYTES));
        let host = Host {
            owners_home: std::env::home_dir().and_then(|home| home.canonicalize().ok()),
            has_the_room: disk(mirrors) != disk(best) && is_short,
            is_mac: cfg!(target_os = "macos"),
        };
        if !link.is_symlink() && host.suits(mirrors) {
            return Ok(Self::BesideMirrors(mirrors.into()));
        }
        PrivateFolder::open(link, places).map(Self::Outside)
    }

    pub(crate) fn path(&self) -> PathBuf {
        match self {
            Self::BesideMirrors(path) => path.clone(),
            Self::Outside(folder) => folder.path(),
        }
    }

    /// Makes sure that it is there, and is nobody else's.
    pub(crate) fn check(&self) -> Result<()> {
        match self {
            Self::BesideMirrors(_) => Ok(()),
            Self::Outside(folder) => folder.check().map(drop),
        }
    }

    /// Returns whether the system may have deleted some of its files since [`Self::mark_intact`].
    pub(crate) fn may_be_purged(&self) -> bool {
        matches!(self, Self::Outside(_)) && !self.path().join(CANARY).exists()
    }

    pub(crate) fn mark_intact(&self) -> Result<()> {
        if self.may_be_purged() {
            File::create(self.path().join(CANARY))?;
        }
        Ok(())
    }
}

struct Host {
    owners_home: Option<PathBuf>,
    /// Whether `/var/tmp` is on a small disk, and agb's home on a larger one.
    has_the_room: bool,
    is_mac: bool,
}

impl Host {
    fn suits(&self, path: &Path) -> bool {
        // Some tools skip whatever is under a dot-folder.
        let is_hidden = path.iter().any(|name| name.as_encoded_bytes().starts_with(b"."));
        // Cargo, Node.js and the coding CLIs look for settings in the folders above a project.
        let is_owners = self.owners_home.as_ref().is_some_and(|home| path.starts_with(home));
        let is_worth_its_disk = self.has_the_room && !self.is_mac;
        is_plain(path)
            && path.as_os_str().len() <= MAX_ROOT_BYTES
            && (is_worth_its_disk || !is_hidden && !is_owners)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn worktrees_stay_beside_the_mirrors_only_on_a_path_that_troubles_no_tool() {
        for (home, has_the_room, is_mac, suits) in [
            ("/Users/al/Library/Application Support/agb", false, true, false),
            ("/Volumes/big/.agb", true, true, false),
            ("/Volumes/big/agb", true, true, true),
            ("/home/al/.local/share/agb", false, false, false),
            ("/home/al/.local/share/agb", true, false, true),
            ("/home/al/agb", false, false, false),
            ("/var/lib/agb/home", false, false, true),
            ("/mnt/c#/agb", true, false, false),
            ("/mnt/józef/agb", true, false, false),
            ("/mnt/a-disk-with-a-very-long-name-indeed/agb", true, false, false),
        ] {
            let host = Host { owners_home: Some("/home/al".into()), has_the_room, is_mac };
            assert_eq!(host.suits(&Path::new(home).join("agent/work")), suits, "{home}");
        }
    }
}
