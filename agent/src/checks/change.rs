//! A candidate's change, file by file.

use std::collections::HashSet;

use agb_git::{FileChange, Mirror};
use agb_model::{Build, CheckPolicy, Commit, Lane};
use anyhow::Result;
use tokio::task::block_in_place;

use super::cosmetic::is_cosmetic;
use super::kinds::{self, FileKinds};
use super::outline::{Outline, Role};
use super::syntax::Language;

pub(crate) struct Change {
    pub(super) commit: Commit,
    pub(super) files: Vec<File>,
    pub(super) kinds: FileKinds,
}

pub(super) struct File {
    pub(super) path: String,
    pub(super) versions: FileChange,
    pub(super) is_test: bool,
    /// Whether it is code, and more of it changes than its comments, its layout and its inline
    /// tests.
    pub(super) changes_code: bool,
    /// Whether it is one side of a rename that changes neither its content nor its kind.
    pub(super) is_moved: bool,
    /// Whether its ticket's scope names this very file.
    pub(super) is_named: bool,
    /// The file's text before and after the change. Both are empty unless it may have tests or
    /// can be parsed.
    pub(super) texts: [String; 2],
    pub(super) outlines: [Outline; 2],
}

impl Change {
    pub(crate) async fn read(
        mirror: &Mirror,
        commit: &Commit,
        build: &Build,
        check_policy: &CheckPolicy,
    ) -> Result<Self> {
        let kinds = FileKinds::new(check_policy)?;
        let changes = mirror.changes(commit).await?;
        let scope = build.scope()?;
        let identity = |change: &FileChange| {
            (
                kinds.is_test(&change.path),
                kinds::is_named_as_test(&change.path),
                change.old.xor(change.new),
            )
        };
        let sides = |is_gone| {
            changes
                .iter()
                .filter(|change| change.new.is_none() == is_gone)
                .map(identity)
                .collect::<HashSet<_>>()
        };
        let removed = sides(true);
        let added = sides(false);

        let base = mirror.parent_of(commit).await?;
        let mut files = Vec::new();
        for versions in changes.iter().cloned() {
            let path = versions.path.clone();
            let own = identity(&versions);
            let is_test = kinds.is_test(&path);
            let texts = match is_test && kinds::is_source(&path) || Language::of(&path).is_some() {
                true => mirror.texts(&versions).await?,
                false => Default::default(),
            };
            let is_for_tests = is_test || is_test_module(mirror, &base, &path).await?;
            let is_moved = removed.contains(&own) && added.contains(&own);
            let changes_mode = versions
                .old
                .zip(versions.new)
                .is_some_and(|(old, new)| old.is_plain() != new.is_plain());
            let changes_code = kinds.needs_test(&path)
                && !is_for_tests
                && !is_moved
                && (changes_mode || !block_in_place(|| is_cosmetic(&path, &texts)));
            files.push(File {
                is_test,
                changes_code,
                is_moved,
                is_named: scope.names(&path),
                outlines: block_in_place(|| {
                    texts.each_ref().map(|text| Outline::read(&path, text, is_for_tests))
                }),
                path,
                versions,
                texts,
            });
        }
        Ok(Self { commit: commit.clone(), files, kinds })
    }

    pub(crate) fn paths(&self) -> impl Iterator<Item = &String> {
        self.files.iter().map(|file| &file.path)
    }

    /// Returns the light lane if only prose changed. An executable or a link is never prose,
    /// whatever its name.
    pub(crate) fn lane(&self) -> Lane {
        let is_prose = |file: &File| {
            agb_model::paths::is_prose(&file.path)
                && file.versions.new.is_none_or(|version| version.is_plain())
        };
        if self.files.iter().all(is_prose) { Lane::Light } else { Lane::Heavy }
    }

    /// Returns whether it leaves more tests in its files than they had.
    pub(super) fn adds_tests(&self) -> bool {
        let [before, after] = [0, 1].map(|side| {
            self.files.iter().flat_map(|file| file.outlines[side].with_role(Role::Test)).count()
        });
        after > before
    }

    /// Returns the test files that it adds, edits or removes.
    pub(super) fn test_files(&self) -> impl Iterator<Item = &File> {
        self.files.iter().filter(|file| file.is_test && !file.is_moved)
    }

    /// Returns the changed test files, and the files whose inline tests changed.
    pub(super) fn files_with_changed_tests(&self) -> impl Iterator<Item = &File> {
        let inline = self.files.iter().filter(|file| {
            !file.is_test && !file.is_moved && file.outlines[0].items != file.outlines[1].items
        });
        self.test_files().chain(inline)
    }
}

/// Returns whether `base` declares this Rust file with `#[cfg(test)] mod name;`.
async fn is_test_module(mirror: &Mirror, base: &Commit, path: &str) -> Result<bool> {
    let module = path.strip_suffix("/mod.rs").or(path.strip_suffix(".rs"));
    let Some((folder, name)) = module.and_then(|module| module.rsplit_once('/')) else {
        return Ok(false);
    };
    for parent in ["/lib.rs", "/main.rs", "/mod.rs", ".rs"].map(|end| format!("{folder}{end}")) {
        let text = mirror.read_file(base, &parent).await?.unwrap_or_default();
        if text.contains(&format!("mod {name};")) {
            let outline = block_in_place(|| Outline::read(&parent, &text, false));
            return Ok(outline
                .with_role(Role::Helper)
                .any(|helper| helper.name == name && helper.node.kind == "mod_item"));
        }
    }
    Ok(false)
}
