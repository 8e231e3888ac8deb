//! A commit that is too large for one of sled's batches, which take tens of kilobytes of memory for
//! each write. It is put in a file first, and made in parts. Opening the store finishes it.

use std::fs::{self, File};
use std::io::{BufWriter, ErrorKind, Write as _};
use std::path::Path;

use agb_proto::v1;
use anyhow::Result;
use prost::Message;

use super::Write;

const NAME: &str = "agb-redo";

pub(super) fn begin(dir: &Path, writes: &[Write]) -> Result<()> {
    let draft = dir.join(NAME).with_extension("draft");
    let mut file = BufWriter::new(File::create(&draft)?);
    for (key, value) in writes {
        let write = v1::Write { key: key.to_vec(), value: value.as_deref().map(<[u8]>::to_vec) };
        file.write_all(&write.encode_length_delimited_to_vec())?;
    }
    file.into_inner()?.sync_all()?;
    fs::rename(draft, dir.join(NAME))?;
    Ok(File::open(dir)?.sync_all()?)
}

pub(super) fn unfinished(dir: &Path) -> Result<Option<Vec<Write>>> {
    let bytes = match fs::read(dir.join(NAME)) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        bytes => bytes?,
    };
    let mut rest = &bytes[..];
    let mut writes = Vec::new();
    while !rest.is_empty() {
        let v1::Write { key, value } = v1::Write::decode_length_delimited(&mut rest)?;
        writes.push((key.into(), value.map(Into::into)));
    }
    Ok(Some(writes))
}

/// Removes the file durably, since repeating its writes would undo the commits that follow.
pub(super) fn end(dir: &Path) -> Result<()> {
    fs::remove_file(dir.join(NAME))?;
    Ok(File::open(dir)?.sync_all()?)
}
