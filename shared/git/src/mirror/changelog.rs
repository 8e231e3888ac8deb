//! Resolving the conflicts that are only about where a changelog's new entries go.
//!
//! Changes that have nothing else in common all add a line at the same place there. Git calls that
//! a conflict, and so it does if a change is moved away from below the entry that it was written
//! next to. Either way the change's own entries are added, and no others.

use std::path::Path;

use agb_model::Commit;
use agb_model::paths::is_changelog;
use anyhow::Result;
use git2::{Index, IndexConflict, MergeFileInput, MergeFileOptions, Repository};

use super::Mirror;
use super::trees::{Leaf, index_entry};

/// No text has a line of this many marker characters.
const MARKER_SIZE: u16 = 61;

impl Mirror {
    /// Whether two commits have the same files, apart from the order of a changelog's lines.
    pub async fn has_same_content(&self, a: &Commit, b: &Commit) -> Result<bool> {
        for path in self.files_between(a, b).await? {
            let lines_in = async |commit| {
                let text = self.read_file(commit, &path).await?.unwrap_or_default();
                let mut lines: Vec<_> = text.lines().map(str::to_owned).collect();
                lines.retain(|line| !line.trim().is_empty());
                lines.sort();
                anyhow::Ok(lines)
            };
            if !is_changelog(&path) || lines_in(a).await? != lines_in(b).await? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// Takes each such conflict out of `index`. "Ours" is where the change goes, and "theirs" has it.
pub(super) fn resolve(repo: &Repository, index: &mut Index) -> Result<()> {
    let conflicts = index.conflicts()?.collect::<Result<Vec<_>, _>>()?;
    for conflict in conflicts {
        let IndexConflict { ancestor: Some(before), our: Some(ours), their: Some(theirs) } =
            conflict
        else {
            continue;
        };
        let is_one_file = ours.path == theirs.path && ours.mode == theirs.mode;
        let Some(path) = str::from_utf8(&ours.path).ok().filter(|path| is_changelog(path)) else {
            continue;
        };
        if let [Ok(before), Ok(onto), Ok(after)] =
            [&before, &ours, &theirs].map(|side| repo.find_blob(side.id))
            && is_one_file
            && let Some(text) = merge([before.content(), onto.content(), after.content()])?
        {
            let leaf = Leaf { id: repo.blob(text.as_bytes())?, mode: ours.mode.cast_signed() };
            index.conflict_remove(Path::new(path))?;
            index.add(&index_entry(&ours.path, leaf))?;
        }
    }
    Ok(())
}

/// Merges the ancestor, our version and theirs, unless a conflict is about more than new entries.
fn merge(versions: [&[u8]; 3]) -> Result<Option<String>> {
    let [before, ours, theirs] = versions.map(|version| {
        let mut input = MergeFileInput::new();
        input.content(version);
        input
    });
    let mut options = MergeFileOptions::new();
    options.style_diff3(true).marker_size(MARKER_SIZE);
    let marked = git2::merge_file(&before, &ours, &theirs, Some(&mut options))?;
    let text = str::from_utf8(marked.content()).ok().filter(|text| !text.is_empty());
    Ok(text.and_then(without_markers))
}

fn without_markers(marked: &str) -> Option<String> {
    let mut lines = marked.split_inclusive('\n');
    let mut until = |marker: &str| {
        let marker = marker.repeat(MARKER_SIZE.into());
        lines.by_ref().take_while(|line| !line.starts_with(&marker)).collect::<Vec<_>>()
    };
    let mut merged = String::new();
    loop {
        merged.extend(until("<"));
        let [ours, before, theirs] = ["|", "=", ">"].map(&mut until);
        if ours.is_empty() && theirs.is_empty() {
            return Some(merged);
        }
        merged.extend(join(&ours, &before, &theirs)?);
    }
}

/// Adds to `ours` the lines that `theirs` has added to `before`.
fn join<'a>(ours: &[&'a str], before: &[&'a str], theirs: &[&'a str]) -> Option<Vec<&'a str>> {
    let kept = shared_start(before, theirs);
    let added = theirs[kept..].strip_suffix(&before[kept..])?;
    // Both may have begun the same section, such as "Unreleased", which is then kept once.
    let heading = if before.is_empty() { shared_start(ours, added) } else { 0 };
    let heading = added[..heading].iter().take_while(|line| !is_item(line)).count();
    let (heading, ours, added) = (&ours[..heading], &ours[heading..], &added[heading..]);
    if ![ours, before, added].into_iter().all(has_only_entries) {
        return None;
    }
    let goes_first = kept == 0 && !before.is_empty();
    let (first, second) = if goes_first { (added, ours) } else { (ours, added) };
    // The blank lines that end a new section belong after the entries of both.
    let blank = first.iter().rev().take_while(|line| line.trim().is_empty()).count();
    let is_new_section = !heading.is_empty() && second.ends_with(&first[first.len() - blank..]);
    let first = &first[..first.len() - if is_new_section { blank } else { 0 }];
    Some([heading, first, second].concat())
}

fn shared_start(a: &[&str], b: &[&str]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}

fn is_item(line: &str) -> bool {
    ["- ", "* ", "+ "].iter().any(|bullet| line.trim_start().starts_with(bullet))
}

/// Whether the lines are whole items of a list, with their indented continuations.
fn has_only_entries(lines: &[&str]) -> bool {
    let mut text = lines.iter().filter(|line| !line.trim().is_empty());
    text.next().is_none_or(|first| is_item(first))
        && text.all(|line| is_item(line) || line.starts_with([' ', '\t']))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In each text, `|` ends a line.
    fn merged(versions: [&str; 3]) -> Option<String> {
        git2::Oid::from_bytes(&[0; 20]).unwrap();
        let texts = versions.map(|text| text.replace('|', "\n"));
        let merged = merge(texts.each_ref().map(|text| text.as_bytes())).unwrap();
        merged.map(|text| text.replace('\n', "|"))
    }

    #[test]
    fn a_change_brings_its_own_entries_and_no_others() {
        let rows = [
            (["# 1|- a|", "# 1|- a|- b|", "# 1|- a|- c|  more|"], "# 1|- a|- b|- c|  more|"),
            // The change was written next to an entry that is not where it goes.
            (["# 1|- a|- b|", "# 1|- a|", "# 1|- a|- b|- c|"], "# 1|- a|- c|"),
            (["# 1|* b|* a|", "# 1|* d|* a|", "# 1|* c|* b|* a|"], "# 1|* c|* d|* a|"),
            (["# 1|", "# 2||- b||# 1|", "# 2||- c||# 1|"], "# 2||- b|- c||# 1|"),
        ];
        for (versions, expected) in rows {
            assert_eq!(merged(versions).as_deref(), Some(expected), "{versions:?}");
        }
    }

    #[test]
    fn anything_else_stays_a_conflict() {
        let rows = [
            // The entry would end up in a release that lacks the change.
            ["# Next|- a|", "# Next|# 2|- a|", "# Next|- c|- a|"],
            // Its section is not there.
            ["# 2|- b|# 1|", "# 1|", "# 2|- b|- c|# 1|"],
            ["# 1|- a|", "# 1|- b|", "# 1|- c|"],
            ["# 1|- a|- b|", "# 1|- a|", "# 1|- a|- b|  and more of b|"],
        ];
        for versions in rows {
            assert_eq!(merged(versions), None, "{versions:?}");
        }
    }
}
