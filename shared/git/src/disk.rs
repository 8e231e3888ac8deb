//! Removing and replacing files in folders that a crash or a job may have left in any state.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{ErrorKind, Result, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// Removes whatever is at `path`, if anything, including read-only folders. It follows no link.
pub fn remove(path: &Path) -> Result<()> {
    let removed = if is_folder(path) {
        fs::remove_dir_all(path).or_else(|_| {
            make_folders_writable(path)?;
            fs::remove_dir_all(path)
        })
    } else {
        fs::remove_file(path)
    };
    match removed {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        other => other,
    }
}

/// Whether `path` is a folder itself, and not a link to one.
pub(crate) fn is_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|status| status.is_dir())
}

/// Whether the owner lacks permission to read or write a file or folder.
pub(crate) fn lacks_access(found: &Metadata) -> bool {
    !found.is_symlink() && open_mode(found) != found.permissions().mode()
}

/// Gives the owner permission to read and write a file or folder.
pub(crate) fn make_writable(path: &Path, found: &Metadata) -> Result<()> {
    match lacks_access(found) {
        true => fs::set_permissions(path, Permissions::from_mode(open_mode(found))),
        false => Ok(()),
    }
}

fn open_mode(found: &Metadata) -> u32 {
    found.permissions().mode() | if found.is_dir() { 0o700 } else { 0o600 }
}

/// Makes `top` and every folder under it readable and writable.
pub(crate) fn make_folders_writable(top: &Path) -> Result<()> {
    let mut folders = vec![top.to_owned()];
    while let Some(folder) = folders.pop() {
        make_writable(&folder, &folder.symlink_metadata()?)?;
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            if entry.file_type()?.is_dir() {
                folders.push(entry.path());
            }
        }
    }
    Ok(())
}

/// Makes `path` a file that holds `content`. A crash leaves the old file or the whole new one.
pub(crate) fn put(path: &Path, content: &[u8]) -> Result<()> {
    let is_file = path.symlink_metadata().is_ok_and(|status| status.is_file());
    if !is_file {
        remove(path)?;
    } else if fs::read(path).is_ok_and(|old| old == content) {
        return Ok(());
    }
    let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    draft.write_all(content)?;
    draft.as_file().sync_all()?;
    Ok(draft.persist(path).map(drop)?)
}

/// Makes `root/path` a folder, replacing any file or link that is on the way to it.
pub(crate) fn make_folders(root: &Path, path: &Path) -> Result<()> {
    let mut folder = root.to_owned();
    for part in path {
        folder.push(part);
        if !is_folder(&folder) {
            remove(&folder)?;
            fs::create_dir(&folder)?;
        }
    }
    Ok(())
}

/// Reads a small regular file. Anything else, including a link, gives `None`.
pub(crate) fn read_small(path: &Path) -> Option<Vec<u8>> {
    const MAX_BYTES: u64 = 4 << 20;
    let status = path.symlink_metadata().ok()?;
    (status.is_file() && status.len() <= MAX_BYTES).then(|| fs::read(path).ok())?
}

/// Copies an index. Git rereads the files that are as new as its index, so a copy with a later
/// time would hide edits to them.
pub(crate) fn copy_index(index: &Path, copy: &Path) -> Result<()> {
    fs::copy(index, copy)?;
    File::options().write(true).open(copy)?.set_modified(index.metadata()?.modified()?)
}
