//! The `.git` folder that jobs use. It is laid out as a fresh clone's is, by gitrepository-layout(5),
//! and borrows the mirror's objects.
//!
//! A job may do anything to it. So agb's own git never reads it, and all that is not byte
//! for byte as agb would write it is replaced. That takes no git process.

use std::fmt::Write;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use agb_model::{Branch, Commit, Identity};
use anyhow::Result;

use super::{Worktree, job_index};
use crate::folder_plan::FolderPlan;
use crate::mirror::Submodule;
use crate::{Tags, disk};

/// The branch that is checked out when HEAD is not the base.
const CANDIDATE: &str = "agb-candidate";
const ORIGIN: &str = "origin.git";

/// The settings in which `git init` records what it found out about the file system.
const PROBED: [&str; 4] = ["filemode", "symlinks", "ignorecase", "precomposeunicode"];

/// With no sandbox a job reads the user's own settings too, so these say how the files were written.
const SETTINGS: &str = "\trepositoryformatversion = 0\n\tbare = false\n\tlogallrefupdates = true\n\
    \tautocrlf = false\n\teol = lf\n\tsparsecheckout = false\n\
    [commit]\n\tgpgsign = false\n[tag]\n\tgpgsign = false\n[gc]\n\tauto = 0\n[maintenance]\n\tauto = false\n";

/// git-lfs finds the mirror's files beside the objects that are borrowed. Those of older commits are
/// not there, and stay pointers.
const LFS_SETTINGS: &str = "[filter \"lfs\"]\n\tclean = git-lfs clean -- %f\n\
    \tsmudge = git-lfs smudge -- %f\n\tprocess = git-lfs filter-process\n\trequired = true\n\
    [lfs]\n\tskipdownloaderrors = true\n";

/// The base that a worktree's work is for, which jobs see as `origin`'s default branch.
#[derive(Debug, Clone)]
pub struct Upstream {
    pub branch: Branch,
    pub tip: Commit,
}

/// What was last checked out in a worktree.
#[derive(Clone)]
pub(super) struct CheckedOut {
    pub(super) head: Commit,
    pub(super) submodules: Vec<Submodule>,
    pub(super) uses_lfs: bool,
}

/// What a repository in the worktree is made from.
struct Template {
    objects: PathBuf,
    /// The commits whose parents are missing.
    shallow: Vec<Commit>,
    config: String,
}

impl Worktree {
    /// What a job must be able to read outside its worktree, and must never write.
    pub fn borrowed_paths(&self) -> Vec<PathBuf> {
        vec![self.mirror.objects(), self.mirror.large_files().objects()]
    }

    /// Rewrites the jobs' `.git` to match agb's own view, which discards all that they did to it.
    pub(super) async fn renew_job_git(&self) -> Result<()> {
        let Some(checked_out) = self.state().checked_out.clone() else { return Ok(()) };
        let [own_ends, submodules_ends] = self.mirror.shallow_ends().await?;
        let template = self.template(&checked_out, own_ends).await?;
        let tags = self.mirror.tags().await?;
        let upstream = match &self.upstream {
            Some(upstream) => upstream.clone(),
            None => Upstream { branch: "main".parse()?, tip: checked_out.head.clone() },
        };
        let git_dir = &self.job_git_dir;
        let mut plan = template.plan();
        add_refs(&mut plan, &checked_out.head, &upstream, &tags);
        template.add_origin(&mut plan, &upstream, &tags);

        let url = quoted(&git_dir.join(ORIGIN).to_string_lossy());
        let branch = &upstream.branch;
        let config = format!(
            "{}[remote \"origin\"]\n\turl = {url}\n\tfetch = +refs/heads/*:refs/remotes/origin/*\n\
             [branch {}]\n\tremote = origin\n\tmerge = {}\n{}",
            template.config,
            quoted(branch.as_str()),
            quoted(&branch.full_ref()),
            declarations(&checked_out.submodules, Path::new("")),
        );
        plan.add_file("config", config.as_str());
        plan.apply(git_dir)?;
        self.state().job_config = config;
        self.restore_set_up_git()?;

        let template = Template { shallow: submodules_ends, ..template };
        let mut git_dirs = vec![(PathBuf::new(), git_dir.clone())];
        for submodule in &checked_out.submodules {
            let made = self.create_submodule(submodule, &checked_out, &template, &git_dirs)?;
            git_dirs.extend(made.map(|made| (submodule.path.clone(), made)));
        }
        job_index::write(&self.own_index(), &checked_out.submodules, &git_dirs)
    }

