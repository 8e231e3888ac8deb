//! Moving commits between two mirrors as packs that hold only what the receiver lacks.
//!
//! A pack enters a mirror whole or not at all, so a mirror that has a commit has its files too.

use std::fs::{self, File};
use std::io::{Seek, Write};

use agb_model::Commit;
use anyhow::{Context, Result, ensure};

use super::{Mirror, oid};

/// Commits on their way to another mirror.
pub struct Pack {
    /// The objects, in a file with no name. It is empty if the receiver lacks nothing.
    pub data: File,
    /// The commits whose parents the sender does not have, if it is a shallow clone.
    pub shallow: Vec<Commit>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Trust {
    /// The owner's history, which is taken as it is. Old commits are often slightly malformed.
    Source,
    /// New work. Every object must be well formed and lead only to objects that exist.
    Work,
}

impl Mirror {
    /// A file for a pack that is arriving, on the mirror's own volume.
    pub fn pack_file(&self) -> Result<File> {
        Ok(tempfile::tempfile_in(self.path())?)
    }

    /// Packs `wanted` and its history, for a receiver that has `known` and its history.
    pub async fn pack(&self, wanted: &[Commit], known: &[Commit]) -> Result<Pack> {
        let mut data = self.pack_file()?;
        if wanted.iter().any(|commit| !known.contains(commit)) {
            let mut revisions: String = wanted.iter().map(|commit| format!("{commit}\n")).collect();
            for commit in self.known_of(known).await? {
                revisions += &format!("^{commit}\n");
            }
            let options = ["--quiet", "--revs", "--thin", "--delta-base-offset", "--stdout"];
            let pack = self.git("pack-objects").args(options);
            pack.input(revisions).stdout(data.try_clone()?).run().await?;
            data.rewind()?;
        }
        Ok(Pack { data, shallow: self.shallow_commits()? })
    }

    /// Stores a pack durably, and checks that it brought `expected`.
    pub async fn unpack(&self, mut pack: Pack, expected: &[Commit], trust: Trust) -> Result<()> {
        if trust == Trust::Source && pack.shallow != self.shallow_commits()? {
            self.set_shallow_commits(&pack.shallow)?;
        }
        if pack.data.metadata()?.len() > 0 {
            pack.data.rewind()?;
            let index = self.git("index-pack").args(["--stdin", "--fix-thin"]);
            let index = index.args((trust == Trust::Work).then_some("--strict"));
            index.stdin(pack.data).run().await.context("the pack was not accepted")?;
        }
        let missing = expected.len() - self.known_of(expected).await?.len();
        ensure!(missing == 0, "the pack does not hold the commit that it was sent for");
        Ok(())
    }

    async fn known_of(&self, commits: &[Commit]) -> Result<Vec<Commit>> {
        let mut commits = commits.to_vec();
        self.with_repo(move |repo| {
            commits.retain(|it| oid(it.as_str()).is_ok_and(|it| repo.find_commit(it).is_ok()));
            Ok(commits)
        })
        .await
    }

    fn shallow_commits(&self) -> Result<Vec<Commit>> {
        let path = self.path().join("shallow");
        let list = if path.exists() { fs::read_to_string(path)? } else { String::new() };
        Ok(list.lines().map(str::parse).collect::<Result<_, _>>()?)
    }

    fn set_shallow_commits(&self, commits: &[Commit]) -> Result<()> {
        let path = self.path().join("shallow");
        if commits.is_empty() {
            return Ok(fs::remove_file(path)?);
        }
        let mut list = tempfile::NamedTempFile::new_in(self.path())?;
        commits.iter().try_for_each(|commit| writeln!(list, "{commit}"))?;
        Ok(list.persist(path)?.sync_all()?)
    }
}
