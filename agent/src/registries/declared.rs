//! What a project's base says of its registries. They are never read from a candidate.

use std::sync::LazyLock;

use agb_git::Mirror;
use agb_model::Commit;
use anyhow::Result;
use regex::Regex;

use super::addresses::hosts_in;
use super::filter::{RegistryInfo, SettingsFilter};
use super::format::decode;
use super::probe;
use super::secrets::NamedSecrets;
use super::tools::ALL;
use crate::patterns::matches_wildcards;
use crate::patterns::pattern;

/// If a repository has more manifests than this, those nearest the root count.
const MAX_FILES: usize = 500;

/// The manifests that are read line by line.
const LISTS: &str = "Cargo.toml Gemfile requirements*.txt requirements/*.txt";

/// Matches a line of such a manifest that says where packages come from.
static SOURCE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?m)^\s*(?:-i|-f|--(?:extra-)?index-url|--find-links|source)[\s=(]+["']?(\S+)|^[^#\n]*\bgit\s*=\s*["'](\S+)"#,
    )
});
/// Matches the folders whose manifests are not the project's own.
static FOREIGN: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)(^|/)(\w*(fixtures?|samples?|templates?|testdata)\w*|_*tests?_*|e2e|examples?|node_modules|third.party|vendor)/",
    )
});

pub(crate) struct Declared {
    pub(super) found: RegistryInfo,
    /// The paths of its manifests and settings, the topmost first.
    pub(super) manifests: Vec<String>,
}

impl Declared {
    pub(crate) async fn read(mirror: &Mirror, base: &Commit) -> Result<Self> {
        let mut files = mirror.files(base).await?;
        files.retain(|path| is_known(path) && !FOREIGN.is_match(path));
        files.sort_by_key(|path| path.matches('/').count());
        files.truncate(MAX_FILES);
        let mut found = RegistryInfo::default();
        let named = NamedSecrets::default();
        for path in &files {
            let settings = ALL.iter().find(|settings| is_named(path, settings.projects));
            if settings.is_none() && !is_named(path, LISTS) {
                continue;
            }
            let text = decode(mirror.read_file(base, path).await?.unwrap_or_default().as_bytes());
            match settings {
                Some(settings) => {
                    // An invalid file is skipped here, since its own tool will report it.
                    let tree = settings.format.read(&text).unwrap_or_default();
                    SettingsFilter { settings, file: None, named: &named, found: &mut found }
                        .filter("", &tree);
                }
                None => {
                    let sources =
                        SOURCE.captures_iter(&text).filter_map(|line| line.get(1).or(line.get(2)));
                    found.hosts.extend(sources.flat_map(|source| hosts_in(source.as_str())));
                }
            }
        }
        Ok(Self { found, manifests: files })
    }
}

/// Returns whether a file is a manifest or holds settings. This is asked of every file of a
/// repository, so it is a single match.
fn is_known(path: &str) -> bool {
    static KNOWN: LazyLock<Regex> = LazyLock::new(|| {
        let lists =
            ALL.iter().map(|settings| settings.projects).chain(probe::manifests()).chain([LISTS]);
        let names = lists
            .flat_map(str::split_whitespace)
            .map(|name| regex::escape(name).replace(r"\*", "[^/]*"));
        pattern(&format!("(^|/)({})$", names.collect::<Vec<_>>().join("|")))
    });
    KNOWN.is_match(path)
}

/// Returns whether `path` ends in one of `names`, which may have a folder and a `*`.
fn is_named(path: &str, names: &str) -> bool {
    let starts = path.match_indices('/').map(|(slash, _)| slash + 1).chain([0]);
    starts.into_iter().any(|start| matches_wildcards(&path[start..], names))
}
