//! The files of one commit, by paths that cannot leave it.

use std::collections::BTreeSet;
use std::ops::Bound;

use agb_git::Mirror;
use agb_model::Commit;
use anyhow::Result;

const MAX_LINKS: usize = 8;

pub(crate) struct Files {
    mirror: Mirror,
    commit: Commit,
    paths: BTreeSet<String>,
}

/// A file's text, with Unix line ends and no byte order mark.
pub(super) struct Document {
    /// The file's real path, after any link was followed.
    pub(super) path: String,
    pub(super) text: String,
}

impl Files {
    pub(super) async fn list(mirror: &Mirror, commit: &Commit) -> Result<Self> {
        let paths = mirror.files(commit).await?.into_iter().collect();
        Ok(Self { mirror: mirror.clone(), commit: commit.clone(), paths })
    }

    pub(super) fn commit(&self) -> &Commit {
        &self.commit
    }

    pub(super) fn paths(&self) -> impl Iterator<Item = &str> {
        self.paths.iter().map(String::as_str)
    }

    pub(crate) fn has(&self, path: &str) -> bool {
        self.paths.contains(path)
    }

    pub(super) fn has_folder(&self, folder: &str) -> bool {
        self.under(folder).next().is_some()
    }

    fn under(&self, folder: &str) -> impl Iterator<Item = &str> + use<'_> {
        let start = format!("{folder}/");
        let rest = self.paths.range::<str, _>((Bound::Included(start.as_str()), Bound::Unbounded));
        rest.map(String::as_str).take_while(move |path| path.starts_with(&start))
    }

    /// Returns what the commit has at `path`, which for a link is its target.
    pub(crate) async fn content(&self, path: &str) -> Result<Option<String>> {
        match self.has(path) {
            true => self.mirror.read_file(&self.commit, path).await,
            false => Ok(None),
        }
    }

    /// Returns where `path` leads, if its content is nothing but the way to another file or folder.
    /// That is how git stores a link, and also what a checkout on Windows makes of one.
    pub(crate) fn target(&self, path: &str, content: &str) -> Option<String> {
        let target = join(folder_of(path), content).filter(|_| !content.contains('\n'))?;
        (self.has(&target) || self.has_folder(&target)).then_some(target)
    }

    pub(super) async fn read(&self, path: &str) -> Result<Option<Document>> {
        let mut path = path.to_owned();
        for _ in 0..MAX_LINKS {
            let Some(content) = self.content(&path).await? else { break };
            let Some(target) = self.target(&path, &content) else {
                let text = content.trim_start_matches('\u{feff}').replace("\r\n", "\n");
                return Ok(Some(Document { path, text }));
            };
            path = target;
        }
        Ok(None)
    }

    /// Lists the files in every folder whose path ends in one of `names`, following links. Each
    /// file comes after the folder that holds that name, and those nearest the root come first.
    pub(super) async fn inside(&self, names: &[&str]) -> Result<Vec<(String, String)>> {
        let mut found = Vec::new();
        let candidates: Vec<_> =
            self.paths().filter(|path| names.iter().any(|name| path.contains(name))).collect();
        for path in candidates {
            let padded = format!("/{path}/");
            let split = names.iter().find_map(|name| padded.split_once(&format!("/{name}/")));
            let Some((owner, rest)) = split else { continue };
            let may_be_link = rest.matches('/').count() <= 1 && !path.ends_with(".md");
            let content = if may_be_link { self.content(path).await? } else { None };
            let files = match content.and_then(|content| self.target(path, &content)) {
                Some(folder) => self.under(&folder).collect(),
                None => vec![path],
            };
            let owner = owner.trim_start_matches('/');
            found.extend(files.into_iter().map(|file| (owner.to_owned(), file.to_owned())));
        }
        found.sort_by_key(|(owner, _)| depth(owner));
        Ok(found)
    }
}

/// Returns the folder of `path`, which is empty for the root.
pub(super) fn folder_of(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

pub(super) fn depth(folder: &str) -> usize {
    folder.split_terminator('/').count()
}

/// Returns the rest of `path`, if it is `folder` or is in it.
pub(super) fn within<'a>(folder: &str, path: &'a str) -> Option<&'a str> {
    match path.strip_prefix(folder)? {
        rest if rest.is_empty() || folder.is_empty() => Some(rest),
        rest => rest.strip_prefix('/'),
    }
}

/// Returns where `relative` leads from `folder`, or `None` if that is outside the repository.
pub(super) fn join(folder: &str, relative: &str) -> Option<String> {
    if relative.starts_with(['/', '~']) {
        return None;
    }
    let mut parts = Vec::new();
    for part in folder.split('/').chain(relative.split('/')) {
        match part {
            "" | "." => {}
            ".." => _ = parts.pop()?,
            name => parts.push(name),
        }
    }
    Some(parts.join("/"))
}
