//! Merging two edits of one text, outside any repository.

use anyhow::Result;
use git2::{FileFavor, MergeFileInput, MergeFileOptions, Oid};

/// What becomes of lines that both edits have changed.
#[derive(Clone, Copy)]
pub enum Overlap {
    /// One version follows the other.
    KeepBoth,
    /// Both versions are kept, between conflict markers.
    Mark,
}

/// Merges `versions`: the ancestor, the earlier edit and the later one. It gives `None` if any of
/// them is binary.
pub fn merge_text(versions: [&[u8]; 3], overlap: Overlap) -> Result<Option<Vec<u8>>> {
    if versions.iter().any(|version| version.contains(&0)) {
        return Ok(None);
    }
    // Making an id starts libgit2, which `merge_file` needs and does not do itself.
    Oid::from_bytes(&[0; 20])?;
    let mut options = MergeFileOptions::new();
    options.our_label("earlier").their_label("later").favor(match overlap {
        Overlap::KeepBoth => FileFavor::Union,
        Overlap::Mark => FileFavor::Normal,
    });
    let [ancestor, earlier, later] = versions.map(|version| {
        let mut input = MergeFileInput::new();
        input.content(version);
        input
    });
    let merged = git2::merge_file(&ancestor, &earlier, &later, Some(&mut options))?;
    Ok(Some(merged.content().to_vec()))
}
