//! What a version manager needs in a job, besides being able to read its toolchains.

use std::env::{join_paths, split_paths};
use std::ffi::OsStr;
use std::fs;
use std::io::Result;
use std::path::{Path, PathBuf};

use agb_process::Job;

use super::home::Home;
use super::places::locate;

const MISE_SETTINGS: &str = ".config/mise/config.toml";

pub(super) fn carry_over(job: &mut Job, home: &mut Home) -> Result<()> {
    add_pythons_of_uv(job);
    // The owner's settings for mise choose the versions. Their other tables may hold secrets.
    let file = locate("${XDG_CONFIG_HOME:-~/.config}/mise/config.toml");
    let settings = file.and_then(|file| fs::read_to_string(file).ok()?.parse::<toml::Table>().ok());
    if let Some(mut settings) = settings {
        settings.retain(|key, _| key == "tools");
        home.write(Path::new(MISE_SETTINGS), settings.to_string().as_bytes())?;
    }
    if which::which("mise").is_ok() {
        // Without this, mise would ask before it read the project's own file.
        job.env.insert("MISE_TRUSTED_CONFIG_PATHS".into(), "/".into());
    }
    Ok(())
}

/// In a job uv has a folder of Pythons of its own, so it finds the owner's at the end of the `PATH`.
fn add_pythons_of_uv(job: &mut Job) {
    let folder = locate("${UV_PYTHON_INSTALL_DIR:-~/.local/share/uv/python}");
    let pythons =
        folder.and_then(|folder| fs::read_dir(folder).ok()).into_iter().flatten().flatten();
    let mut bins: Vec<PathBuf> = pythons.map(|python| python.path().join("bin")).collect();
    bins.retain(|bin| bin.is_dir());
    bins.sort();
    if let Some(path) = job.env.get_mut(OsStr::new("PATH"))
        && let Ok(longer) = join_paths(split_paths(path).chain(bins))
    {
        *path = longer;
    }
}
