//! The home that a job has in place of the owner's.
//!
//! A worktree's jobs all find it at one path, since tools record where their caches are. It holds
//! what set-up has left, and what is put there for one job: settings, and links to the project's
//! caches and to what the job may see of the owner's home. Whatever else a job leaves is removed.
//!
//! An earlier job may have left a link anywhere in it, so nothing here follows one.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::io::{Result, Write};
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};

use agb_git::{Worktree, is_plain_folder, remove_folder};
use agb_process::Job;
use rustix::fs::{Mode, OFlags};
use walkdir::WalkDir;

use super::places::{locate, owners_home};
use crate::egress::add_java_properties;

/// The folders in which tools keep what they have downloaded or compiled. None holds their
/// settings.
const CACHES: &[&str] = &[
    ".bun/install/cache",
    ".bundle/cache",
    ".cache",
    ".cargo/git",
    ".cargo/registry",
    ".gradle/caches",
    ".gradle/jdks",
    ".gradle/wrapper",
    ".hex/packages",
    ".ivy2/cache",
    ".local/share/pnpm",
    ".local/share/uv/python",
    ".m2/repository",
    ".m2/wrapper",
    ".npm",
    ".nuget/packages",
    ".pub-cache",
    ".yarn/berry",
    "go/pkg",
    #[cfg(target_os = "macos")]
    "Library/Caches",
    #[cfg(target_os = "macos")]
    "Library/Developer",
    #[cfg(target_os = "macos")]
    "Library/pnpm",
];

/// The lock files of cargo's caches.
const CACHE_LOCKS: [&str; 2] = [".cargo/.package-cache", ".cargo/.package-cache-mutate"];

/// Where installers put programs. They stay writable, with a link for each of the owner's programs.
const OWN_BINS: [&str; 2] = [".local/bin", "go/bin"];

/// The variables that would send a tool back to the owner's settings or caches.
const OWNERS_PLACES: &str = "CARGO_BUILD_RUSTC_WRAPPER CARGO_HOME CCACHE_DIR CONDA_PKGS_DIRS \
    COREPACK_HOME GIT_CONFIG_GLOBAL GOCACHE GOMODCACHE GOPATH GRADLE_USER_HOME NODE_COMPILE_CACHE \
    NPM_CONFIG_CACHE NPM_CONFIG_GLOBALCONFIG NPM_CONFIG_STORE_DIR NPM_CONFIG_USERCONFIG \
    PIP_CACHE_DIR PIP_CONFIG_FILE PNPM_HOME POETRY_CACHE_DIR PYTHONPYCACHEPREFIX RUSTC_WRAPPER \
    UV_CACHE_DIR UV_CONFIG_FILE UV_PYTHON_INSTALL_DIR XDG_* YARN_CACHE_FOLDER YARN_GLOBAL_FOLDER";

const MAX_CARRIED_BYTES: u64 = 128 << 20;

/// Git needs an identity, since many test suites make a repository and commit to it.
const GIT_SETTINGS: &str = "[user]\n\tname = agb\n\temail = agb@localhost\n";

pub(super) struct Home {
    dir: PathBuf,
    /// The file that lists what set-up has left. It is `None` for a home that lasts for one job.
    kept_list: Option<PathBuf>,
    /// The project's caches for this kind of job. The links to them stay for the next job of that kind.
    caches: Option<PathBuf>,
    /// The files and links that were put there for this job, relative to the home.
    placed: Vec<PathBuf>,
    /// The folders that hold a link for each entry of a cache, each with that cache.
    split: Vec<(&'static str, PathBuf)>,
}

impl Home {
    /// Opens a worktree's home, and clears what earlier jobs left. With `starts_over`, set-up's
    /// output goes too.
    pub(super) fn of_worktree(
        worktree: &Worktree,
        caches: Option<PathBuf>,
        starts_over: bool,
    ) -> Result<Self> {
        let dir = worktree.side_folder().join("home");
        let kept_list = worktree.side_folder().join("home.json");
        if starts_over {
            remove_folder(&kept_list)?;
        }
        let home =
            Self { dir, kept_list: Some(kept_list), caches, placed: Vec::new(), split: Vec::new() };
        fs::create_dir_all(&home.dir)?;
        home.clear()?;
        Ok(home)
    }

