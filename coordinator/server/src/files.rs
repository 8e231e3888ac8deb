//! Where in its home a coordinator has what a standby or a backup must have too.

use std::io::{ErrorKind, Result};
use std::path::{Path, PathBuf};

pub(crate) fn store(home: &Path) -> PathBuf {
    home.join("coordinator/store")
}

pub(crate) fn authority(home: &Path) -> PathBuf {
    home.join("coordinator/authority.pem")
}

pub fn own_settings(home: &Path) -> PathBuf {
    home.join("agb.toml")
}

/// Only a home that has joined as a standby has this: its primary's settings.
pub fn fleet_settings(home: &Path) -> PathBuf {
    home.join("standby/fleet.toml")
}

/// The text of the settings that are the whole fleet's.
pub(crate) fn settings_text(home: &Path) -> Result<String> {
    let path =
        Some(fleet_settings(home)).filter(|it| it.exists()).unwrap_or_else(|| own_settings(home));
    match std::fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(String::new()),
        bytes => Ok(encoding_rs::UTF_8.decode(&bytes?).0.into_owned()),
    }
}

/// Moves a home's store and authority out of the way of others, and says where to.
pub fn set_aside(home: &Path) -> Result<Option<PathBuf>> {
    let place = home.join(format!("coordinator/before-{}", crate::state::now().0));
    for path in [store(home), authority(home)].iter().filter(|path| path.exists()) {
        std::fs::create_dir_all(&place)?;
        std::fs::rename(path, place.join(path.file_name().unwrap_or_default()))?;
    }
    Ok(place.exists().then_some(place))
}
