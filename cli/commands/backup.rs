//! `agbctl backup` and `agbctl restore`.

use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;

use agb_proto::v1::{BackupPiece, BackupRequest};
use agb_server::Restored;
use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

use crate::connection::{StreamEnd, read_stream};
use crate::home::{Home, Role};
use crate::program::Exit;
use crate::{output, settings};

const HEADER: &[u8] = br#"{"agb_backup":"#;

pub(super) async fn write(path: &Path, home: &Home) -> Result<Exit> {
    let write = async {
        if path.exists() {
            let mut header = Vec::new();
            File::open(path)?.take(HEADER.len() as u64).read_to_end(&mut header)?;
            ensure!(path.is_file() && HEADER.starts_with(&header), "it exists, and is no backup");
        }
        let mut draft = NamedTempFile::new_in(std::path::absolute(path)?.with_file_name(""))?;
        let append = |piece: BackupPiece| Ok(draft.write_all(piece.text.as_bytes())?);
        let end =
            read_stream(home, false, async |client| client.backup(BackupRequest {}).await, append)
                .await?;
        ensure!(end != StreamEnd::Lost, "the coordinator stopped meanwhile; try again");
        draft.as_file().sync_all()?;
        Ok(draft.persist(path)?)
    };
    write.await.with_context(|| format!("could not back up to {}", path.display()))?;
    output::print(format!(
        "Wrote {}. It can have the fleet's key, so keep it private.\n",
        path.display()
    ))?;
    Ok(Exit::Success)
}

pub(super) fn restore(path: &Path, home: &Home) -> Result<Exit> {
    let lock = home.try_lock(Role::Coordinator)?;
    let _lock = lock.context("a coordinator is running in this home; stop it first")?;
    let Restored { made_at, term, set_aside, has_settings } =
        agb_server::restore(home.path(), path)?;
    let mut text = format!("Restored the backup of {}, in term {term}.\n", output::time(&made_at));
    text.extend(
        set_aside.map(|place| format!("What was here before is in {}.\n", place.display())),
    );
    let settings = settings::path_in(home.path());
    text.extend(
        has_settings.then(|| {
            format!("Its settings are in {}; check their addresses.\n", settings.display())
        }),
    );
    output::print(text)?;
    Ok(Exit::Success)
}
