//! The owner's checkout.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{Machine, find_tool};

#[derive(Clone)]
pub(crate) struct Repo {
    pub(crate) path: PathBuf,
    env: BTreeMap<&'static str, OsString>,
}

impl Repo {
    /// A repository with one commit on `main`.
    pub(crate) fn create(machine: &Machine, name: &str) -> Self {
        let repo = Self { path: machine.dir.join(name), env: machine.env.clone() };
        fs::create_dir_all(&repo.path).unwrap();
        repo.git("init --initial-branch=main");
        repo.commit("README.md", "A shop.\n");
        repo
    }

    /// A bare repository at `path`, which has `main` as its default branch `branch`.
    pub(crate) fn bare_copy(&self, path: &Path, branch: &str) -> Self {
        let copy = Self { path: path.to_owned(), env: self.env.clone() };
        fs::create_dir_all(path).unwrap();
        copy.git(&format!("init --bare --initial-branch={branch}"));
        self.git(&format!("remote add copy '{}'", path.display()));
        self.git(&format!("push copy main:{branch}"));
        copy
    }

    pub(crate) fn command(&self, line: &str) -> Command {
        let mut git = Command::new(find_tool("git"));
        git.env_clear().envs(&self.env).current_dir(&self.path).args(shlex::split(line).unwrap());
        git
    }

    #[track_caller]
    pub(crate) fn git(&self, line: &str) -> String {
        let done = self.command(line).output().unwrap();
        assert!(done.status.success(), "git {line}: {}", String::from_utf8_lossy(&done.stderr));
        String::from_utf8(done.stdout).unwrap().trim_end().to_owned()
    }

    pub(crate) fn write(&self, name: &str, text: &str) {
        let path = self.path.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path.join(name)).unwrap()
    }

    /// Commits `text` as `name`, with all else that has changed.
    pub(crate) fn commit(&self, name: &str, text: &str) {
        self.write(name, text);
        self.git("add --all");
        self.git("commit --message 'By hand'");
    }

    /// The subjects of the commits that agb put on `main`, oldest first.
    pub(crate) fn landed(&self) -> Vec<String> {
        self.git("log --reverse --format=%s --grep=^Agb-Ticket: main")
            .lines()
            .map(Into::into)
            .collect()
    }

    #[track_caller]
    pub(crate) fn assert_clean(&self) {
        assert_eq!(self.git("status --porcelain"), "");
        let names = fs::read_dir(self.path.join(".git")).unwrap();
        let names = names.map(|entry| entry.unwrap().file_name().into_string().unwrap());
        let litter: Vec<_> =
            names.filter(|name| name.starts_with("agb") || name.ends_with(".lock")).collect();
        assert_eq!(litter, [""; 0]);
    }
}
