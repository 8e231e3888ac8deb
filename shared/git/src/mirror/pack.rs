//! Moving commits between two mirrors as packs that hold only what the receiver lacks.
//!
//! A pack enters a mirror whole or not at all, so a mirror that has a commit has its files too.

use std::fs::{self, File};
use std::io::Seek;
use std::path::Path;

use agb_model::Commit;
use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::{Mirror, oid};
use crate::disk;

/// The prefix of the folders in which packs wait until they have been checked.
pub(super) const INCOMING: &str = "agb-incoming-";

/// Commits on their way to another mirror.
pub struct Pack {
    /// The objects, in a file with no name. It is empty if the receiver lacks nothing.
    pub data: File,
    /// The commits whose parents the sender does not have, if it is a shallow clone.
    pub shallow: Vec<Commit>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Trust {
    /// The pack has the owner's history, which is accepted as it is. Old commits are often slightly
    /// malformed.
    Source,
    /// The pack has new work. Every object must be well formed and lead only to objects that exist.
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
            let mut revisions = lines(wanted);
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

    /// Stores a pack durably if it brings all of `expected`, and otherwise changes nothing.
    pub async fn unpack(&self, mut pack: Pack, expected: &[Commit], trust: Trust) -> Result<()> {
        const INCOMPLETE: &str = "the pack does not hold the commit that it was sent for";
        if pack.data.metadata()?.len() == 0 {
            ensure!(self.known_of(expected).await?.len() == expected.len(), INCOMPLETE);
            return Ok(());
        }
        let incoming = self.incoming_folder("../objects")?;
        let incoming = incoming.path();

        let new_ends = match trust {
            Trust::Source => self.shallow_commits_with(&pack.shallow).await?,
            Trust::Work => None,
        };
        let shallow = if new_ends.is_some() { incoming } else { self.path() }.join("shallow");
        if let Some(ends) = &new_ends {
            disk::put(&shallow, lines(ends).as_bytes())?;
        }
        let git = |subcommand| {
            let git = self.git(subcommand).env("GIT_OBJECT_DIRECTORY", incoming);
            git.env("GIT_SHALLOW_FILE", &shallow)
        };

        pack.data.rewind()?;
        let index = git("index-pack").args(["--stdin", "--fix-thin"]);
        let index = index.args((trust == Trust::Work).then_some("--strict"));
        index.stdin(pack.data).run().await.context("the pack was not accepted")?;
        match trust {
            // `--strict` has followed each link to an object of the pack's or the mirror's.
            Trust::Work => ensure!(has_commits(incoming, expected)?, INCOMPLETE),
            Trust::Source => {
                let walk = git("rev-list").args(["--objects", "--quiet", "--stdin"]);
                let walk = walk.args(["--not", "--glob=refs/agb/*"]).input(lines(expected));
                walk.run().await.context(INCOMPLETE)?;
            }
        }

        // The shallow list is stored first, or a crash could leave commits whose parents are
        // missing for no known reason.
        if new_ends.is_some() {
            fs::rename(shallow, self.path().join("shallow"))?;
            File::open(self.path())?.sync_all()?;
            self.close_handles();
        }
        self.admit(&incoming.join("pack"))
    }

    /// A temporary folder for objects, which also sees those in the folders that `alternates` lists.
    pub(crate) fn incoming_folder(&self, alternates: &str) -> Result<TempDir> {
        let incoming = tempfile::Builder::new().prefix(INCOMING).tempdir_in(self.path())?;
        fs::create_dir(incoming.path().join("pack"))?;
        fs::create_dir(incoming.path().join("info"))?;
        fs::write(incoming.path().join("info/alternates"), format!("{alternates}\n"))?;
        Ok(incoming)
    }

    fn admit(&self, folder: &Path) -> Result<()> {
        let packs = self.path().join("objects/pack");
        let mut files = fs::read_dir(folder)?.collect::<Result<Vec<_>, _>>()?;
        // A pack counts from the moment that its index is there.
        files.sort_by_key(|file| {
            file.path().extension().is_some_and(|extension| extension == "idx")
        });
        for file in files {
            fs::rename(file.path(), packs.join(file.file_name()))?;
        }
        Ok(File::open(packs)?.sync_all()?)
    }

    /// Which of `commits` the mirror has.
    pub async fn known_of(&self, commits: &[Commit]) -> Result<Vec<Commit>> {
        let mut commits = commits.to_vec();
        self.with_repo(move |repo| {
            commits
                .retain(|commit| oid(commit.as_str()).is_ok_and(|id| repo.find_commit(id).is_ok()));
            Ok(commits)
        })
        .await
    }

    pub(crate) fn shallow_commits(&self) -> Result<Vec<Commit>> {
        let path = self.path().join("shallow");
        let list = if path.exists() { fs::read_to_string(path)? } else { String::new() };
        Ok(list.lines().map(str::parse).collect::<Result<_, _>>()?)
    }

    /// The shallow boundary once a sender's is added, or `None` if that changes nothing. A boundary
    /// commit stays even if the sender has gone deeper, since it sends nothing from behind a known
    /// commit.
    async fn shallow_commits_with(&self, senders: &[Commit]) -> Result<Option<Vec<Commit>>> {
        let ends = self.shallow_commits()?;
        let known = self.known_of(senders).await?;
        let new = senders.iter().filter(|commit| !ends.contains(commit) && !known.contains(commit));
        let new: Vec<_> = new.cloned().collect();
        Ok((!new.is_empty()).then(|| [ends, new].concat()))
    }
}

fn has_commits(objects: &Path, commits: &[Commit]) -> Result<bool> {
    let store = git2::Odb::new()?;
    store.add_disk_alternate(objects.to_str().context("its path is not UTF-8")?)?;
    let kind = |commit: &Commit| Some(store.read_header(oid(commit.as_str()).ok()?).ok()?.1);
    Ok(commits.iter().all(|commit| kind(commit) == Some(git2::ObjectType::Commit)))
}

fn lines(commits: &[Commit]) -> String {
    commits.iter().map(|commit| format!("{commit}\n")).collect()
}
