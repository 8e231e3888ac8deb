//! The files in a coordinator's home that a standby or a backup must have too.

use std::fs::File;
use std::io::{Error, ErrorKind, Read, Result};
use std::path::{Path, PathBuf};

/// A file of settings, or one with a key, may not be larger than this.
const MAX_BYTES: u64 = 1 << 20;

pub(crate) fn store(home: &Path) -> PathBuf {
    home.join("coordinator/store")
}

pub(crate) fn authority(home: &Path) -> PathBuf {
    home.join("coordinator/authority.pem")
}

pub fn own_settings(home: &Path) -> PathBuf {
    home.join("agb.toml")
}

/// Returns where a home that has joined as a standby keeps its primary's settings.
pub fn fleet_settings(home: &Path) -> PathBuf {
    home.join("standby/fleet.toml")
}

/// Returns the text of the settings that apply to the whole fleet.
pub(crate) fn settings_text(home: &Path) -> Result<String> {
    let copied = fleet_settings(home);
    let path = if copied.exists() { copied } else { own_settings(home) };
    match read_text(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(String::new()),
        text => text,
    }
}

/// Reads a small text file that a person has put there, and that may have a byte order mark.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(Error::other(format!("{} is over the limit of 1 MiB", path.display())));
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

/// Moves a home's store and authority into a new folder, and returns that folder if there were any.
pub fn set_aside(home: &Path) -> Result<Option<PathBuf>> {
    let place = home.join(format!("coordinator/before-{}", crate::clock::now().0));
    for path in [store(home), authority(home)].iter().filter(|path| path.exists()) {
        std::fs::create_dir_all(&place)?;
        std::fs::rename(path, place.join(path.file_name().unwrap_or_default()))?;
    }
    Ok(place.exists().then_some(place))
}
