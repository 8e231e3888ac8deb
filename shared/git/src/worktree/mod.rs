//! A working tree of a mirror, in which a builder or a gate runs.
//!
//! Whatever ran there may have changed anything, including its `.git`. So every command names a git
//! folder of agb's own, which is in the mirror and out of the jobs' reach, and ignores the user's
//! settings. Only the files count: what a job stages or commits makes nothing tracked.

mod filters;
mod job_git;
mod job_index;
mod output;
mod repair;
mod set_up_git;
mod store;
mod strays;
mod submodules;
mod survey;
mod untouched;

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use agb_model::Commit;
use agb_model::text::digest;
use anyhow::{Context, Result, bail, ensure};
use git2::{ObjectType, Oid};

pub use self::filters::Unfiltered;
use self::job_git::CheckedOut;
pub use self::job_git::Upstream;
pub use self::output::Untracked;
pub use self::store::Stored;
pub use self::submodules::SubmoduleEdits;
use crate::command::{Git, failure, records};
use crate::{Mirror, disk, lfs};

const OWN_INDEX: &str = "agb-index";
/// Holds a digest of the attributes under which the files were written.
const ATTRIBUTES_NOTE: &str = "agb-attributes";

pub struct Worktree {
    mirror: Mirror,
    path: PathBuf,
    /// The folder in the mirror that holds agb's own HEAD, index and notes.
    own_dir: PathBuf,
    job_git_dir: PathBuf,
    upstream: Option<Upstream>,
    use_id: String,
    state: Mutex<State>,
}

