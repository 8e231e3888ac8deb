//! Removes from cargo's target folder all that cargo does not check against the sources.

use std::fs;
use std::path::{Path, PathBuf};

use agb_git::{Worktree, remove_folder};
use agb_model::text::digest;
use anyhow::Result;
use tokio::task::block_in_place;
use walkdir::WalkDir;

use super::paths;

/// The folders that cargo builds in, inside that of a profile. It links the programs beside them
/// into place again without compiling.
const CHECKED: [&str; 5] = [".fingerprint", "build", "deps", "examples", "incremental"];

/// Holds a digest of the files that the build scripts last saw.
const LAYOUT: &str = ".agb-layout";

/// Cleans one build cache. A `cache` that is not cargo's is left as it is.
pub(super) async fn remove_unchecked_output(worktree: &Worktree, cache: &Path) -> Result<()> {
    let folders = WalkDir::new(cache).max_depth(4).into_iter();
    let folders = folders.filter_entry(|entry| {
        entry.file_type().is_dir()
            && (entry.depth() == 0
                || !CHECKED[1..].contains(&&*entry.file_name().to_string_lossy()))
    });
    let marks = folders.flatten().filter(|entry| entry.file_name() == CHECKED[0]);
    let profiles: Vec<_> =
        marks.filter_map(|mark| Some(mark.path().parent()?.to_owned())).collect();
    if profiles.is_empty() {
        return Ok(());
    }
    block_in_place(|| keep_only(cache, &profiles))?;

    // Cargo runs a build script again on top of its old output, where a renamed file lives on.
    let scripts = worktree.fingerprint(&["**/build.rs"]).await?;
    if scripts.is_empty() {
        return Ok(());
    }
    let all = worktree.fingerprint(&["**"]).await?;
    let layout = digest(&[&scripts, &paths(&all).collect::<Vec<_>>().join("\n")]);
    if fs::read_to_string(cache.join(LAYOUT)).is_ok_and(|earlier| earlier == layout) {
        return Ok(());
    }
    let packages: Vec<_> =
        paths(&scripts).filter_map(|script| package_of(&worktree.path().join(script))).collect();
    for run in profiles.iter().flat_map(|profile| fs::read_dir(profile.join("build"))).flatten() {
        let run = run?;
        let name = run.file_name().to_string_lossy().into_owned();
        let is_own =
            name.rsplit_once('-').is_some_and(|(name, _)| packages.iter().any(|own| own == name));
        if is_own && run.path().join("out").exists() {
            remove_folder(&run.path())?;
        }
    }
    remove_folder(&cache.join(LAYOUT))?;
    Ok(fs::write(cache.join(LAYOUT), layout)?)
}

/// Removes all under `folder` but cargo's own notes, and what it checks in each of `profiles`.
fn keep_only(folder: &Path, profiles: &[PathBuf]) -> Result<()> {
    let is_profile = profiles.iter().any(|profile| profile == folder);
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_note = ["CACHEDIR.TAG", ".cargo-lock", ".rustc_info.json", LAYOUT].contains(&&*name);
        if profiles.iter().any(|profile| profile.starts_with(&path)) {
            keep_only(&path, profiles)?;
        } else if !(is_note || is_profile && CHECKED.contains(&&*name)) {
            remove_folder(&path)?;
        }
    }
    Ok(())
}

fn package_of(build_script: &Path) -> Option<String> {
    let manifest: toml::Table =
        fs::read_to_string(build_script.with_file_name("Cargo.toml")).ok()?.parse().ok()?;
    Some(manifest.get("package")?.get("name")?.as_str()?.to_owned())
}
