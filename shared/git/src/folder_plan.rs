//! Makes a folder that a job has had hold exactly the planned files. Creating a file costs far more
//! than reading one, so those that are already right are left.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Metadata};
use std::io::Result;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::disk;

/// Its paths are relative to the folder.
#[derive(Default)]
pub(crate) struct FolderPlan {
    folders: BTreeSet<PathBuf>,
    files: BTreeMap<PathBuf, Vec<u8>>,
}

impl FolderPlan {
    pub(crate) fn add_folder(&mut self, path: impl AsRef<Path>) {
        self.folders.extend(path.as_ref().ancestors().map(Path::to_owned));
    }

    pub(crate) fn add_file(&mut self, path: impl Into<PathBuf>, content: impl Into<Vec<u8>>) {
        let path = path.into();
        self.add_folder(path.parent().unwrap_or(&path));
        self.files.insert(path, content.into());
    }

    /// Removes all else from `root`, and writes what is missing. It follows no link.
    pub(crate) fn apply(mut self, root: &Path) -> Result<()> {
        // A folder sorts before those inside it.
        for folder in &self.folders {
            let place: PathBuf = root.join(folder).components().collect();
            if !place.symlink_metadata().is_ok_and(|status| is_plain_folder(&status)) {
                disk::remove(&place)?;
                fs::create_dir_all(&place)?;
                continue;
            }
            for entry in fs::read_dir(&place)? {
                let entry = entry?;
                let path = folder.join(entry.file_name());
                if self.files.get(&path).is_some_and(|content| holds(&entry.path(), content)) {
                    self.files.remove(&path);
                } else if !self.folders.contains(&path) {
                    disk::remove(&entry.path())?;
                }
            }
        }
        self.files.iter().try_for_each(|(path, content)| fs::write(root.join(path), content))
    }
}

/// Whether it is a folder, and no link, that its owner can use and nobody else can change.
pub fn is_plain_folder(status: &Metadata) -> bool {
    status.is_dir() && status.mode() & 0o7722 == 0o700
}

/// Whether `path` is an ordinary file with `content`, which cannot be changed under another name.
fn holds(path: &Path, content: &[u8]) -> bool {
    let is_plain = |status: Metadata| {
        status.is_file()
            && status.mode() & 0o7733 == 0o600
            && (status.nlink(), status.len()) == (1, content.len() as u64)
    };
    path.symlink_metadata().is_ok_and(is_plain) && fs::read(path).is_ok_and(|old| old == content)
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn nothing_of_a_jobs_is_left_and_nothing_outside_is_touched() {
        let tamperings = [
            "echo 2 >root/a/b/file",
            "mkdir root/a/more; echo >root/a/b/stray",
            "ln -f outside/b/file root/a/b/file",
            "ln -sf ../../../outside/b/file root/a/b/file",
            "rm -r root/a; ln -s ../outside root/a",
            "rm -r root; ln -s outside root",
            "rm root/a/b/file; mkfifo root/a/b/file",
            "rm root/a/b/file; mkdir root/a/b/file; rmdir root/empty; echo >root/empty",
            "chmod 777 root/a root/a/b/file",
            "chmod 0 root/a/b/file root/a/b",
        ];
        for tampering in tamperings {
            let scratch = tempfile::tempdir().unwrap();
            let sh = |script: &str| {
                let mut sh = Command::new("/bin/sh");
                sh.args(["-ec", script]).env_clear().env("PATH", "/usr/bin:/bin");
                let output = sh.current_dir(&scratch).output().unwrap();
                assert!(output.status.success(), "{script}: {output:?}");
                String::from_utf8(output.stdout).unwrap()
            };
            let apply = || {
                let mut plan = FolderPlan::default();
                plan.add_folder("empty");
                plan.add_file("a/b/file", "1\n");
                plan.apply(&scratch.path().join("root")).unwrap();
                sh("find . | sort | xargs ls -ld | awk '{print $1, $2, $NF}'; cat root/a/b/file")
            };
            sh("mkdir -p outside/b; echo 1 >outside/b/file; echo >outside/other");
            let clean = apply();
            sh(tampering);
            assert_eq!(apply(), clean, "{tampering}");
        }
    }
}
