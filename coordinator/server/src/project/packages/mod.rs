//! What a base's manifests say of its packages, workspaces of several included: how they are
//! installed, and how all their tests are run.

pub(super) mod cargo;
pub(super) mod node;
pub(super) mod uv;

use std::collections::BTreeMap;

use agb_git::Snapshot;
use anyhow::Result;
use globset::GlobBuilder;

/// The files of a base, and the text of its manifests.
pub(super) struct Manifests {
    files: Vec<String>,
    texts: BTreeMap<String, String>,
}

/// A command, and the file that suggested it.
pub(super) type Suggestion = (String, &'static str);

impl Manifests {
    const GLOBS: [&str; 12] = [
        "**/package.json",
        "**/pyproject.toml",
        "**/pytest.ini",
        "Cargo.toml",
        "Makefile",
        "jest.config.*",
        "pnpm-workspace.yaml",
        "setup.cfg",
        "tox.ini",
        "uv.lock",
        "vite.config.*",
        "vitest.config.*",
    ];

    pub(super) async fn read(base: &Snapshot) -> Result<Self> {
        Ok(Self { files: base.files().await?, texts: base.lines("", &Self::GLOBS).await? })
    }

    pub(super) fn files(&self) -> &[String] {
        &self.files
    }

    pub(super) fn has(&self, file: &str) -> bool {
        self.files.iter().any(|path| path == file)
    }

    /// Returns a manifest's text, which is empty if there is no such file.
    pub(super) fn text(&self, file: &str) -> &str {
        self.texts.get(file).map_or("", |text| text.trim_start_matches('\u{feff}'))
    }

    /// Parses a manifest. The value is null if it is missing or invalid, which its own tool will
    /// report.
    fn toml(&self, file: &str) -> serde_json::Value {
        toml::from_str(self.text(file)).unwrap_or_default()
    }

    /// Returns the folders that have a `manifest` and match one of `globs`, but none of the globs
    /// that start with `!`.
    fn members(&self, manifest: &str, globs: &[String]) -> Vec<String> {
        let compile = |glob: &str| {
            // With the manifest's name, `a/**` takes in `a` itself, as the package managers have it.
            let glob =
                format!("{}/{manifest}", glob.trim_start_matches("./").trim_end_matches('/'));
            Some(GlobBuilder::new(&glob).literal_separator(true).build().ok()?.compile_matcher())
        };
        let (excluded, wanted): (Vec<_>, Vec<_>) =
            globs.iter().partition(|glob| glob.starts_with('!'));
        let wanted: Vec<_> = wanted.into_iter().filter_map(|glob| compile(glob)).collect();
        let excluded: Vec<_> =
            excluded.into_iter().filter_map(|glob| compile(&glob[1..])).collect();
        let manifests = self.texts.keys().filter(|path| {
            wanted.iter().any(|glob| glob.is_match(path))
                && !excluded.iter().any(|glob| glob.is_match(path))
                && !path.contains("node_modules/")
        });
        manifests.filter_map(|path| Some(path.rsplit_once('/')?.0.to_owned())).collect()
    }
}

/// Returns the strings in a list from a manifest.
fn strings(list: &serde_json::Value) -> Vec<String> {
    let items = list.as_array().into_iter().flatten();
    items.filter_map(|item| Some(item.as_str()?.to_owned())).collect()
}

/// Quotes a word for the shell, unless it needs no quotes.
fn quoted(word: &str) -> String {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "/._-=@".contains(letter);
    if word.chars().all(is_plain) {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

/// Returns a line that runs each of `commands`, whatever the others do, and fails if any has
/// failed.
fn all_of(commands: &[String]) -> String {
    match commands {
        [only] => only.clone(),
        _ => {
            let each = commands.iter().map(|command| format!("{command} || red=1; "));
            each.collect::<String>() + "exit ${red-0}"
        }
    }
}

#[cfg(test)]
impl Manifests {
    pub(super) fn of(files: &[(&str, &str)]) -> Self {
        let texts: BTreeMap<_, _> =
            files.iter().map(|(path, text)| ((*path).to_owned(), (*text).to_owned())).collect();
        Self { files: texts.keys().cloned().collect(), texts }
    }
}
