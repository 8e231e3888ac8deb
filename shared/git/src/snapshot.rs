//! Searching the files of one commit, in a mirror or in the owner's repository.

use std::collections::BTreeMap;
use std::io::{BufRead, Cursor, Read};
use std::path::PathBuf;

use agb_model::{Branch, Commit};
use anyhow::{Context, Result};

use crate::command::{Git, records};
use crate::{Checkout, Mirror};

pub struct Snapshot {
    dir: PathBuf,
    is_bare: bool,
    revision: String,
}

impl Snapshot {
    pub fn of(mirror: &Mirror, commit: &Commit) -> Self {
        Self { dir: mirror.path().to_owned(), is_bare: true, revision: commit.to_string() }
    }

    /// What is committed in a checkout.
    pub fn of_head(checkout: &Checkout) -> Self {
        Self { dir: checkout.root().to_owned(), is_bare: false, revision: "HEAD".to_owned() }
    }

    pub fn of_branch(checkout: &Checkout, branch: &Branch) -> Self {
        Self { revision: branch.full_ref(), ..Self::of_head(checkout) }
    }

    pub async fn files(&self) -> Result<Vec<String>> {
        let list = self.git("ls-tree").args(["-r", "-z", "--name-only", &self.revision]);
        Ok(records(&list.bytes().await?).map(|path| String::from_utf8_lossy(path).into()).collect())
    }

    pub async fn read(&self, file: &str) -> Result<String> {
        self.git("cat-file").arg("blob").arg(format!("{}:{file}", self.revision)).text().await
    }

    /// Returns each of `files` with its text, in order, following links. A path that leads to no
    /// file of the commit is left out.
    pub async fn read_through_links<'a>(
        &self,
        files: &[&'a str],
    ) -> Result<Vec<(&'a str, String)>> {
        let requests: String =
            files.iter().map(|file| format!("{}:{file}\n", self.revision)).collect();
        let format = "--batch=%(objecttype) %(objectsize)";
        let cat = self.git("cat-file").args([format, "--follow-symlinks"]).input(requests);
        let mut answers = Cursor::new(cat.bytes().await?);
        let mut texts = Vec::new();
        // An answer is the line `NAME missing`, or else `KIND SIZE`, the content and a line end.
        for file in files {
            let mut header = String::new();
            answers.read_line(&mut header)?;
            let (kind, size) = header.trim_end().rsplit_once(' ').context("git gave no answer")?;
            if size == "missing" {
                continue;
            }
            let mut content = vec![0; size.parse()?];
            answers.read_exact(&mut content)?;
            answers.consume(1);
            if kind == "blob" {
                texts.push((*file, String::from_utf8_lossy(&content).into_owned()));
            }
        }
        Ok(texts)
    }

    /// The lines that contain `text`, by file. With no `globs`, every text file is searched.
    pub async fn lines(&self, text: &str, globs: &[&str]) -> Result<BTreeMap<String, String>> {
        let plain = ["--no-color", "--no-line-number", "--no-column", "--no-recurse-submodules"];
        let grep = self.git("grep").args(plain).args(["-I", "-z", "-F", "-e", text]);
        let grep = grep.args([&self.revision, "--"]);
        let found = grep.args(globs.iter().map(|glob| format!(":(glob){glob}"))).optional().await?;

        let found = found.unwrap_or_default();
        let prefix = format!("{}:", self.revision);
        let mut files = BTreeMap::<_, String>::new();
        for (file, line) in
            found.lines().filter_map(|line| line.strip_prefix(&prefix)?.split_once('\0'))
        {
            files.entry(file.to_owned()).or_default().extend([line, "\n"]);
        }
        Ok(files)
    }

    fn git(&self, subcommand: &'static str) -> Git {
        match self.is_bare {
            true => Git::isolated(&self.dir, subcommand).env("GIT_DIR", &self.dir),
            false => Git::new(&self.dir, subcommand).config("core.attributesFile", "/dev/null"),
        }
    }
}
