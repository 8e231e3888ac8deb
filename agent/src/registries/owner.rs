//! The files for a job's home, made from the owner's settings of each package manager.

use std::fs;
use std::path::{Path, PathBuf};

use agb_model::Host;
use anyhow::Result;
use serde_json::{Value, json};

use super::filter::{Credential, RegistryInfo, SettingsFilter};
use super::format::decode;
use super::secrets::{NamedSecrets, entry_for};
use super::tools::{ALL, CREDENTIAL_FILES, GLOBAL_NPMRC, Settings};
use crate::confinement::locate;

/// A larger file is not read as settings.
const MAX_FILE_BYTES: u64 = 1 << 20;

/// No job has this file.
const NO_GLOBAL_NPMRC: &str = "~/.no-global-npmrc";

#[derive(Default)]
pub(super) struct OwnersSettings {
    /// The files, each with its path relative to the job's home.
    pub(super) files: Vec<(PathBuf, Vec<u8>)>,
    pub(super) found: RegistryInfo,
    /// Why some of the owner's files were passed over.
    pub(super) problems: Vec<String>,
}

impl OwnersSettings {
    /// Reads the owner's settings. This is done for every job, since registries' tokens are often
    /// renewed.
    pub(super) fn read(named: &NamedSecrets) -> Self {
        let mut all = Self::default();
        for settings in ALL {
            for file in settings.systems {
                all.filter(settings, Path::new(file), None, named);
            }
            let mut tree = json!({});
            for file in settings.owners.iter().filter_map(|places| find(places)) {
                merge(&mut tree, all.filter(settings, &file, Some(&file), named));
            }
            for (key, value) in settings.defaults {
                tree[key] = json!(value);
            }
            // The global file is merged into this one, and pnpm warns if it cannot read the original.
            if settings.place == ".npmrc" && !has_systems_npmrc() {
                tree["globalconfig"] = json!(NO_GLOBAL_NPMRC);
            }
            match settings.format.write(&tree) {
                Ok(_) if tree == json!({}) => {}
                Ok(text) => all.files.push((settings.place.into(), text.into())),
                Err(error) => {
                    all.problems.push(format!("could not write {}: {error}", settings.place))
                }
            }
        }
        for (programs, places, place) in CREDENTIAL_FILES {
            let Some((file, Ok(bytes))) = find(places).map(|file| (file.clone(), read(&file)))
            else {
                continue;
            };
            let text = decode(&bytes);
            let entry = entry_for(&file);
            let hosts = hosts_named_in(place, &text);
            all.found.credentials.extend(hosts.map(|hosts| Credential { entry, programs, hosts }));
            all.files.extend(named.has_file(&file).then(|| (place.into(), text.into())));
        }
        all
    }

    fn filter(
        &mut self,
        settings: &Settings,
        path: &Path,
        file: Option<&Path>,
        named: &NamedSecrets,
    ) -> Option<Value> {
        let tree = path.is_file().then(|| settings.format.read(&decode(&read(path)?)))?;
        let note = |error: &anyhow::Error| {
            self.problems.push(format!("{} is passed over: {error}", path.display()))
        };
        let tree = tree.inspect_err(note).ok()?;
        SettingsFilter { settings, file, named, found: &mut self.found }.filter("", &tree)
    }
}

pub(super) fn read(file: &Path) -> Result<Vec<u8>> {
    anyhow::ensure!(file.metadata()?.len() <= MAX_FILE_BYTES, "it is larger than 1 MiB");
    Ok(fs::read(file)?)
}

/// Returns the first of `places` that is a file. A variable that is set hides the later places,
/// even if its file is missing.
pub(super) fn find(places: &str) -> Option<PathBuf> {
    let found = places.split('|').find_map(|place| {
        let path = if place == GLOBAL_NPMRC { global_npmrc() } else { locate(place) }?;
        (path.is_file() || place.starts_with('$') && !place.starts_with("${")).then_some(path)
    });
    found.filter(|path| path.is_file())
}

fn global_npmrc() -> Option<PathBuf> {
    let node = which::which("node").ok()?.canonicalize().ok()?;
    // Homebrew keeps it outside the folder of any one version.
    let cellar = node.ancestors().find(|folder| folder.ends_with("Cellar"));
    Some(cellar.or(node.parent())?.with_file_name("etc").join("npmrc"))
}

/// Returns whether Node.js is the system's, with a global file that a job reads for itself.
fn has_systems_npmrc() -> bool {
    Path::new("/etc/npmrc").is_file()
        && global_npmrc().is_some_and(|file| file == Path::new("/usr/etc/npmrc") && !file.exists())
}

/// Returns the hosts that a file of credentials is for. The list is empty if it may be for any, and
/// there is none if the file has no credential.
fn hosts_named_in(place: &str, text: &str) -> Option<Vec<Host>> {
    let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
    let words: Vec<_> = lines.flat_map(str::split_whitespace).collect();
    let hosts: Vec<_> = match place {
        ".netrc" if !words.contains(&"default") => {
            let machines = words.windows(2).filter(|pair| pair[0] == "machine");
            machines.filter_map(|pair| pair[1].parse().ok()).collect()
        }
        ".git-credentials" | ".local/share/uv/credentials/credentials.toml" => {
            super::addresses::hosts_in(text)
        }
        _ => return (!words.is_empty()).then(Vec::new),
    };
    (!hosts.is_empty()).then_some(hosts)
}

fn merge(tree: &mut Value, later: Option<Value>) {
    match (tree, later) {
        (Value::Object(table), Some(Value::Object(later))) => {
            later.into_iter().for_each(|(key, value)| {
                merge(table.entry(key).or_insert(Value::Null), Some(value))
            });
        }
        (tree, Some(later)) => *tree = later,
        (_, None) => {}
    }
}
