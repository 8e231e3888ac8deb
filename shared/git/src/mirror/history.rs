//! Reading commits, and making new ones without a working tree.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use agb_model::{Commit, Identity, Tree};
use anyhow::{Result, ensure};
use git2::{ErrorCode, FileMode, Index, Repository, Signature, TreeEntry};

use super::{Mirror, oid, trees};

/// One commit of a branch.
pub struct LogEntry {
    pub commit: Commit,
    pub parents: Vec<Commit>,
    pub message: String,
}

impl Mirror {
    pub async fn commit(
        &self,
        tree: &Tree,
        parent: &Commit,
        author: &Identity,
        message: &str,
    ) -> Result<Commit> {
        self.commit_with_parents(tree, &[parent], author, message).await
    }

    pub async fn commit_with_parents(
        &self,
        tree: &Tree,
        parents: &[&Commit],
        author: &Identity,
        message: &str,
    ) -> Result<Commit> {
        let tree = oid(tree.as_str())?;
        let parents: Vec<_> = parents.iter().map(|parent| oid(parent.as_str())).collect();
        let author = author.clone();
        let message = message.to_owned();
        self.with_repo(move |repo| {
            let author = Signature::now(&author.name, &author.email)?;
            let tree = repo.find_tree(tree)?;
            let parents = parents.into_iter().map(|parent| Ok(repo.find_commit(parent?)?));
            let parents = parents.collect::<Result<Vec<_>>>()?;
            let parents: Vec<_> = parents.iter().collect();
            let commit = repo.commit(None, &author, &author, &message, &tree, &parents)?;
            Ok(commit.to_string().parse()?)
        })
        .await
    }

    /// Makes a commit with the author, the time and the message of `original`. The same arguments
    /// give the same commit in any mirror.
    pub async fn copy(&self, original: &Commit, tree: &Tree, parent: &Commit) -> Result<Commit> {
        let (tree, parent) = (oid(tree.as_str())?, oid(parent.as_str())?);
        self.with_commit(original, move |repo, original| {
            let author = original.author();
            let message = lossy(original.message_bytes());
            let (tree, parent) = (repo.find_tree(tree)?, repo.find_commit(parent)?);
            let copy = repo.commit(None, &author, &author, &message, &tree, &[&parent])?;
            Ok(copy.to_string().parse()?)
        })
        .await
    }

    /// Makes a commit that has only a message, with no files and no parent.
    pub async fn note(&self, message: String) -> Result<Commit> {
        self.with_repo(move |repo| {
            let agb = Signature::now("agb", "agb@localhost")?;
            let tree = repo.treebuilder(None)?.write()?;
            Ok(repo
                .commit(None, &agb, &agb, &message, &repo.find_tree(tree)?, &[])?
                .to_string()
                .parse()?)
        })
        .await
    }

    pub async fn tree_of(&self, commit: &Commit) -> Result<Tree> {
        self.with_commit(commit, |_, commit| Ok(commit.tree_id().to_string().parse()?)).await
    }

    pub async fn author_of(&self, commit: &Commit) -> Result<Identity> {
        self.with_commit(commit, |_, commit| {
            let author = commit.author();
            Ok(Identity { name: lossy(author.name_bytes()), email: lossy(author.email_bytes()) })
        })
        .await
    }

    /// Who has both written and committed `commit`, unless those are two people or it is a merge.
    pub async fn sole_maker_of(&self, commit: &Commit) -> Result<Option<String>> {
        self.with_commit(commit, |_, commit| {
            let author = commit.author();
            let is_own = commit.parent_count() == 1
                && author.email_bytes() == commit.committer().email_bytes();
            Ok(is_own.then(|| lossy(author.name_bytes())))
        })
        .await
    }

    /// The trailers with which one commit credits all who made those that `head` has and `base` lacks.
    pub async fn credits(&self, head: &Commit, base: &Commit) -> Result<BTreeSet<String>> {
        let format = "--format=Co-authored-by: %an <%ae>%n%(trailers:key=Co-authored-by,key=Signed-off-by,unfold)";
        let options = ["--no-show-signature", "--no-merges", format, &format!("{base}..{head}")];
        let log = self.git("log").args(options).text().await?;
        Ok(log.lines().filter(|line| !line.is_empty()).map(Into::into).collect())
    }

    /// The path of every file in `commit`.
    pub async fn files(&self, commit: &Commit) -> Result<Vec<String>> {
        self.with_commit(commit, |_, commit| {
            let mut index = Index::new()?;
            index.read_tree(&commit.tree()?)?;
            Ok(index.iter().map(|entry| lossy(&entry.path)).collect())
        })
        .await
    }

    pub async fn parent_of(&self, commit: &Commit) -> Result<Commit> {
        self.with_commit(commit, |_, commit| Ok(commit.parent_id(0)?.to_string().parse()?)).await
    }

    /// The last `count` commits up to `tip` by first parent, newest first. A commit with no parent
    /// is no change, and is left out.
    pub async fn last_changes(&self, tip: &Commit, count: usize) -> Result<Vec<Commit>> {
        self.with_commit(tip, move |_, tip| {
            let line = std::iter::successors(Some(tip.clone()), |commit| commit.parent(0).ok());
            let changes = line.take_while(|commit| commit.parent(0).is_ok()).take(count);
            changes.map(|commit| Ok(commit.id().to_string().parse()?)).collect()
        })
        .await
    }

