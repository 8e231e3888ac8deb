//! A home's `agb.toml`: a command reads it once, and a daemon again whenever it changes.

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

/// Loads the settings of `home`, which need not have a file. A standby's own settings override
/// those that it has copied from its primary.
pub(crate) fn load(home: &Path) -> Result<Settings> {
    let path = path_in(home);
    parse_in(home, &read_or_empty(&path)?)?.with_context(|| path.display().to_string())
}

pub(crate) fn parse_in(home: &Path, own: &str) -> Result<Result<Settings, InvalidSettings>> {
    Ok(match read_or_empty(&agb_server::files::fleet_settings(home))?.as_str() {
        "" => Settings::parse(own),
        fleet => Settings::parse_over(fleet, own),
    })
}

/// Loads only the home's own file, since that overrides what a coordinator tells its agent.
pub(crate) fn load_for_agent(home: &Path) -> Result<Settings> {
    let path = path_in(home);
    let own = read_or_empty(&path)?;
    let whole = parse_in(home, &own)?.with_context(|| path.display().to_string())?;
    // By itself, a standby's file may be only part of a project.
    Ok(Settings::parse(&own).unwrap_or(whole))
}

/// Sets one key in the file of `home`, and keeps its comments and its layout.
pub(crate) fn set(home: &Path, table: &str, key: &str, value: &str) -> Result<()> {
    let path = path_in(home);
    let mut document: toml_edit::DocumentMut = read_or_empty(&path)?.parse()?;
    document.entry(table).or_insert(toml_edit::table())[key] = toml_edit::value(value);
    text_file::write(&path, &document.to_string(), true)
}

pub(crate) fn exists(path: &Path) -> bool {
    path.is_symlink() || path.exists()
}

pub(crate) fn read_or_empty(path: &Path) -> Result<String> {
    if exists(path) { read(path) } else { Ok(String::new()) }
}

pub(crate) fn read(path: &Path) -> Result<String> {
    text_file::read(path, MAX_BYTES)
}

/// Calls `on_change` each time that the settings change, starting from `current`.
pub(crate) async fn watch(
    home: &Path,
    load: fn(&Path) -> Result<Settings>,
    current: Settings,
    mut on_change: impl AsyncFnMut(Result<Settings, String>),
) -> ! {
    let mut applied = Ok(current);
    let mut last_seen = applied.clone();
    loop {
        tokio::time::sleep(RELOAD_PAUSE).await;
        let seen = load(home).map_err(|error| format!("keeping the last good settings: {error:#}"));
        // An editor may be halfway through saving, so a change counts when it is seen twice.
        if seen == last_seen && seen != applied {
            applied = seen.clone();
            on_change(seen.clone()).await;
        }
        last_seen = seen;
    }
}
