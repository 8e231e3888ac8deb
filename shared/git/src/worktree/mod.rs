//! A working tree of a mirror, in which a builder or a gate runs.
//!
//! Whatever ran there may have changed anything, the `.git` pointer and the index included. So
//! every command names the repository outright and uses an index of agb's own, of which jobs get a
//! copy. Only the files count: what a job stages or commits makes nothing tracked.

mod filters;
mod output;
mod repair;
mod strays;
mod survey;

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use agb_model::{Commit, Tree};
use anyhow::{Context, Result, bail, ensure};
use git2::{ObjectType, Oid};

pub use self::filters::Unfiltered;
pub use self::output::Untracked;
use self::survey::Survey;
use crate::command::{Git, failure, records};
use crate::{Mirror, disk};

const OWN_INDEX: &str = "agb-index";

/// Whatever the user's config says, the index is one file that covers the whole tree, only the
/// project says what is ignored, and no conflict is resolved from memory.
const SETTINGS: &str = "'core.ignoreStat=false' 'core.sparseCheckout=false' \
                        'core.excludesFile=/dev/null' \
                        'core.splitIndex=false' 'rerere.enabled=false'";

/// Git matches each file with each path that it is given, so with more it is quicker with none.
const MAX_NAMED: usize = 32;

pub struct Worktree {
    mirror: Mirror,
    path: PathBuf,
    git_dir: PathBuf,
    occasion: String,
}

pub struct Stored {
    pub tree: Tree,
    /// The secret files that it leaves out although the project does not ignore them.
    pub secrets: Vec<String>,
    /// The files whose changes it leaves out, because their filter does not work here.
    pub unfiltered: Vec<Unfiltered>,
}

/// What becomes of the secret files that the project ignores.
#[derive(Clone, Copy, PartialEq)]
enum IgnoredSecrets {
    Keep,
    Remove,
}

