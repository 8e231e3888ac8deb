//! Compares and merges trees at a cost that depends only on what has changed. libgit2 reads every
//! folder for either job, even those that are the same on both sides.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::Result;
use git2::{Diff, DiffOptions, Index, IndexEntry, IndexTime, ObjectType, Oid, Repository, Tree};
use git2::{FileMode, TreeEntry};

/// A file, a link or a submodule.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Leaf {
    pub(crate) id: Oid,
    pub(crate) mode: i32,
}

/// A path that has different leaves in two trees.
#[derive(Debug)]
pub(crate) struct Difference {
    pub(crate) path: Vec<u8>,
    pub(crate) old: Option<Leaf>,
    pub(crate) new: Option<Leaf>,
}

impl Leaf {
    fn of(entry: &TreeEntry) -> Option<Self> {
        (!is_folder(entry)).then(|| Self { id: entry.id(), mode: entry.filemode() })
    }

    /// Whether it is neither a link nor a submodule.
    pub(crate) fn is_file(self) -> bool {
        [FileMode::Blob, FileMode::BlobExecutable].map(i32::from).contains(&self.mode)
    }
}

impl Difference {
    pub(crate) fn path(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.path))
    }
}

/// Makes a copy of `tree` with the object `id` at `path`, replacing whatever was there or on the
/// way to it.
pub(crate) fn graft(
    repo: &Repository,
    tree: Option<Oid>,
    path: &Path,
    (id, mode): (Oid, FileMode),
) -> Result<Oid> {
    let mut parts = path.iter();
    let Some(name) = parts.next() else { return Ok(id) };
    let tree = tree.map(|tree| repo.find_tree(tree)).transpose()?;
    let mut builder = repo.treebuilder(tree.as_ref())?;
    let below = builder.get(name)?.filter(is_folder).map(|folder| folder.id());
    let own_mode = if parts.clone().next().is_some() { FileMode::Tree } else { mode };
    builder.insert(name, graft(repo, below, parts.as_path(), (id, mode))?, own_mode.into())?;
    Ok(builder.write()?)
}

/// Lists the differences between two trees, in the order of their paths.
pub(crate) fn compare(repo: &Repository, old: Oid, new: Oid) -> Result<Vec<Difference>> {
    let mut found = Vec::new();
    let mut unvisited = vec![(Vec::new(), [Some(old), Some(new)])];
    while let Some((folder, ids)) = unvisited.pop() {
        let [old, new] = ids.map(|id| id.map(|id| repo.find_tree(id)).transpose());
        let sides = [old?, new?];
        let entries = sides.iter().flatten().flatten();
        for name in entries.map(|entry| entry.name_bytes().to_vec()).collect::<BTreeSet<_>>() {
            let entries = sides.each_ref().map(|side| side.as_ref()?.get_name_bytes(&name));
            let [old, new] = entries.each_ref().map(|entry| Leaf::of(entry.as_ref()?));
            let folders = entries.map(|entry| entry.filter(is_folder).map(|entry| entry.id()));
            if old != new {
                found.push(Difference { path: [&folder[..], &name].concat(), old, new });
            }
            if folders[0] != folders[1] {
                unvisited.push(([&folder[..], &name, b"/"].concat(), folders));
            }
        }
    }
    found.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(found)
}

/// Turns the differences into a libgit2 diff, which can give their text.
pub(crate) fn diff<'r>(
    repo: &'r Repository,
    differences: &[Difference],
    options: &mut DiffOptions,
) -> Result<Diff<'r>> {
    let (mut before, mut after) = (Index::new()?, Index::new()?);
    for Difference { path, old, new } in differences {
        old.map(|leaf| before.add(&index_entry(path, leaf))).transpose()?;
        new.map(|leaf| after.add(&index_entry(path, leaf))).transpose()?;
    }
    Ok(repo.diff_index_to_index(&before, &after, Some(options))?)
}

