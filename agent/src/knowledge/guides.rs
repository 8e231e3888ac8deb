//! The guides and rules that bear on some files, with what they import.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use agb_model::Globs;
use agb_model::paths::{SHARED_GUIDE, guide_names};
use anyhow::Result;
use pulldown_cmark::{Event, Parser, Tag};
use regex::{Captures, Regex};
use serde::Serialize;

use super::files::{Document, Files, depth, folder_of, join, within};
use super::front_matter::FrontMatter;
use crate::coding_cli;

/// In a folder that has this guide, the shared one is left out.
const OVERRIDING_GUIDE: &str = "AGENTS.override.md";

/// The names of a folder's guides, in the order in which a model is given them.
static NAMES: LazyLock<Vec<&str>> =
    LazyLock::new(|| [OVERRIDING_GUIDE].into_iter().chain(guide_names()).collect());
static RULE_FOLDERS: LazyLock<Vec<&str>> =
    LazyLock::new(|| coding_cli::gather(|cli| cli.project.rule_folders));

const MAX_GUIDE_BYTES: usize = 64 << 10;
const MAX_TOTAL_BYTES: usize = 192 << 10;
const MAX_FILES_READ: usize = 500;
const MAX_LISTED: usize = 100;
/// The CLIs follow imports to this depth.
const MAX_IMPORT_DEPTH: usize = 5;

static IMPORT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?<gap>^|[\s(])@(?<path>(?:\\ |[^\s#])+)").expect("a valid pattern")
});

#[derive(Clone, PartialEq, Serialize)]
pub(super) struct Guide {
    name: String,
    text: String,
    is_cut: bool,
}

#[derive(Default)]
pub(super) struct GuideSet {
    /// The guides from the root down, each before those that it imports.
    pub(super) guides: Vec<Guide>,
    /// The guides and rules that are for other files, or for which there was no room.
    pub(super) elsewhere: Vec<String>,
    /// Every file that was taken as a guide.
    sources: BTreeSet<String>,
    bytes: usize,
}

pub(super) async fn read(files: &Files, concerned: &BTreeSet<&str>) -> Result<GuideSet> {
    let mut rules = files.inside(&RULE_FOLDERS).await?;
    rules.retain(|(_, path)| path.ends_with(".md"));
    let mut all: Vec<_> =
        guides_of(files).into_iter().map(|(folder, path)| (folder, path, false)).collect();
    all.extend(rules.iter().map(|(folder, path)| (folder.as_str(), path.as_str(), true)));
    all.sort_by_key(|(folder, ..)| depth(folder));

    let mut set = GuideSet::default();
    let mut rules_read = 0;
    for (folder, path, is_rule) in all {
        let mut applies = folder.is_empty() || inside(folder, concerned).next().is_some();
        if applies && is_rule {
            rules_read += 1;
            let rule = if rules_read <= MAX_FILES_READ { files.read(path).await? } else { None };
            applies = rule.is_some_and(|rule| is_for_any(&rule, inside(folder, concerned)));
        }
        match applies {
            true => set.add(files, path).await?,
            false => set.elsewhere.push(path.to_owned()),
        }
    }
    set.elsewhere.truncate(MAX_LISTED);
    Ok(set)
}

/// Returns the guides and rules through which a CLI would reach any of `paths`, each with its text
/// stripped of imports.
pub(super) async fn leading_to(
    files: &Files,
    paths: &BTreeSet<String>,
) -> Result<BTreeMap<String, String>> {
    let mut found = BTreeMap::new();
    if paths.is_empty() {
        return Ok(found);
    }
    let rules = files.inside(&RULE_FOLDERS).await?;
    let rules = rules.iter().map(|(_, path)| path.as_str()).filter(|path| path.ends_with(".md"));
    let guides = guides_of(files).into_iter().map(|(_, path)| path);
    let all: Vec<_> = guides.chain(rules).take(MAX_FILES_READ).collect();
    for path in all {
        let mut set = GuideSet::default();
        set.add(files, path).await?;
        if set.sources.iter().any(|source| source != path && paths.contains(source))
            && let Some(document) = files.read(path).await?
            && let Some(content) = files.content(&document.path).await?
        {
            found.insert(path.to_owned(), strip_imports(files, &document.path, &content).0);
        }
    }
    Ok(found)
}

/// Returns those of `paths` that are in `folder`, relative to it.
fn inside<'a>(folder: &'a str, paths: &'a BTreeSet<&'a str>) -> impl Iterator<Item = &'a str> {
    let after = paths.range(folder..).take_while(move |path| path.starts_with(folder));
    after.filter_map(move |path| within(folder, path))
}

