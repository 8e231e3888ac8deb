//! The files that one clump holds, in a form that is quick to compare with another's.

use std::collections::{BTreeMap, BTreeSet};

use crate::pattern::{Pattern, fixed_start, is_glob};
use crate::{Closure, folder_of};

#[derive(Debug, Default)]
pub struct Footprint {
    /// Each stands for a file, or for all that is in a folder.
    paths: BTreeSet<String>,
    globs: Vec<Pattern>,
    /// In subtree mode, the folders that those are in, each with one of them.
    folders: BTreeMap<String, String>,
}

impl Footprint {
    pub(crate) fn new<'a>(
        closure: &'a Closure,
        files: impl Iterator<Item = &'a String>,
        is_subtree: bool,
    ) -> Self {
        let (globs, paths): (Vec<_>, Vec<_>) = closure.iter().partition(|path| is_glob(path));
        let paths: BTreeSet<_> = paths.into_iter().chain(files).cloned().collect();
        let globs: Vec<_> = globs.into_iter().map(|glob| Pattern::new(glob)).collect();
        let starts = globs.iter().map(|glob| (glob.fixed_start(), &glob.text));
        let starts = starts.chain(paths.iter().map(|path| (path.as_str(), path)));
        let folders = starts.map(|(start, path)| (folder_of(start).to_owned(), path.clone()));
        let folders = folders.filter(|(folder, _)| is_subtree && !folder.is_empty()).collect();
        Self { paths, globs, folders }
    }

    /// Where this meets `held`: a file that both reach, or failing that the one of `held`'s that is
    /// in the same folder as one of these, or above or below it.
    pub fn collision<'a>(&'a self, held: &'a Self) -> Option<&'a str> {
        let in_folder = |own| held.folders.iter().find(|(other, _)| are_nested(own, other));
        let neighbour = || Some(self.folders.keys().find_map(|own| in_folder(own))?.1.as_str());
        self.shared(held).or_else(neighbour)
    }

    /// A file that both reach.
    pub fn shared<'a>(&'a self, other: &'a Self) -> Option<&'a str> {
        let glob = || other.globs.iter().find(|glob| self.globs.iter().any(|own| own.meets(glob)));
        let path = self.reached_by(other).or_else(|| other.reached_by(self));
        path.or_else(|| Some(&glob()?.text))
    }

    /// The folders or files that it lies within. Each ends with a slash, unless it is the top.
    pub(crate) fn roots(&self) -> impl Iterator<Item = String> {
        let texts = self.paths.iter().chain(self.globs.iter().map(|glob| &glob.text));
        let roots = texts.map(|it| if is_glob(it) { folder_of(fixed_start(it)) } else { it });
        let roots = roots.chain(self.folders.keys().map(String::as_str));
        roots.map(|root| if root.is_empty() { String::new() } else { format!("{root}/") })
    }

    /// One of its paths that is the same as one of `other`'s, is under one, or fits a glob.
    fn reached_by(&self, other: &Self) -> Option<&str> {
        self.paths.iter().map(String::as_str).find(|path| {
            let above = path.match_indices('/').map(|(end, _)| &path[..end]);
            above.chain([*path]).any(|it| other.paths.contains(it))
                || other.globs.iter().any(|glob| glob.covers(path) || may_be_in(glob, path))
        })
    }
}

/// Whether a glob names anything in `path`, should that be a folder. A name with an ending is not.
fn may_be_in(glob: &Pattern, path: &str) -> bool {
    let has_ending = path.rsplit('/').next().is_some_and(|name| name.contains('.'));
    is_within(glob.fixed_start(), path) || (!has_ending && glob.meets(&Pattern::new(path)))
}

fn are_nested(a: &str, b: &str) -> bool {
    a == b || is_within(a, b) || is_within(b, a)
}

fn is_within(path: &str, folder: &str) -> bool {
    path.strip_prefix(folder).is_some_and(|rest| rest.starts_with('/'))
}
