//! Copying the owner's commits and tags into a mirror, from a whole clone or a partial one.

use std::fs;
use std::io::Seek;

use agb_model::{Branch, Commit};
use anyhow::{Context, Result, bail};

use super::Checkout;
use crate::command::settings_in;
use crate::mirror::parse_tags;
use crate::remote::QUIET_FETCH;
use crate::{Mirror, Pack, Remote, Supplier, Trust};

/// One round fetches the missing trees, and the next the files in them.
const MAX_ROUNDS: usize = 4;

impl Checkout {
    /// Brings `mirror` up to date with `branch` and the tags, and returns the branch's tip.
    pub async fn copy_branch(&self, branch: &Branch, mirror: &Mirror) -> Result<Commit> {
        let theirs = branch.full_ref();
        let ours = Mirror::tracking_ref(branch);
        let list = self.git("for-each-ref").arg("--format=%(objectname) %(refname)");
        let list = list.args([&theirs, "refs/tags/"]).text().await?;
        let tip = list.lines().find_map(|line| line.strip_suffix(&theirs)?.strip_suffix(' '));
        let tip = tip.with_context(|| format!("{} has no branch {branch}", self.root.display()))?;
        let tip: Commit = tip.parse()?;
        let tags = parse_tags(&list);

        // The tip usually is a commit that agb landed, and so was composed in the mirror.
        if !mirror.has(&tip).await? || mirror.tags().await? != tags {
            let Some(promisor) = self.promisor().await? else {
                return mirror.fetch(&Remote::local(&self.root), branch).await;
            };
            let wanted: Vec<_> = tags.values().chain([&tip]).cloned().collect();
            self.copy_from_partial_clone(&promisor, &wanted, mirror).await?;
            mirror.set_tags(&tags).await?;
        }
        if mirror.resolve(&ours).await?.as_ref() != Some(&tip) {
            mirror.set_ref(&ours, &tip).await?;
        }
        Ok(tip)
    }

    /// Copies the commit that is checked out, which need not be on a branch.
    pub(super) async fn copy_head(&self, mirror: &Mirror) -> Result<Commit> {
        const NAME: &str = "refs/agb/head";
        let Some(promisor) = self.promisor().await? else {
            return mirror.fetch_ref(&Remote::local(&self.root), "HEAD", NAME).await;
        };
        let head = self.git("rev-parse").args(["--verify", "HEAD"]).text().await?.parse()?;
        self.copy_from_partial_clone(&promisor, std::slice::from_ref(&head), mirror).await?;
        mirror.set_ref(NAME, &head).await?;
        Ok(head)
    }

    /// Brings into `mirror` the submodules and the Git LFS files of `commit`. What the checkout lacks
    /// comes from where it would fetch that itself.
    pub async fn supply(&self, mirror: &Mirror, commit: &Commit) -> Result<()> {
        if mirror.is_supplied(commit).await? {
            return Ok(());
        }
        let origin = self.origin_url().await?;
        mirror.supply(commit, &Supplier::of_checkout(&self.root, &self.git_dir, origin)).await
    }

    /// The remote that has what a partial clone lacks.
    async fn promisor(&self) -> Result<Option<String>> {
        let keys = r"^(extensions\.partialclone|remote\..*\.promisor)$";
        let list = self.git("config").args(["-z", "--get-regexp", keys]).optional().await?;
        let list = list.unwrap_or_default();
        let remote =
            settings_in(&list).find_map(|(key, value)| match key.strip_prefix("remote.") {
                Some(rest) => rest.strip_suffix(".promisor").filter(|_| value != "false"),
                None => Some(value),
            });
        Ok(remote.map(str::to_owned))
    }

    /// Git serves no fetch that needs an object which a partial clone lacks. So those are fetched
    /// from its remote, with its own settings but into a folder of agb's, and packed with the rest.
    async fn copy_from_partial_clone(
        &self,
        promisor: &str,
        wanted: &[Commit],
        mirror: &Mirror,
    ) -> Result<()> {
        let _lock = mirror.lock_fetches().await;
        let paths = ["--path-format=absolute", "--git-path", "objects", "--git-path", "shallow"];
        let paths = self.git("rev-parse").args(paths).text().await?;
        let (objects, shallow) = paths.split_once('\n').context("git named no object folder")?;
        let scratch =
            mirror.incoming_folder(&format!("{objects}\n{}", mirror.objects().display()))?;
        let git = |subcommand| self.git(subcommand).env("GIT_OBJECT_DIRECTORY", scratch.path());

        let known = mirror.refs().await?.into_values().chain(mirror.tags().await?.into_values());
        // Behind the end of a shallow history, the mirror's commits would lead to missing ones.
        let known = known.filter(|_| mirror.shallow_commits().is_ok_and(|ends| ends.is_empty()));
        let revisions: String = (wanted.iter().map(|object| format!("{object}\n")))
            .chain(known.map(|object| format!("^{object}\n")))
            .collect();

        for round in 0.. {
            let list = git("rev-list").args(["--objects", "--quiet", "--missing=print", "--stdin"]);
            let list = list.input(revisions.as_str()).text().await?;
            let missing: Vec<_> = list.lines().filter_map(|line| line.strip_prefix('?')).collect();
            match missing.first() {
                None => break,
                Some(object) if round == MAX_ROUNDS => bail!("{promisor} did not send {object}"),
                Some(_) => {}
            }
            let fetch = git("fetch").config("fetch.negotiationAlgorithm", "noop").args(QUIET_FETCH);
            let fetch = fetch.args(["--no-prune", "--filter=blob:none", "--stdin", "--", promisor]);
            fetch.input(missing.join("\n") + "\n").run().await.with_context(|| {
                let root = self.root.display();
                format!(
                    "{root} is a partial clone, and its remote {promisor} did not send the rest"
                )
            })?;
        }

        let mut data = mirror.pack_file()?;
        let pack =
            git("pack-objects").args(["--quiet", "--revs", "--delta-base-offset", "--stdout"]);
        pack.input(revisions).stdout(data.try_clone()?).run().await?;
        data.rewind()?;
        let ends = fs::read_to_string(shallow).unwrap_or_default();
        let shallow = ends.lines().map(str::parse).collect::<Result<_, _>>()?;
        mirror.unpack(Pack { data, shallow }, wanted, Trust::Source).await
    }
}