/// Lists the guides, each as the folder that it applies to and its own path.
fn guides_of(files: &Files) -> Vec<(&str, &str)> {
    let mut found = Vec::new();
    for path in files.paths().filter(|path| path.ends_with(".md")) {
        let place = NAMES.iter().enumerate().find_map(|(rank, name)| {
            let start = path.strip_suffix(name)?;
            (start.is_empty() || start.ends_with('/')).then_some((start, rank))
        });
        let Some((start, rank)) = place else { continue };
        let is_overridden =
            NAMES[rank] == SHARED_GUIDE && files.has(&format!("{start}{OVERRIDING_GUIDE}"));
        if !is_overridden {
            found.push((start.trim_end_matches('/'), rank, path));
        }
    }
    found.sort();
    found.into_iter().map(|(folder, _, path)| (folder, path)).collect()
}

/// Returns whether a rule applies to any of `paths`. A rule that names no paths applies to all. As
/// in `.gitignore`, a bare name matches in any folder.
fn is_for_any<'a>(rule: &Document, mut paths: impl Iterator<Item = &'a str>) -> bool {
    let matter = FrontMatter::of(&rule.text);
    let anchored = |glob: String| match glob.trim_end_matches('/').contains('/') {
        true => glob.trim_start_matches('/').to_owned(),
        false => format!("**/{glob}"),
    };
    let globs: Vec<_> =
        matter.list("paths").into_iter().chain(matter.list("globs")).map(anchored).collect();
    match Globs::new(&globs) {
        Ok(matcher) if !globs.is_empty() => paths.any(|path| matcher.matches(path)),
        _ => true,
    }
}

impl GuideSet {
    async fn add(&mut self, files: &Files, path: &str) -> Result<()> {
        let mut unread = vec![(path.to_owned(), 0)];
        while let Some((path, hops)) = unread.pop() {
            if self.sources.len() >= MAX_FILES_READ {
                self.elsewhere.push(path);
                continue;
            }
            let Some(document) = files.read(&path).await? else { continue };
            if document.text.contains('\0') || !self.sources.insert(document.path.clone()) {
                continue;
            }
            let whole = FrontMatter::of(&document.text).body.trim();
            let start = &whole[..whole.floor_char_boundary(MAX_GUIDE_BYTES)];
            let (text, imports) = strip_imports(files, &document.path, start);
            let says_nothing = text.split_whitespace().count() == imports.len();
            let is_copy = self.guides.iter().any(|guide| {
                guide.text == text && folder_of(&guide.name) == folder_of(&document.path)
            });
            if hops < MAX_IMPORT_DEPTH {
                unread.extend(imports.into_iter().rev().map(|path| (path, hops + 1)));
            }
            if says_nothing || is_copy {
                continue;
            }
            if self.bytes + text.len() > MAX_TOTAL_BYTES {
                self.elsewhere.insert(0, document.path);
            } else {
                self.bytes += text.len();
                let is_cut = start.len() < whole.len();
                self.guides.push(Guide { name: document.path, text, is_cut });
            }
        }
        Ok(())
    }
}

/// Returns `text` with no `@` before its imports, and the imported files. With the `@`, a CLI would
/// attach the worktree's copy of each.
fn strip_imports(files: &Files, path: &str, text: &str) -> (String, Vec<String>) {
    let events = Parser::new(text).into_offset_iter();
    let code = events
        .filter(|(event, _)| matches!(event, Event::Code(_) | Event::Start(Tag::CodeBlock(_))));
    let code: Vec<_> = code.map(|(_, range)| range).collect();
    let mut imports = Vec::new();
    let text = IMPORT.replace_all(text, |found: &Captures| {
        let start = found.name("path").map_or(0, |written| written.start());
        let written = found["path"].replace("\\ ", " ");
        let spellings =
            [written.as_str(), written.trim_end_matches(['.', ',', ';', ':', ')', '!'])];
        let mut targets = spellings.into_iter().filter_map(|name| join(folder_of(path), name));
        match targets.find(|target| files.has(target)) {
            Some(target) if !code.iter().any(|range| range.contains(&start)) => {
                imports.push(target);
                format!("{}{}", &found["gap"], &found["path"])
            }
            _ => found[0].to_owned(),
        }
    });
    (text.into_owned(), imports)
}
