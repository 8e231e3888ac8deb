//! A small file beside sled's own, with the store's format and how many commits it has had.
//!
//! Opening sled changes its files, so the format is read from here first. The count is written after
//! each commit has reached the disk, so a store that has fewer has lost some.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::{FORMAT, damage};

const NAME: &str = "agb-seal";

pub(super) struct Seal(File);

impl Seal {
    /// Returns the count of commits, or `None` if the store is new.
    pub(super) fn read(dir: &Path) -> Result<Option<u64>> {
        let text = match fs::read(dir.join(NAME)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            text => String::from_utf8_lossy(&text?).into_owned(),
        };
        let field = |name: &str| {
            let value =
                text.lines().find_map(|line| line.strip_prefix(name)?.trim().parse::<u64>().ok());
            value.with_context(|| format!("its file {NAME} has no {name}")).map_err(damage)
        };
        let format = field("format")?;
        ensure!(
            format <= FORMAT.into(),
            "it has format {format}, and this release reads only up to {FORMAT}; upgrade agb"
        );
        field("commits").map(Some)
    }

    pub(super) fn open(dir: &Path, commits: u64) -> Result<Self> {
        let path = dir.join(NAME);
        if !path.exists() {
            agb_proto::remote::write_private(&path, text(commits).as_bytes())?;
        }
        Ok(Self(File::options().write(true).open(path)?))
    }

    /// Records a new count. It is not synced, because a count that is behind does no harm.
    pub(super) fn advance(&self, commits: u64) -> Result<()> {
        Ok(self.0.write_all_at(text(commits).as_bytes(), 0)?)
    }

    pub(super) fn reset(&self) -> Result<()> {
        self.advance(0)?;
        Ok(self.0.sync_data()?)
    }
}

fn text(commits: u64) -> String {
    format!("format {FORMAT}\ncommits {commits:20}\n")
}