/// What has been done since this `Worktree` value was made.
#[derive(Default)]
struct State {
    checked_out: Option<CheckedOut>,
    /// The jobs' `.git/config`, as agb last wrote it.
    job_config: String,
    /// The settings that define filters. They are read only for a project that may have one.
    drivers: Vec<(String, String)>,
    /// agb's own index as it was last read, which takes long in a large repository.
    index: Option<Arc<survey::ReadIndex>>,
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
        let own_dir = mirror.path().join("worktrees").join(name.to_string());
        let use_id = format!("{:?}", std::time::SystemTime::now());
        Ok(Self {
            mirror: mirror.clone(),
            job_git_dir: path.join(".git"),
            path,
            own_dir,
            upstream: None,
            use_id,
            state: Mutex::default(),
        })
    }

    /// Sets the base that its work is for. Without one, jobs see whatever is checked out as `main`.
    pub fn following(self, upstream: Option<Upstream>) -> Self {
        Self { upstream, ..self }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// A folder beside the worktree for what its jobs keep outside it, such as their home. It is
    /// removed with the worktree.
    pub fn side_folder(&self) -> PathBuf {
        self.path.with_file_name("annex").join(self.path.file_name().unwrap_or_default())
    }

    /// A token that is different for each use of the worktree.
    pub fn use_id(&self) -> &str {
        &self.use_id
    }

    pub fn mirror(&self) -> &Mirror {
        &self.mirror
    }

    /// The git folder that jobs use.
    pub fn git_dir(&self) -> &Path {
        &self.job_git_dir
    }

    /// Makes the tree exactly `commit`, apart from ignored files and set-up output.
    /// Untracked secret files go even if they are ignored, so every ticket starts with this.
    pub async fn reset(&self, commit: &Commit) -> Result<()> {
        self.restore(commit, commit, IgnoredSecrets::Remove).await
    }

    /// Does the job of `reset` more quickly, for a tree in which nothing has run since it was reset
    /// to `earlier`.
    pub async fn advance(&self, earlier: &Commit, commit: &Commit) -> Result<()> {
        let changed = self.mirror.files_between(earlier, commit).await?;
        // A cache that is no longer ignored would be mistaken for the ticket's work.
        let changes_rules = changed
            .iter()
            .any(|file| file.ends_with(".gitignore") || file.ends_with(".gitattributes"));
        let has_submodules =
            async |commit| anyhow::Ok(!self.mirror.scan(commit).await?.gitlinks.is_empty());
        if changes_rules || has_submodules(earlier).await? || has_submodules(commit).await? {
            return self.reset(commit).await;
        }
        self.prepare_checkout(commit, commit).await?;
        if !changed.is_empty() {
            self.git("read-tree").args(["--reset", "-u", commit.as_str()]).run().await?;
        }
        self.renew_job_git().await
    }

    /// Makes the tree exactly `work`, as staged changes on top of `base`. Ignored files stay, even a
    /// secret one such as the `.env` that this ticket's set-up wrote.
    pub async fn stage(&self, base: &Commit, work: &Commit) -> Result<()> {
        ensure!(self.mirror.has(work).await?, "the mirror has no commit {work}");
        self.restore(base, work, IgnoredSecrets::Keep).await
    }

    /// Applies what `commit` changed, and returns the files that it left with conflicts.
    pub async fn apply(&self, commit: &Commit) -> Result<Vec<String>> {
        self.prepare_filters(commit).await?;
        let pick = || self.git("cherry-pick").args(["--no-commit", commit.as_str()]).output();
        let mut output = pick().await?;
        if !output.status.success() && self.differing_files("U").await?.is_empty() {
            // Git will not overwrite a file that its attributes would convert, since it seems
            // edited.
            let misjudged = self.differing_files("M").await?;
            for file in records(&misjudged) {
                disk::remove(&self.path.join(OsStr::from_bytes(file)))?;
            }
            output = pick().await?;
            // This skips the files that exist, and then exits with 1.
            self.git("checkout-index")
                .args(["-q", "-z", "--stdin"])
                .input(misjudged)
                .output()
                .await?;
        }
        self.renew_job_git().await?;
        if output.status.success() {
            return Ok(Vec::new());
        }
        let unmerged = self.differing_files("U").await?;
        let files: Vec<_> =
            records(&unmerged).map(|file| String::from_utf8_lossy(file).into()).collect();
        if files.is_empty() { Err(failure("cherry-pick", &output)) } else { Ok(files) }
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
        for folder in [self.side_folder(), self.path.clone()] {
            tokio::task::spawn_blocking(move || disk::remove(&folder)).await??;
        }
        let _lock = self.mirror.lock_worktree_list().await;
        // This file goes first, so that git no longer looks at the rest.
        disk::remove(&self.own_dir.join("gitdir"))?;
        Ok(disk::remove(&self.own_dir)?)
    }

    async fn restore(&self, head: &Commit, files: &Commit, secrets: IgnoredSecrets) -> Result<()> {
        let files = &self.prepare_checkout(head, files).await?;
        let had_files = self.own_index().exists();
        if let Err(error) = self.check_out(files, secrets).await {
            tracing::debug!("checking {} out afresh: {error:#}", self.path.display());
            let path = self.path.clone();
            tokio::task::spawn_blocking(move || disk::make_folders_writable(&path)).await??;
            disk::remove(&self.own_index())?;
            self.check_out(files, secrets).await?;
        }
        // Git does not write a file again when only its attributes have changed.
        let attributes = digest(&[&format!("{:?}", self.mirror.scan(files).await?.attributes)]);
        let note = self.own_dir.join(ATTRIBUTES_NOTE);
        if fs::read(&note).ok().as_deref() != Some(attributes.as_bytes()) {
            if had_files {
                disk::remove(&self.own_index())?;
                self.check_out(files, secrets).await?;
            }
            fs::write(note, attributes)?;
        }
        self.renew_job_git().await
    }

    /// Prepares to check out `files` on top of `head`. It returns a commit that has those files and
    /// those of their submodules.
    async fn prepare_checkout(&self, head: &Commit, files: &Commit) -> Result<Commit> {
        self.start_over(head).await?;
        let submodules = self.mirror.submodules(files).await?;
        let files = self.mirror.flatten(files, &submodules).await?;
        let uses_lfs = self.prepare_filters(&files).await?;
        self.state().checked_out = Some(CheckedOut { head: head.clone(), submodules, uses_lfs });
        Ok(files)
    }

    /// Finds the filters that a checkout of `commit` needs, and says whether Git LFS is among them.
    async fn prepare_filters(&self, commit: &Commit) -> Result<bool> {
        let scan = self.mirror.scan(commit).await?;
        let was_in_use =
            self.state().checked_out.as_ref().is_some_and(|checked_out| checked_out.uses_lfs);
        if !scan.pointers.is_empty() {
            lfs::require("agent's").await?;
        }
        let uses_lfs = (scan.mentions_lfs || was_in_use) && lfs::is_installed().await;
        if scan.mentions_filter || self.mirror.has_local_filters() {
            self.load_drivers(uses_lfs).await?;
        }
        Ok(uses_lfs)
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
            // What an untracked ignore file hid would otherwise be mistaken for the next ticket's
            // work.
            if !removed.contains(".gitignore") {
                return Ok(());
            }
        }
    }

    /// The tracked files of one kind in git's `--diff-filter`, each ended by a zero byte.
    async fn differing_files(&self, kind: &str) -> Result<Vec<u8>> {
        let filter = format!("--diff-filter={kind}");
        self.git("diff-files").args(["-z", "--name-only", &filter]).bytes().await
    }

    fn own_index(&self) -> PathBuf {
        self.own_dir.join(OWN_INDEX)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn git(&self, subcommand: &'static str) -> Git {
        self.git_in(&self.path, subcommand)
    }

    fn git_in(&self, work_tree: &Path, subcommand: &'static str) -> Git {
        Git::isolated(work_tree, subcommand)
            .env("GIT_DIR", &self.own_dir)
            .env("GIT_WORK_TREE", work_tree)
            .env("GIT_INDEX_FILE", self.own_index())
            .configs(self.state().drivers.iter().cloned())
    }
}