    pub(super) fn temporary(scratch: &Path, caches: Option<PathBuf>) -> Result<Self> {
        let home = Self {
            dir: scratch.join("home"),
            kept_list: None,
            caches,
            placed: Vec::new(),
            split: Vec::new(),
        };
        fs::create_dir_all(&home.dir)?;
        Ok(home)
    }

    pub(super) fn path(&self) -> &Path {
        &self.dir
    }

    /// Points the job's variables at this home. `is_asked_for` tells which variables the owner has
    /// passed on by name.
    pub(super) fn point_job_at(
        &mut self,
        job: &mut Job,
        is_asked_for: impl Fn(&str) -> bool,
    ) -> Result<()> {
        job.env.retain(|name, _| {
            let name = name.to_string_lossy();
            !super::environment::matches_name_or_prefix(&name, OWNERS_PLACES) || is_asked_for(&name)
        });
        job.env.insert("HOME".into(), self.dir.clone().into());
        if cfg!(target_os = "macos") {
            job.env.insert("CFFIXED_USER_HOME".into(), self.dir.clone().into());
        }
        // `cargo install` needs another place, since `~/.cargo/bin` is a link to the owner's
        // folder.
        job.env.insert("CARGO_INSTALL_ROOT".into(), self.dir.join(".local").into());
        if let Some(path) = job.env.get_mut(OsStr::new("PATH")) {
            OWN_BINS
                .iter()
                .for_each(|bin| path.extend([OsStr::new(":"), self.dir.join(bin).as_os_str()]));
        }
        let temporary = job.env.get(OsStr::new("TMPDIR")).cloned().unwrap_or_default();
        let home = self.dir.display();
        let temporary = temporary.display();
        add_java_properties(job, &format!("-Duser.home={home} -Djava.io.tmpdir={temporary}"));
        self.write(Path::new(".gitconfig"), GIT_SETTINGS.as_bytes())
    }

    pub(super) fn write(&mut self, name: &Path, content: &[u8]) -> Result<()> {
        let Some(path) = self.reserve(name)? else { return Ok(()) };
        // Some tools refuse a file of credentials that others could read.
        fs::OpenOptions::new()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(path)?
            .write_all(content)
    }

    pub(super) fn link(&mut self, name: &Path, target: &Path) -> Result<()> {
        match self.claim(name)? {
            Some(link) if !fs::read_link(&link).is_ok_and(|old| old == target) => {
                remove_folder(&link)?;
                symlink(target, link)
            }
            _ => Ok(()),
        }
    }

    pub(super) fn link_caches(&mut self) -> Result<()> {
        let Some(caches) = &self.caches.clone() else { return Ok(()) };
        fs::create_dir_all(caches)?;
        for name in CACHES.iter().chain(&CACHE_LOCKS) {
            let cache = cache_for(name, caches);
            if !CACHE_LOCKS.contains(name) && cache.symlink_metadata().is_err() {
                fs::create_dir_all(&cache)?;
            }
            if !self.placed.iter().any(|placed| placed.starts_with(name) && placed != *name) {
                self.link(Path::new(name), &cache)?;
                continue;
            }
            // One entry of this cache is a link to the owner's, such as `~/.cache/ms-playwright`.
            // So the other entries are linked one by one.
            for entry in fs::read_dir(&cache).into_iter().flatten().flatten() {
                self.link(&Path::new(name).join(entry.file_name()), &entry.path())?;
            }
            self.split.push((name, cache));
        }
        Ok(())
    }

