//! Putting a backup in the place of a home's store.

use std::fs::{self, File};
use std::io::BufReader;
use std::path::{Path, PathBuf};

use agb_core::{Core, Output};
use agb_model::Term;
use agb_model::settings::Settings;
use agb_proto::remote::{Membership, write_private};
use anyhow::{Context, Result};

use super::files;
use super::store::{Store, read_backup};
use crate::clock::now;

pub struct Restored {
    pub made_at: String,
    pub term: Term,
    /// The folder to which the earlier store has been moved.
    pub set_aside: Option<PathBuf>,
    /// Whether the home had no settings, and so has those of the backup.
    pub has_settings: bool,
}

/// Restores a backup into `home`. Nothing changes unless the backup is whole. The caller must hold
/// the home's coordinator lock.
pub fn restore(home: &Path, backup: &Path) -> Result<Restored> {
    let place = files::store(home);
    let draft = files::store(home).with_extension("draft");
    let lacks_settings = files::settings_text(home)?.is_empty();
    agb_git::remove_folder(&draft)?;
    let fill = || {
        let mut store = Store::open(&draft)?;
        let header = read_backup(BufReader::new(File::open(backup)?), &mut store)?;
        let load =
            |store: &Store| anyhow::Ok(Core::load(store.records("")?, Settings::default(), now()));
        // Agents may have seen the term of the store that is there, if that can still be read.
        let present = place.exists().then(|| load(&Store::open(&place)?)).and_then(Result::ok);
        let Output { changes, events, history, .. } =
            load(&store)?.restart(present.map_or(Term::FIRST, |core| core.term()));
        store.commit(&changes, &events, &history)?;
        anyhow::Ok((header, load(&store)?.term()))
    };
    let filled = fill().inspect_err(|_| _ = agb_git::remove_folder(&draft));
    let (header, term) =
        filled.with_context(|| format!("could not restore {}", backup.display()))?;

    let own_authority = fs::read_to_string(files::authority(home)).ok();
    let has_settings = lacks_settings && !header.settings.is_empty();
    let set_aside = files::set_aside(home)?;
    if let Some(pem) = header.authority.or(own_authority) {
        write_private(&files::authority(home), pem.as_bytes())?;
    }
    if has_settings {
        write_private(&files::own_settings(home), header.settings.as_bytes())?;
    }
    fs::rename(&draft, &place)?;
    File::open(place.with_file_name(""))?.sync_all()?;
    agb_git::remove_folder(&Membership::standby_mark(home))?;
    Ok(Restored { made_at: header.made_at, term, set_aside, has_settings })
}