    /// The commits from `head` down that `base` lacks, by first parent, newest first.
    pub async fn log_beyond(&self, head: &Commit, base: &Commit) -> Result<Vec<LogEntry>> {
        let (head, base) = (oid(head.as_str())?, oid(base.as_str())?);
        self.with_repo(move |repo| {
            let mut walk = repo.revwalk()?;
            walk.push(head)?;
            walk.hide(base)?;
            let beyond = walk.collect::<Result<BTreeSet<_>, _>>()?;
            let line = std::iter::successors(Some(repo.find_commit(head)?), |at| at.parent(0).ok());
            let mut entries = Vec::new();
            for commit in line.take_while(|commit| beyond.contains(&commit.id())) {
                let parents = commit.parent_ids().map(|parent| parent.to_string().parse());
                let parents = parents.collect::<Result<_, _>>()?;
                entries.push(LogEntry {
                    commit: commit.id().to_string().parse()?,
                    parents,
                    message: lossy(commit.message_bytes()),
                });
            }
            Ok(entries)
        })
        .await
    }

    /// Whether `commit` is `tip`, or in its history.
    pub async fn is_in(&self, commit: &Commit, tip: &Commit) -> Result<bool> {
        let (commit, tip) = (oid(commit.as_str())?, oid(tip.as_str())?);
        self.with_repo(move |repo| Ok(commit == tip || repo.graph_descendant_of(tip, commit)?))
            .await
    }

    /// The latest commit that both have in their history.
    pub async fn fork_point(&self, a: &Commit, b: &Commit) -> Result<Commit> {
        let (a, b) = (oid(a.as_str())?, oid(b.as_str())?);
        self.with_repo(move |repo| Ok(repo.merge_base(a, b)?.to_string().parse()?)).await
    }

    pub async fn message_of(&self, commit: &Commit) -> Result<String> {
        self.with_commit(commit, |_, commit| Ok(lossy(commit.message_bytes()))).await
    }

    /// The text of a file in `commit`, if it has one at `path`.
    pub async fn read_file(&self, commit: &Commit, path: &str) -> Result<Option<String>> {
        let path = path.to_owned();
        self.with_commit(commit, move |repo, commit| {
            match commit.tree()?.get_path(Path::new(&path)) {
                Err(error) if error.code() == ErrorCode::NotFound => Ok(None),
                entry => Ok(repo.find_blob(entry?.id()).ok().map(|blob| lossy(blob.content()))),
            }
        })
        .await
    }

    /// The tree of `commit` with `text` in the file at `path`. A link at
    /// `path` is followed once, as from AGENTS.md to another guide.
    pub async fn tree_with_text(&self, commit: &Commit, path: &str, text: String) -> Result<Tree> {
        let mut path = PathBuf::from(path);
        self.with_commit(commit, move |repo, commit| {
            let tree = commit.tree()?;
            let is_link = |entry: &TreeEntry| entry.filemode() == i32::from(FileMode::Link);
            if let Some(link) = tree.get_path(&path).ok().filter(is_link) {
                let target = path.with_file_name(lossy(repo.find_blob(link.id())?.content()));
                let parts = target.components().filter(|part| *part != Component::CurDir);
                let target: PathBuf = parts.collect();
                let is_file = tree
                    .get_path(&target)
                    .is_ok_and(|entry| entry.filemode() == i32::from(FileMode::Blob));
                ensure!(is_file, "{} is a link to no file of the repository", path.display());
                path = target;
            }
            let blob = (repo.blob(text.as_bytes())?, FileMode::Blob);
            Ok(trees::graft(repo, Some(tree.id()), &path, blob)?.to_string().parse()?)
        })
        .await
    }

    /// The newest commit with `line` in its message, in the history of `tip` that `since` lacks.
    pub async fn find_line(
        &self,
        line: String,
        tip: &Commit,
        since: &Commit,
    ) -> Result<Option<Commit>> {
        let (tip, since) = (oid(tip.as_str())?, oid(since.as_str())?);
        self.with_repo(move |repo| {
            let mut walk = repo.revwalk()?;
            walk.push(tip)?;
            walk.hide(since)?;
            for commit in walk {
                let commit = repo.find_commit(commit?)?;
                if lossy(commit.message_bytes()).lines().any(|found| found.trim_end() == line) {
                    return Ok(Some(commit.id().to_string().parse()?));
                }
            }
            Ok(None)
        })
        .await
    }

    /// The messages in the history of `tip` that have `text` in them, newest first.
    pub async fn messages_with(&self, text: &str, tip: &Commit) -> Result<Vec<(Commit, String)>> {
        let plain = ["--no-show-signature", "--encoding=UTF-8", "-z", "--format=%H %B"];
        let log = self.git("log").args(plain).arg("--fixed-strings");
        let log = log.args([&format!("--grep={text}"), tip.as_str()]).text().await?;
        let commits = log.split('\0').filter_map(|record| record.split_once(' '));
        commits.map(|(commit, message)| Ok((commit.parse()?, message.to_owned()))).collect()
    }

    pub(crate) async fn with_commit<T: Send + 'static>(
        &self,
        commit: &Commit,
        work: impl FnOnce(&Repository, &git2::Commit) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let commit = oid(commit.as_str())?;
        self.with_repo(move |repo| work(repo, &repo.find_commit(commit)?)).await
    }
}

pub(super) fn lossy(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
