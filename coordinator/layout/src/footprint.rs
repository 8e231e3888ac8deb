//! The files that one clump holds, in a form that is quick to compare with another's.

use std::collections::{BTreeMap, BTreeSet};

use crate::pattern::{Pattern, fixed_start, is_glob};
use crate::{Closure, folder_of};

#[derive(Debug, Default)]
pub struct Footprint {
    /// Each path stands for a file, or for everything in a folder.
    paths: BTreeSet<String>,
    globs: Vec<Pattern>,
    /// In subtree mode, this maps each folder to one of the paths or globs that are in it.
    folders: BTreeMap<String, String>,
}

impl Footprint {
    pub(crate) fn new<'a>(
        closure: &'a Closure,
        files: impl Iterator<Item = &'a String>,
        affects_its_folder: impl Fn(&str) -> bool,
    ) -> Self {
        let (globs, paths): (Vec<_>, Vec<_>) = closure.iter().partition(|path| is_glob(path));
        let paths: BTreeSet<_> = paths.into_iter().chain(files).cloned().collect();
        let globs: Vec<_> = globs.into_iter().map(|glob| Pattern::new(glob)).collect();
        let starts = globs.iter().map(|glob| (glob.fixed_start(), &glob.text));
        let starts = starts.chain(paths.iter().map(|path| (path.as_str(), path)));
        let starts = starts.filter(|(_, path)| affects_its_folder(path));
        let folders = starts.map(|(start, path)| (folder_of(start).to_owned(), path.clone()));
        let folders = folders.filter(|(folder, _)| !folder.is_empty()).collect();
        Self { paths, globs, folders }
    }

    /// Returns a file that both footprints cover. Failing that, it returns a path of `held` whose
    /// folder is the same as one of this footprint's folders, or is above or below one.
    pub fn collision<'a>(&'a self, held: &'a Self) -> Option<&'a str> {
        self.shared(held).or_else(|| {
            self.folders.keys().find_map(|own| {
                let (_, path) = held.folders.iter().find(|(other, _)| are_nested(own, other))?;
                Some(path.as_str())
            })
        })
    }

    /// Returns a path or a glob that both footprints cover.
    pub fn shared<'a>(&'a self, other: &'a Self) -> Option<&'a str> {
        let glob = || other.globs.iter().find(|glob| self.globs.iter().any(|own| own.meets(glob)));
        let path = self.reached_by(other).or_else(|| other.reached_by(self));
        path.or_else(|| Some(&glob()?.text))
    }

    /// Returns the folders or files that contain the whole footprint. Each ends with a slash,
    /// except the repository's root, which is empty.
    pub(crate) fn roots(&self) -> impl Iterator<Item = String> {
        let texts = self.paths.iter().chain(self.globs.iter().map(|glob| &glob.text));
        let roots =
            texts.map(|text| if is_glob(text) { folder_of(fixed_start(text)) } else { text });
        let roots = roots.chain(self.folders.keys().map(String::as_str));
        roots.map(|root| if root.is_empty() { String::new() } else { format!("{root}/") })
    }

    /// Returns one of its paths that equals a path of `other`, is under one, or matches a glob of
    /// it.
    fn reached_by(&self, other: &Self) -> Option<&str> {
        self.paths.iter().map(String::as_str).find(|path| {
            let above = path.match_indices('/').map(|(end, _)| &path[..end]);
            above.chain([*path]).any(|prefix| other.paths.contains(prefix))
                || other.globs.iter().any(|glob| glob.covers(path) || may_be_in(glob, path))
        })
    }
}

/// Whether a glob could match anything inside `path`, if that is a folder. A name with an extension
/// is assumed to be a file.
fn may_be_in(glob: &Pattern, path: &str) -> bool {
    let has_extension = path.rsplit('/').next().is_some_and(|name| name.contains('.'));
    is_within(glob.fixed_start(), path) || (!has_extension && glob.meets(&Pattern::new(path)))
}

fn are_nested(a: &str, b: &str) -> bool {
    a == b || is_within(a, b) || is_within(b, a)
}

fn is_within(path: &str, folder: &str) -> bool {
    path.strip_prefix(folder).is_some_and(|rest| rest.starts_with('/'))
}
