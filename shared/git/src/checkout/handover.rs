//! Moving a ticket's work into the owner's repository and back, as packs. No file of the working
//! tree is touched, and no branch that exists.

use std::fs::File;
use std::io::Seek;

use agb_model::{Branch, Commit};
use anyhow::Result;

use super::Checkout;

impl Checkout {
    /// Which of `commits` the repository has.
    pub async fn known_of(&self, commits: &[Commit]) -> Result<Vec<Commit>> {
        let names: String = commits.iter().map(|commit| format!("{commit}\n")).collect();
        // A partial clone would ask its remote for each one that it lacks.
        let check = self.git("cat-file").env("GIT_NO_LAZY_FETCH", "1").arg("--batch-check");
        let answers = check.input(names).text().await?;
        let found = answers.lines().filter_map(|line| line.split_once(" commit "));
        Ok(found.map(|(commit, _)| commit.parse()).collect::<Result<_, _>>()?)
    }

    /// Packs `tip` and its history, for a receiver that has `known` and its history.
    pub async fn pack(&self, tip: &Commit, known: &[Commit]) -> Result<File> {
        let known = known.iter().map(|commit| format!("^{commit}\n"));
        let revisions: String = [format!("{tip}\n")].into_iter().chain(known).collect();
        let mut data = tempfile::tempfile()?;
        let pack = self.git("pack-objects").args(["--quiet", "--revs", "--stdout"]);
        pack.input(revisions).stdout(data.try_clone()?).run().await?;
        data.rewind()?;
        Ok(data)
    }

    /// Stores the objects of a pack. An empty file has none.
    pub async fn unpack(&self, mut data: File) -> Result<()> {
        if data.metadata()?.len() == 0 {
            return Ok(());
        }
        data.rewind()?;
        self.git("index-pack").args(["--stdin", "--fix-thin"]).stdin(data).run().await
    }

    /// Makes a branch at a copy of `work` that has `message`. It fails if the branch exists.
    pub async fn create_branch(&self, branch: &Branch, work: &Commit, message: &str) -> Result<()> {
        let copy = [&format!("{work}^{{tree}}"), "-p", &format!("{work}^")];
        let commit = self.git("commit-tree").args(copy).input(message).text().await?;
        self.git("update-ref").args([&branch.full_ref(), &commit, ""]).run().await
    }
}
