//! Which files a change reaches, and which changes collide. Nothing here does I/O.
//!
//! A repository's [`Declaration`] says how its files include each other. From that and its sources
//! comes a [`Layout`], which turns a ticket's files into a closure, and that into a [`Footprint`].

mod clumps;
mod declaration;
mod directive;
mod footprint;
mod overlaps;
mod path_index;
mod pattern;
mod python;
#[cfg(test)]
mod tests;

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use agb_model::paths::{has_test_name, is_in_test_folder, is_lockfile_or_changelog, is_prose};

pub use self::clumps::{Clump, MAX_CLUMP, clumps, hubs};
pub use self::declaration::{Declaration, Includes, Misdeclared};
pub use self::directive::Directive;
pub use self::footprint::Footprint;
pub use self::overlaps::{Overlap, overlaps};
pub use self::path_index::PathIndex;
use self::pattern::{Pattern, fixed_start, is_glob};

/// The paths that a change can affect. They may be files, folders or globs.
pub type Closure = BTreeSet<String>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// A change to a file also affects the files that include it.
    Closure,
    NoIncludeGraph,
    /// Nothing is declared, so a change to existing source is assumed to affect its whole folder.
    Subtree,
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Closure => "closure",
            Self::NoIncludeGraph => "no-include-graph",
            Self::Subtree => "subtree",
        })
    }
}

/// How the files of one commit depend on each other.
#[derive(Debug, Clone)]
pub struct Layout {
    mode: Mode,
    /// The files that include each file.
    includers: BTreeMap<String, BTreeSet<String>>,
    generated: Vec<Pattern>,
    /// In subtree mode, every file of the commit. It is empty in the others.
    files: BTreeSet<String>,
}

impl Layout {
    /// `files` lists every file of the commit. `sources` has the text that [`Includes::search`]
    /// asks for.
    pub fn new(
        includes: &Includes,
        generated: &[String],
        files: &BTreeSet<String>,
        sources: &BTreeMap<String, String>,
    ) -> Self {
        let (mode, edges) = match includes {
            Includes::Undeclared => (Mode::Subtree, Vec::new()),
            Includes::None => (Mode::NoIncludeGraph, Vec::new()),
            Includes::Directive(directive) => (Mode::Closure, directive.edges(files, sources)),
            Includes::Python => (Mode::Closure, python::edges(files, sources)),
        };
        let mut includers = BTreeMap::<_, BTreeSet<_>>::new();
        for (includer, included) in edges {
            includers.entry(included).or_default().insert(includer.to_owned());
        }
        let files = if mode == Mode::Subtree { files.clone() } else { BTreeSet::new() };
        Self { mode, includers, files, ..Self::as_written(generated) }
    }

    /// Returns a layout in which a change to a file affects only that file.
    pub fn as_written(generated: &[String]) -> Self {
        let generated = generated.iter().map(|glob| Pattern::new(glob)).collect();
        Self {
            mode: Mode::NoIncludeGraph,
            includers: BTreeMap::new(),
            generated,
            files: BTreeSet::new(),
        }
    }

    pub fn mode(&self) -> Mode {
        self.mode
    }

    /// Returns the `written` paths and the files that include them, without those that are never
    /// held.
    pub fn closure<'a>(&self, written: impl IntoIterator<Item = &'a String>) -> Closure {
        let mut closure = Closure::new();
        for path in written
            .into_iter()
            .map(|path| pattern::normalize(path))
            .filter(|path| self.is_held(path))
        {
            let pattern = LazyCell::new(|| Pattern::new(&path));
            let start = fixed_start(&path);
            let near = self.includers.range(start.to_owned()..);
            let near = near.take_while(|(file, _)| file.starts_with(start));
            let includers = near.filter(|(file, _)| pattern.covers(file)).flat_map(|(_, by)| by);
            closure.extend(includers.filter(|file| self.is_held(file)).cloned());
            closure.insert(path);
        }
        closure
    }

    /// Returns what a running clump holds: its declared `closure`, the files that it has `changed`,
    /// and the files that include those.
    pub fn footprint(&self, closure: &Closure, changed: &BTreeSet<String>) -> Footprint {
        self.planned_footprint(closure, &Closure::new(), changed)
    }

    /// Returns the same together with `planned`, the closure of the files that a planner has named.
    /// A planner has read the code, so its files are not taken to stand for their folders.
    pub fn planned_footprint(
        &self,
        declared: &Closure,
        planned: &Closure,
        changed: &BTreeSet<String>,
    ) -> Footprint {
        let changed = changed.iter().filter(|file| self.is_held(file));
        let includers = changed.clone().filter_map(|file| self.includers.get(file)).flatten();
        let exact = changed.chain(includers.filter(|file| self.is_held(file)));
        let spreads = |path: &str| !planned.contains(path) && self.affects_its_folder(path);
        Footprint::new(&(declared | planned), exact, spreads)
    }

    /// Returns a footprint of just these files, whatever the mode.
    pub fn exactly(&self, files: &BTreeSet<String>) -> Footprint {
        Footprint::new(&Closure::new(), files.iter().filter(|file| self.is_held(file)), |_| false)
    }

    /// Nothing includes a test, prose or a file that does not exist yet, so those reach no further.
    fn affects_its_folder(&self, path: &str) -> bool {
        let inside = format!("{path}/");
        let is_folder = || {
            self.files.range(inside.clone()..).next().is_some_and(|file| file.starts_with(&inside))
        };
        self.mode == Mode::Subtree
            && !(is_in_test_folder(&inside) || has_test_name(path) || is_prose(path))
            && (is_glob(path) || self.files.contains(path) || is_folder())
    }

    fn is_held(&self, path: &str) -> bool {
        !is_lockfile_or_changelog(path) && !self.generated.iter().any(|glob| glob.covers(path))
    }
}

/// Returns the folder that `path` is in. The repository's root is the empty string.
fn folder_of(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

/// Resolves `path` relative to `folder`. Returns `None` if it leaves the repository.
fn resolve(folder: &str, path: &str) -> Option<String> {
    let mut parts = Vec::new();
    for part in folder.split('/').chain(path.split('/')) {
        match part {
            "" | "." => {}
            ".." => _ = parts.pop()?,
            name => parts.push(name),
        }
    }
    Some(parts.join("/"))
}
