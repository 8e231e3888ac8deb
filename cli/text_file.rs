//! Reading a file that a person wrote, and writing one for them.

use std::fs::{File, Permissions};
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};

/// Reads the text at `path`, which is UTF-8, or UTF-16 with a byte order mark.
pub(crate) fn read(path: &Path, max_bytes: u64) -> Result<String> {
    let read = || {
        let mut bytes = Vec::new();
        File::open(path)?.take(max_bytes + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() as u64 <= max_bytes, "it is over the limit of {} MiB", max_bytes >> 20);
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
        let line = || text.lines().take_while(|line| !line.contains('\u{fffd}')).count() + 1;
        ensure!(!is_malformed, "line {} is not UTF-8 text; save it as UTF-8", line());
        Ok(text.into_owned())
    };
    read().with_context(|| format!("could not read {}", path.display()))
}

/// Writes `text` to `path` atomically. An existing file is an error unless `replaces` is set.
pub(crate) fn write(path: &Path, text: &str, replaces: bool) -> Result<()> {
    let write = || {
        // It may be a link into somebody's dotfiles.
        let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        let mode = path
            .metadata()
            .map_or(Permissions::from_mode(0o666), |metadata| metadata.permissions());
        let mut draft =
            tempfile::Builder::new().permissions(mode).tempfile_in(path.with_file_name(""))?;
        draft.write_all(text.as_bytes())?;
        draft.as_file().sync_all()?;
        let written = if replaces { draft.persist(path) } else { draft.persist_noclobber(path) };
        written.map(drop).map_err(|failure| failure.error)
    };
    write().with_context(|| format!("could not write {}", path.display()))
}