    /// Moves what a job has added to a split cache into the project's, where it stays warm.
    fn store_new_cache_entries(&self) {
        for (name, cache) in &self.split {
            let folder = self.dir.join(name);
            let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
            let Ok(cache) = rustix::fs::open(cache, flags, Mode::empty()) else { continue };
            if folder.canonicalize().ok()
                != self.dir.canonicalize().ok().map(|home| home.join(name))
            {
                continue;
            }
            for entry in fs::read_dir(&folder).into_iter().flatten().flatten() {
                let inside = Path::new(name).join(entry.file_name());
                if !self.placed.iter().any(|placed| placed.starts_with(&inside)) {
                    // This fails if another job has stored an entry of that name meanwhile.
                    _ = rustix::fs::renameat(
                        rustix::fs::CWD,
                        entry.path(),
                        &cache,
                        entry.file_name(),
                    );
                }
            }
        }
    }

    /// If `place` is in the owner's home, links to it from the same relative path in this home.
    pub(super) fn link_to(&mut self, place: &Path) -> Result<()> {
        let homes = locate("$HOME").into_iter().chain(owners_home());
        let Some(name) = homes.filter_map(|home| place.strip_prefix(home).ok()).next() else {
            return Ok(());
        };
        if place.exists() { self.link(name, place) } else { Ok(()) }
    }

    /// Links to a toolchain as [`Self::link_to`] does. A folder that installers write to gets a
    /// link for each program, so that it stays writable.
    pub(super) fn link_to_toolchain(&mut self, place: &Path) -> Result<()> {
        let is_bin = |bin: &&str| locate(&format!("~/{bin}")).is_some_and(|owners| owners == place);
        let Some(bin) = OWN_BINS.into_iter().find(is_bin) else { return self.link_to(place) };
        for entry in fs::read_dir(place).into_iter().flatten().flatten() {
            let name = Path::new(bin).join(entry.file_name());
            if self.dir.join(&name).symlink_metadata().is_err() {
                self.link(&name, &entry.path())?;
            }
        }
        Ok(())
    }

    /// Keeps, for the worktree's later jobs, all that this one has made.
    pub(super) fn keep_output(&self) -> Result<()> {
        self.store_new_cache_entries();
        let kept = self.retain(|name| !self.placed.iter().any(|placed| placed == name))?;
        let kept: Vec<_> = kept.iter().map(|name| name.to_string_lossy()).collect();
        self.kept_list.as_ref().map_or(Ok(()), |list| fs::write(list, serde_json::to_vec(&kept)?))
    }

    /// Moves the files of `folder` in, as if the job itself had made them.
    pub(super) fn carry_in(&mut self, folder: &Path) -> Result<()> {
        for (name, file) in files_in(folder, "") {
            if let Some(path) = self.reserve(&name)? {
                self.placed.pop();
                fs::copy(file, path)?;
            }
        }
        fs::read_dir(folder)?.try_for_each(|entry| remove_folder(&entry?.path()))
    }

    /// Copies into `folder` the files that the job has made `under` a path, unless they are too large.
    pub(super) fn carry_out(&self, under: &str, folder: &Path) -> Result<()> {
        let kept = self.kept();
        let is_given = |name: &PathBuf| kept.contains(name) || self.placed.contains(name);
        let made: Vec<_> = files_in(&self.dir, under).filter(|(name, _)| !is_given(name)).collect();
        let sizes = made.iter().filter_map(|(_, file)| file.metadata().ok());
        if sizes.map(|status| status.len()).sum::<u64>() > MAX_CARRIED_BYTES {
            return Err(std::io::ErrorKind::FileTooLarge.into());
        }
        for (name, file) in made {
            fs::create_dir_all(folder.join(&name).with_file_name(""))?;
            fs::copy(file, folder.join(name))?;
        }
        Ok(())
    }

    /// What set-up has left.
    fn kept(&self) -> BTreeSet<PathBuf> {
        let json = self.kept_list.as_ref().and_then(|list| fs::read(list).ok()).unwrap_or_default();
        serde_json::from_slice(&json).unwrap_or_default()
    }

    fn clear(&self) -> Result<()> {
        let kept = self.kept();
        // If a job has made a folder read-only, the whole home is made anew.
        self.retain(|name| kept.contains(name) || self.leads_to_cache(name)).map(drop).or_else(
            |_| {
                remove_folder(&self.dir)?;
                fs::create_dir(&self.dir)
            },
        )
    }

