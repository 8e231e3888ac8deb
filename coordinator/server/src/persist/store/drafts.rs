//! The files that sled 0.34 leaves half written if it is killed while opening. It would read them
//! at every later opening, and call the store corrupt.

use std::fs;
use std::io::{ErrorKind, Result};
use std::path::Path;

/// Deletes those files, none of which holds a commit. The caller must hold the coordinator's lock.
pub(super) fn discard(dir: &Path) -> Result<()> {
    let entries = match fs::read_dir(dir) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        entries => entries?,
    };
    for entry in entries {
        let path = entry?.path();
        // The earlier snapshot and the log stay as they are until this one has been renamed.
        let is_snapshot = path.extension().is_some_and(|extension| extension == "generating");
        // sled makes its log only when it has written all of its settings.
        let is_settings = path.ends_with("conf") && !dir.join("db").try_exists()?;
        if is_snapshot || is_settings {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}
