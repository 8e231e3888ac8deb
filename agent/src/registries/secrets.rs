//! The files and variables that a project names in `secrets`, and the values in them.

use std::collections::BTreeSet;
use std::env;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use walkdir::WalkDir;

use super::addresses::{may_hold_credential, passwords_in};
use super::format::decode;
use super::owner;
use crate::confinement::locate;
use crate::patterns::matches_wildcards;
use crate::patterns::pattern;

/// How many files of a named folder are searched for values.
const MAX_FILES: usize = 64;

/// Matches a secret's value after its key, in any of the formats that credentials are kept in.
static ASSIGNED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?i)(?:auth|ident|key|passphrase|passwd|password|secret|token)["']?[ \t]*[ \t=:>][ \t]*["']?(?:Bearer |Basic )?([^\s"'<$/~][^\s"'<]*)"#,
    )
});

#[derive(Default)]
pub(super) struct NamedSecrets {
    /// Files and folders, each as it is written and by its real path.
    pub(super) places: Vec<(PathBuf, PathBuf)>,
    pub(super) variables: Vec<(String, String)>,
    /// The entries that this machine does not have.
    pub(super) missing: Vec<String>,
}

impl NamedSecrets {
    pub(super) fn of(entries: &[String]) -> Self {
        let mut named = Self::default();
        for entry in entries {
            if entry.contains('/') {
                let place = locate(entry);
                let real = place.as_ref().and_then(|place| place.canonicalize().ok());
                match place.zip(real) {
                    Some(paths) => named.places.push(paths),
                    None => named.missing.push(entry.clone()),
                }
            } else {
                match env::var(entry) {
                    Ok(value) if !value.is_empty() => named.variables.push((entry.clone(), value)),
                    _ => named.missing.push(entry.clone()),
                }
            }
        }
        // A variable such as NETRC only says where the credentials are.
        let files = named
            .variables
            .iter()
            .map(|(_, value)| Path::new(value))
            .filter(|path| path.is_absolute() && path.is_file());
        named
            .places
            .extend(files.filter_map(|file| Some((file.to_owned(), file.canonicalize().ok()?))));
        named
    }

    pub(super) fn is_empty(&self) -> bool {
        self.places.is_empty() && self.variables.is_empty()
    }

    pub(super) fn has_file(&self, file: &Path) -> bool {
        let real = file.canonicalize().unwrap_or_default();
        self.places
            .iter()
            .any(|(written, place)| real.starts_with(place) || file.starts_with(written))
    }

    pub(super) fn has_variable(&self, name: &str) -> bool {
        self.variables.iter().any(|(named, _)| named == name)
    }

    /// Returns the tokens and passwords among them. What only goes with a credential, such as a
    /// user's name, is left out, since it may be in any file for good reason.
    pub(super) fn values(&self) -> BTreeSet<String> {
        let mut values = BTreeSet::new();
        for (name, value) in self.variables.iter().filter(|(_, value)| !Path::new(value).is_file())
        {
            let is_random =
                value.len() >= 16 || value.contains(|letter: char| letter.is_ascii_digit());
            let is_name = matches_wildcards(
                &name.to_uppercase(),
                "*USER *USERNAME *EMAIL *LOGIN *REGION *PROFILE *HOST",
            );
            match value.contains("://") {
                true => values.extend(passwords_in(value)),
                false => values.extend(
                    (!is_name && (is_random || may_hold_credential(name)))
                        .then(|| value.trim().to_owned()),
                ),
            }
        }
        let files = self
            .places
            .iter()
            .flat_map(|(_, place)| WalkDir::new(place).into_iter().flatten().take(MAX_FILES));
        for bytes in files
            .filter(|entry| entry.file_type().is_file())
            .flat_map(|file| owner::read(file.path()))
        {
            let text = decode(&bytes);
            let lines = text.lines().filter(|line| !line.trim_start().starts_with(['#', ';']));
            values.extend(
                lines
                    .flat_map(|line| ASSIGNED.captures_iter(line))
                    .map(|found| found[1].to_owned()),
            );
            values.extend(passwords_in(&text));
            // A file may hold a token and nothing else.
            values.extend(
                Some(text.trim().to_owned()).filter(|text| !text.contains(char::is_whitespace)),
            );
        }
        values
    }
}

/// Returns how a project would name one of the owner's files.
pub(super) fn entry_for(file: &Path) -> String {
    match locate("$HOME").and_then(|home| Some(file.strip_prefix(home).ok()?.to_owned())) {
        Some(inside) => format!("~/{}", inside.display()),
        None => file.display().to_string(),
    }
}