/// Applies the differences to `tree`. It gives `None` if that needs a real merge, because `tree`
/// has changed one of their paths too, or a file and a folder would collide.
pub(crate) fn apply(repo: &Repository, differences: &[Difference], tree: &Tree) -> Option<Oid> {
    let mut update = git2::build::TreeUpdateBuilder::new();
    for Difference { path, old, new } in differences {
        let path = Path::new(OsStr::from_bytes(path));
        let is_file = |folder| tree.get_path(folder).is_ok_and(|entry| !is_folder(&entry));
        if tree.get_path(path).ok().map(|entry| Leaf::of(&entry)) != old.map(Some)
            || path.ancestors().skip(1).any(is_file)
        {
            return None;
        }
        match new {
            Some(Leaf { id, mode }) => {
                let modes = [FileMode::Blob, FileMode::BlobExecutable, FileMode::Link];
                update.upsert(
                    path,
                    *id,
                    modes.into_iter().find(|known| i32::from(*known) == *mode)?,
                )
            }
            None => update.remove(path),
        };
    }
    update.create_updated(repo, tree).ok()
}

fn is_folder(entry: &TreeEntry) -> bool {
    entry.kind() == Some(ObjectType::Tree)
}

pub(crate) fn index_entry(path: &[u8], Leaf { id, mode }: Leaf) -> IndexEntry {
    IndexEntry {
        ctime: IndexTime::new(0, 0),
        mtime: IndexTime::new(0, 0),
        dev: 0,
        ino: 0,
        mode: mode.cast_unsigned(),
        uid: 0,
        gid: 0,
        file_size: 0,
        id,
        flags: 0,
        flags_extended: 0,
        path: path.to_vec(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// These names sort differently as files and as folders.
    const NAMES: [&str; 4] = ["a", "a.b", "a0", "b"];

    /// Makes a copy of `from` with a few paths written or removed. A new path replaces what is in
    /// its way.
    fn vary(repo: &Repository, from: Oid, dice: &mut fastrand::Rng) -> Oid {
        let mut index = Index::new().unwrap();
        index.read_tree(&repo.find_tree(from).unwrap()).unwrap();
        for _ in 0..dice.usize(1..4) {
            let parts = (0..dice.usize(1..4)).map(|_| dice.choice(NAMES).unwrap());
            let path = parts.collect::<Vec<_>>().join("/");
            let doomed =
                dice.choice(index.iter().collect::<Vec<_>>()).filter(|_| dice.u8(..3) == 0);
            let meets = |a: &[u8], b: &[u8]| a.starts_with(&[b, b"/"].concat());
            for gone in index.iter().map(|entry| entry.path).collect::<Vec<_>>() {
                if meets(&gone, path.as_bytes())
                    || meets(path.as_bytes(), &gone)
                    || doomed.as_ref().is_some_and(|entry| entry.path == gone)
                {
                    index.remove_path(Path::new(OsStr::from_bytes(&gone))).unwrap();
                }
            }
            let id = repo.blob(format!("{}\n", dice.u8(..6)).as_bytes()).unwrap();
            let mode = dice.choice([0o100_644, 0o100_644, 0o100_755, 0o120_000]).unwrap();
            index.add(&index_entry(path.as_bytes(), Leaf { id, mode })).unwrap();
        }
        index.write_tree_to(repo).unwrap()
    }

    fn text(diff: &Diff) -> String {
        let patch = |at| git2::Patch::from_diff(diff, at).unwrap().unwrap().to_buf().unwrap();
        (0..diff.deltas().len()).map(|at| patch(at).as_str().unwrap().to_owned()).collect()
    }

    #[test]
    fn it_agrees_with_libgit2_on_random_trees() {
        let dir = tempfile::tempdir().unwrap();
        let repo = &Repository::init_bare(dir.path()).unwrap();
        let (dice, mut applied) = (&mut fastrand::Rng::with_seed(1), 0);
        let mut base = repo.treebuilder(None).unwrap().write().unwrap();
        for _ in 0..1500 {
            base = vary(repo, base, dice);
            let ids = [base, vary(repo, base, dice), vary(repo, base, dice)];
            let [before, ours, theirs] = ids.map(|id| repo.find_tree(id).unwrap());
            let differences = compare(repo, before.id(), theirs.id()).unwrap();
            assert_eq!(
                text(&diff(repo, &differences, &mut DiffOptions::new()).unwrap()),
                text(&repo.diff_tree_to_tree(Some(&before), Some(&theirs), None).unwrap()),
            );
            if let Some(tree) = apply(repo, &differences, &ours) {
                let mut merged = repo.merge_trees(&before, &ours, &theirs, None).unwrap();
                assert_eq!(merged.write_tree_to(repo).ok(), Some(tree), "{differences:?}");
                applied += 1;
            }
        }
        assert!(applied > 300, "{applied}");
    }
}