    /// Returns whether `name` is the right link to a cache, or a usable folder on the way to one.
    fn leads_to_cache(&self, name: &Path) -> bool {
        let Some(caches) = &self.caches else { return false };
        let path = self.dir.join(name);
        match CACHES.iter().chain(&CACHE_LOCKS).find(|cache| Path::new(cache).starts_with(name)) {
            Some(cache) if name == *cache => {
                fs::read_link(path).is_ok_and(|target| target == cache_for(cache, caches))
            }
            Some(_) => path.symlink_metadata().is_ok_and(|status| is_plain_folder(&status)),
            None => false,
        }
    }

    /// Removes all that is not to be kept, and lists the rest.
    fn retain(&self, is_kept: impl Fn(&Path) -> bool) -> Result<Vec<PathBuf>> {
        let mut walk = WalkDir::new(&self.dir).min_depth(1).into_iter();
        let mut kept = Vec::new();
        while let Some(entry) = walk.next().transpose()? {
            let name = entry.path().strip_prefix(&self.dir).unwrap_or(entry.path());
            if is_kept(name) {
                kept.push(name.to_owned());
                continue;
            }
            if entry.file_type().is_dir() {
                walk.skip_current_dir();
            }
            remove_folder(entry.path())?;
        }
        Ok(kept)
    }

    /// Makes room for `name`, and returns its path. Returns `None` if something placed earlier is
    /// in the way.
    fn reserve(&mut self, name: &Path) -> Result<Option<PathBuf>> {
        let path = self.claim(name)?;
        path.as_deref().map(remove_folder).transpose()?;
        Ok(path)
    }

    /// Does as `reserve` does, but leaves what is at `name` itself.
    fn claim(&mut self, name: &Path) -> Result<Option<PathBuf>> {
        let is_plain =
            name.components().all(|part| matches!(part, std::path::Component::Normal(_)));
        let overlaps = |placed: &PathBuf| placed.starts_with(name) || name.starts_with(placed);
        if !is_plain || name.file_name().is_none() || self.placed.iter().any(overlaps) {
            return Ok(None);
        }
        let mut path = self.dir.clone();
        for folder in name.parent().unwrap_or(name) {
            path.push(folder);
            if !path.symlink_metadata().is_ok_and(|status| status.is_dir()) {
                remove_folder(&path)?;
                fs::create_dir(&path)?;
            }
        }
        self.placed.push(name.to_owned());
        Ok(Some(self.dir.join(name)))
    }
}

impl Drop for Home {
    /// Clears the home, so that a secret stays no longer than its job. If that fails, the next
    /// job's start clears it.
    fn drop(&mut self) {
        self.store_new_cache_entries();
        _ = self.clear();
    }
}

/// Lists the plain files `under` a path in `root`, each by its path from there and by its whole path.
fn files_in(root: &Path, under: &str) -> impl Iterator<Item = (PathBuf, PathBuf)> {
    let files =
        WalkDir::new(root).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    let named = files.filter_map(move |file| {
        Some((file.path().strip_prefix(root).ok()?.to_owned(), file.into_path()))
    });
    named.filter(move |(name, _)| name.starts_with(under))
}

/// Returns the folders to which the owner's variables have moved their tools' settings and caches.
pub(super) fn owners_tool_folders() -> impl Iterator<Item = PathBuf> {
    let is_moved = |name: &str| {
        super::environment::matches_name_or_prefix(name, OWNERS_PLACES) && !name.ends_with("_DIRS")
    };
    let moved = std::env::vars_os().filter(move |(name, _)| is_moved(&name.to_string_lossy()));
    moved.map(|(_, folder)| PathBuf::from(folder)).filter(|folder| folder.is_dir())
}

/// Returns the project's folder for one cache. The caches lie side by side, so that creating one
/// never passes through a path that a job has made.
fn cache_for(name: &str, caches: &Path) -> PathBuf {
    caches.join(name.replace('.', "").replace('/', "-"))
}