    async fn template(&self, checked_out: &CheckedOut, shallow: Vec<Commit>) -> Result<Template> {
        let probed = self.mirror.with_repo(|repo| {
            let config = repo.config()?;
            let line = |key| {
                Some(format!("\t{key} = {}\n", config.get_bool(&format!("core.{key}")).ok()?))
            };
            Ok(PROBED.into_iter().filter_map(line).collect::<String>())
        });
        let Identity { name, email } = Identity::of_agb();
        let probed = probed.await?;
        let lfs = if checked_out.uses_lfs { LFS_SETTINGS } else { "" };
        Ok(Template {
            objects: self.mirror.objects(),
            shallow,
            config: format!(
                "[core]\n{probed}{SETTINGS}[user]\n\tname = {name}\n\temail = {email}\n{lfs}"
            ),
        })
    }

    /// Creates a submodule's repository and returns its git folder, unless the submodule stays
    /// empty. `git_dirs` must have its parent's git folder.
    fn create_submodule(
        &self,
        Submodule { path, parent, commit, name, url }: &Submodule,
        checked_out: &CheckedOut,
        template: &Template,
        git_dirs: &[(PathBuf, PathBuf)],
    ) -> Result<Option<PathBuf>> {
        disk::make_folders(&self.path, path)?;
        let parents = git_dirs.iter().find(|(path, _)| path == parent).filter(|_| url.is_some());
        let Some((_, parent_git_dir)) = parents else { return Ok(None) };
        let root = self.path.join(path);
        let git_dir = parent_git_dir.join("modules").join(name);
        let mut plan = template.plan();
        plan.add_file("HEAD", format!("{commit}\n"));
        let place = quoted(&root.to_string_lossy());
        let inner = declarations(&checked_out.submodules, path);
        let config = format!("{}[core]\n\tworktree = {place}\n{inner}", template.config);
        plan.add_file("config", config);
        plan.apply(&git_dir)?;
        disk::remove(&root.join(".git"))?;
        fs::write(
            root.join(".git"),
            [b"gitdir: ", git_dir.as_os_str().as_bytes(), b"\n"].concat(),
        )?;
        Ok(Some(git_dir))
    }
}

impl Template {
    /// Plans a repository that has the mirror's objects and no HEAD yet.
    fn plan(&self) -> FolderPlan {
        let mut plan = FolderPlan::default();
        for folder in ["hooks", "info", "objects/pack", "refs/heads", "refs/tags"] {
            plan.add_folder(folder);
        }
        self.lend_objects(&mut plan, Path::new(""));
        plan
    }

    /// Adds a stand-in for `origin`, so that a fetch or a pull works with no network and no
    /// credential, and a push goes nowhere.
    fn add_origin(&self, plan: &mut FolderPlan, upstream: &Upstream, tags: &Tags) {
        let origin = Path::new(ORIGIN);
        let branch = upstream.branch.full_ref();
        plan.add_folder(origin.join("refs"));
        plan.add_file(origin.join("HEAD"), format!("ref: {branch}\n"));
        plan.add_file(origin.join("packed-refs"), packed_refs(&branch, &upstream.tip, tags));
        self.lend_objects(plan, origin);
    }

    fn lend_objects(&self, plan: &mut FolderPlan, git_dir: &Path) {
        let alternates = [self.objects.as_os_str().as_bytes(), b"\n"].concat();
        plan.add_file(git_dir.join("objects/info/alternates"), alternates);
        if !self.shallow.is_empty() {
            let ends: String = self.shallow.iter().map(|end| format!("{end}\n")).collect();
            plan.add_file(git_dir.join("shallow"), ends);
        }
    }
}

fn add_refs(plan: &mut FolderPlan, head: &Commit, upstream: &Upstream, tags: &Tags) {
    let Upstream { branch, tip } = upstream;
    let tracking = format!("refs/remotes/origin/{branch}");
    plan.add_file("packed-refs", packed_refs(&tracking, tip, tags));
    plan.add_file("refs/remotes/origin/HEAD", format!("ref: {tracking}\n"));
    plan.add_file(branch.full_ref(), format!("{tip}\n"));
    // The base's own name stays where it is, since tools find what has changed by comparing with it.
    let current = if head == tip { branch.full_ref() } else { format!("refs/heads/{CANDIDATE}") };
    plan.add_file(&current, format!("{head}\n"));
    plan.add_file("HEAD", format!("ref: {current}\n"));
}

/// The text of a `packed-refs` file with one branch and the tags, in the order of their names.
fn packed_refs(branch: &str, tip: &Commit, tags: &Tags) -> String {
    let mut text = format!("{tip} {branch}\n");
    for (name, object) in tags {
        _ = writeln!(text, "{object} refs/tags/{name}");
    }
    text
}

/// The settings that `git submodule init` would give the repository at `parent`.
fn declarations(submodules: &[Submodule], parent: &Path) -> String {
    let declaration = |Submodule { name, url, .. }: &Submodule| {
        let name = quoted(name);
        let url = quoted(url.as_ref()?);
        Some(format!("[submodule {name}]\n\tactive = true\n\turl = {url}\n"))
    };
    submodules.iter().filter(|found| found.parent == parent).filter_map(declaration).collect()
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}
