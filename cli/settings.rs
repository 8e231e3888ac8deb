//! A home's `agb.toml`: read once by a command, and again whenever it changes by whatever serves.

use std::path::{Path, PathBuf};
use std::time::Duration;

use agb_model::settings::{InvalidSettings, Settings};
use anyhow::{Context, Result};

use crate::text_file;

const MAX_BYTES: u64 = 1 << 20;
const RELOAD_PAUSE: Duration = Duration::from_secs(1);

pub(crate) fn path_in(home: &Path) -> PathBuf {
    agb_server::files::own_settings(home)
}

/// The settings of `home`, which need not have a file. A standby's lie over its primary's.
pub(crate) fn load(home: &Path) -> Result<Settings> {
    let path = path_in(home);
    parse_in(home, &read_if_there(&path)?)?.with_context(|| path.display().to_string())
}

pub(crate) fn parse_in(home: &Path, own: &str) -> Result<Result<Settings, InvalidSettings>> {
    Ok(match read_if_there(&agb_server::files::fleet_settings(home))?.as_str() {
        "" => Settings::parse(own),
        fleet => Settings::parse_over(fleet, own),
    })
}

/// For an agent, whose own file overrides what its coordinator tells it.
pub(crate) fn load_for_agent(home: &Path) -> Result<Settings> {
    let path = path_in(home);
    let own = read_if_there(&path)?;
    let whole = parse_in(home, &own)?.with_context(|| path.display().to_string())?;
    // By itself, a standby's file may be only part of a project.
    Ok(Settings::parse(&own).unwrap_or(whole))
}

/// Sets one key in the file of `home`, and keeps its comments and its layout.
pub(crate) fn set(home: &Path, table: &str, key: &str, value: &str) -> Result<()> {
    let path = path_in(home);
    let mut document: toml_edit::DocumentMut = read_if_there(&path)?.parse()?;
    document.entry(table).or_insert(toml_edit::table())[key] = toml_edit::value(value);
    text_file::write(&path, &document.to_string(), true)
}

pub(crate) fn is_there(path: &Path) -> bool {
    path.is_symlink() || path.exists()
}

pub(crate) fn read_if_there(path: &Path) -> Result<String> {
    if is_there(path) { read(path) } else { Ok(String::new()) }
}

pub(crate) fn read(path: &Path) -> Result<String> {
    text_file::read(path, MAX_BYTES)
}

/// Calls `take` each time that the file comes to say something else than `current`.
pub(crate) async fn watch(
    home: &Path,
    load: fn(&Path) -> Result<Settings>,
    current: Settings,
    mut take: impl AsyncFnMut(Result<Settings, String>),
) -> ! {
    let mut taken = Ok(current);
    let mut last_seen = taken.clone();
    loop {
        tokio::time::sleep(RELOAD_PAUSE).await;
        let seen = load(home).map_err(|error| format!("keeping the last good settings: {error:#}"));
        // An editor may be halfway through saving, so a change counts when it is seen twice.
        if seen == last_seen && seen != taken {
            taken = seen.clone();
            take(seen.clone()).await;
        }
        last_seen = seen;
    }
}