impl Worktree {
    /// Registers a new worktree at `path`. It is empty until its first `reset`.
    pub async fn create(mirror: &Mirror, path: &Path, commit: &Commit) -> Result<Self> {
        let is_free = path.symlink_metadata().is_err()
            || fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none());
        ensure!(is_free, "there already is something at {}", path.display());
        let worktree = Self::existing(mirror, path)?;
        worktree.start_over(commit).await?;
        disk::remove(&worktree.own_index())?;
        Ok(worktree)
    }

    /// The worktree that was created at `path` earlier.
    pub fn existing(mirror: &Mirror, path: &Path) -> Result<Self> {
        path.file_name().context("a worktree needs a name")?;
        let path: PathBuf = std::path::absolute(path)?.components().collect();
        // The folder's own name need not be unique, nor one that git allows in a ref.
        let name = Oid::hash_object(ObjectType::Blob, path.as_os_str().as_bytes())?;
        let git_dir = mirror.path().join("worktrees").join(name.to_string());
        let occasion = format!("{:?}", std::time::SystemTime::now());
        Ok(Self { mirror: mirror.clone(), path, git_dir, occasion })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// A folder beside the worktree for what its jobs keep outside it, such as their home. It is
    /// removed with the worktree.
    pub fn annex(&self) -> PathBuf {
        self.path.with_file_name("annex").join(self.path.file_name().unwrap_or_default())
    }

    /// Differs each time that the worktree is taken up.
    pub fn occasion(&self) -> &str {
        &self.occasion
    }

    pub fn mirror(&self) -> &Mirror {
        &self.mirror
    }

    /// The folder in the mirror that holds this worktree's HEAD and index.
    pub fn git_dir(&self) -> &Path {
        &self.git_dir
    }

    /// Makes the tree exactly `commit`, apart from ignored files and set-up output.
    /// Untracked secret files go even if they are ignored, so every ticket starts with this.
    pub async fn reset(&self, commit: &Commit) -> Result<()> {
        self.restore(commit, commit, IgnoredSecrets::Remove).await
    }

    /// A quicker `reset`, for a tree in which nothing has run since it was reset to `earlier`.
    pub async fn advance(&self, earlier: &Commit, commit: &Commit) -> Result<()> {
        let changed = self.mirror.files_between(earlier, commit).await?;
        // A cache that is no longer ignored would pass for the ticket's work.
        if changed.iter().any(|file| file.ends_with(".gitignore")) {
            return self.reset(commit).await;
        }
        self.start_over(commit).await?;
        if !changed.is_empty() {
            self.git("read-tree").args(["--reset", "-u", commit.as_str()]).run().await?;
        }
        self.share_index()
    }

    /// Makes the tree exactly `work`, as staged changes on top of `base`. Ignored files stay, even a
    /// secret one such as the `.env` that this ticket's set-up wrote.
    pub async fn stage(&self, base: &Commit, work: &Commit) -> Result<()> {
        ensure!(self.mirror.has(work).await?, "the mirror has no commit {work}");
        self.restore(base, work, IgnoredSecrets::Keep).await
    }

    /// Applies what `commit` changed, and returns the files that it left with conflicts.
    pub async fn apply(&self, commit: &Commit) -> Result<Vec<String>> {
        let pick = self.git("cherry-pick").args(["--no-commit", commit.as_str()]);
        let output = pick.output().await?;
        self.share_index()?;
        if output.status.success() {
            return Ok(Vec::new());
        }
        let unmerged = self.git("diff-files").args(["-z", "--name-only", "--diff-filter=U"]);
        let unmerged = unmerged.bytes().await?;
        let files: Vec<_> =
            records(&unmerged).map(|it| String::from_utf8_lossy(it).into()).collect();
        if files.is_empty() { Err(failure("cherry-pick", &output)) } else { Ok(files) }
    }

    /// Stores everything in the tree, except changes to `base` that cannot be filtered, and untracked
    /// files that are ignored, set-up output, or named like a secret and not `is_wanted`.
    pub async fn snapshot(
        &self,
        base: &Commit,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<Stored> {
        ensure!(self.own_index().exists(), "{} was never checked out", self.path.display());
        self.relink()?;
        let Survey { changed, racy, links, .. } = self.survey().await?;
        let suspects = [changed, racy].concat();
        if !suspects.is_empty() {
            // Git refuses to be given a path that leads through a link.
            let named = Some(suspects).filter(|it| it.len() <= MAX_NAMED && links.is_empty());
            let add = self.git("add").env("GIT_LITERAL_PATHSPECS", "1").args(["--update", "--"]);
            add.args(named.into_iter().flatten()).run().await?;
        }

        let (mut untracked, mut new) = (self.untracked().await?, Vec::new());
        let secrets = untracked
            .extract_if(.., |file| strays::is_secret(file) && !is_wanted(&file.to_string_lossy()));
        let secrets = secrets.map(|file| file.to_string_lossy().into_owned()).collect();
        for file in untracked {
            new.extend([file.as_os_str().as_bytes(), b"\0"].concat());
        }
        if !new.is_empty() {
            let options = ["--add", "--remove", "--replace", "-z", "--stdin"];
            self.git("update-index").args(options).input(new).run().await?;
        }
        let mut tree = self.git("write-tree").text().await?.parse()?;
        let unfiltered = self.withhold_unfiltered(base, &tree).await?;
        if !unfiltered.is_empty() {
            tree = self.git("write-tree").text().await?.parse()?;
        }
        self.share_index()?;
        Ok(Stored { tree, secrets, unfiltered })
    }

    /// The files that have changed since the last `reset`, `stage` or `snapshot`. This only reads,
    /// so it is safe while a job runs.
    pub async fn touched(&self) -> Result<Vec<String>> {
        let list =
            self.git("ls-files").args(["-z", "--modified", "--others", "--exclude-standard"]);
        let list = list.args(self.ignore_output()).bytes().await?;
        Ok(records(&list).map(|file| String::from_utf8_lossy(file).into()).collect())
    }

    pub async fn remove(self) -> Result<()> {
        for folder in [self.annex(), self.path.clone()] {
            tokio::task::spawn_blocking(move || disk::remove(&folder)).await??;
        }
        let _turn = self.mirror.registration_turn().await;
        // First, so that git no longer looks at the rest.
        disk::remove(&self.git_dir.join("gitdir"))?;
        Ok(disk::remove(&self.git_dir)?)
    }

    async fn restore(&self, head: &Commit, files: &Commit, secrets: IgnoredSecrets) -> Result<()> {
        self.start_over(head).await?;
        if let Err(error) = self.check_out(files, secrets).await {
            tracing::debug!("checking {} out afresh: {error:#}", self.path.display());
            let path = self.path.clone();
            tokio::task::spawn_blocking(move || disk::open_up_folders(&path)).await??;
            disk::remove(&self.own_index())?;
            self.check_out(files, secrets).await?;
        }
        self.share_index()
    }

    async fn check_out(&self, commit: &Commit, secrets: IgnoredSecrets) -> Result<()> {
        let read_tree = |how| self.git("read-tree").args([how, "-u", commit.as_str()]).run();
        // A merge looks at no file that it leaves alone, and refuses to lose a change.
        let merged = match read_tree("-m").await {
            Ok(()) => Some(self.survey().await?).filter(|survey| survey.changed.is_empty()),
            Err(_) => None,
        };
        let survey = match merged {
            Some(survey) => survey,
            None => {
                read_tree("--reset").await?;
                self.survey().await?
            }
        };
        // Git finds the files unchanged through such a link, and then cleans the link away.
        if let Some(link) = survey.links.first() {
            bail!("{} is a link, and should be a folder", link.display());
        }
        if survey.has_strays { self.clean(secrets).await } else { Ok(()) }
    }

    async fn clean(&self, secrets: IgnoredSecrets) -> Result<()> {
        loop {
            let reveal = (secrets == IgnoredSecrets::Remove).then(strays::reveal_secrets);
            let clean = self.git("clean").arg("-ffd").args(reveal.into_iter().flatten());
            let removed = clean.args(self.ignore_output()).text().await?;
            // What an untracked ignore file hid would otherwise pass for the next ticket's work.
            if !removed.contains(".gitignore") {
                return Ok(());
            }
        }
    }

    /// The untracked files that are neither ignored nor set-up output.
    ///
    /// It dissolves any repository among them, which would be committed as a bare pointer with
    /// none of its files, and whose config could name filters for git to run.
    async fn untracked(&self) -> Result<Vec<PathBuf>> {
        loop {
            let list = self.git("ls-files").args(["-z", "--others", "--exclude-standard"]);
            let list = list.args(self.ignore_output()).bytes().await?;
            // Git lists every file, except that it names a nested repository by its folder.
            let (folders, files): (Vec<_>, _) = records(&list).partition(|it| it.ends_with(b"/"));
            let path = |bytes| PathBuf::from(OsStr::from_bytes(bytes));
            let nested = folders.into_iter().map(|it| self.path.join(path(it)).join(".git"));
            let nested: Vec<_> = nested.filter(|git_dir| git_dir.exists()).collect();
            if nested.is_empty() {
                return Ok(files.into_iter().map(path).collect());
            }
            nested.iter().try_for_each(|git_dir| disk::remove(git_dir))?;
        }
    }

    /// Gives the git commands of jobs the same view as agb's.
    fn share_index(&self) -> Result<()> {
        let draft = self.git_dir.join("index.lock");
        disk::copy_index(&self.own_index(), &draft)?;
        Ok(fs::rename(draft, self.git_dir.join("index"))?)
    }

    fn own_index(&self) -> PathBuf {
        self.git_dir.join(OWN_INDEX)
    }

    fn git(&self, subcommand: &'static str) -> Git {
        Git::new(&self.path, subcommand)
            .env("GIT_DIR", &self.git_dir)
            .env("GIT_WORK_TREE", &self.path)
            .env("GIT_INDEX_FILE", self.own_index())
            .env("GIT_CONFIG_PARAMETERS", SETTINGS)
    }
}
