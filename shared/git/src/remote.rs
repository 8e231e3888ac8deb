//! Fetching a base into a mirror, and pushing a branch out of it.

use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

use agb_model::text::{digest, one_line};
use agb_model::{Branch, Commit};
use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};

use crate::command::{Git, complaint, failure};
use crate::{Checkout, Mirror};

/// Another repository, and the token that opens it.
#[derive(Clone)]
pub struct Remote {
    url: OsString,
    token: Option<String>,
    time_limit: Option<Duration>,
}

#[derive(Debug, PartialEq)]
pub enum Push {
    Done,
    /// The branch is not where it was expected.
    Stale,
    /// The remote said no, in these words.
    Refused(String),
}

impl Remote {
    pub fn local(path: &Path) -> Self {
        // Git runs in the mirror, from where a relative path would lead somewhere else.
        let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        Self { url: path.into(), token: None, time_limit: None }
    }

    pub fn with_token(url: &str, token: &str) -> Self {
        Self { token: Some(token.to_owned()), ..Self::at(url) }
    }

    /// With whatever login the user's own git has for it.
    pub fn at(url: &str) -> Self {
        Self { url: url.into(), token: None, time_limit: None }
    }

    pub fn within(self, time_limit: Duration) -> Self {
        Self { time_limit: Some(time_limit), ..self }
    }

    /// A git command in `dir` that can talk to this remote. The token goes in the environment,
    /// which unlike a URL or an argument is not shown to other users or in messages.
    fn git(&self, dir: &Path, subcommand: &'static str) -> Git {
        let mut settings = vec![
            // Whole packs only, so that a crash cannot leave a commit without its files.
            ("fetch.unpackLimit", "1".to_owned()),
            ("http.lowSpeedLimit", "1".to_owned()),
            ("http.lowSpeedTime", "120".to_owned()),
        ];
        if let Some(token) = &self.token {
            let login = BASE64_STANDARD.encode(format!("x-access-token:{token}"));
            settings.push(("http.extraHeader", format!("Authorization: Basic {login}")));
            // If the token is refused, git must not go on to try the user's own logins.
            settings.push(("credential.helper", String::new()));
            // Git would send that header on to wherever it was redirected.
            settings.push(("http.followRedirects", "false".to_owned()));
        }
        let git = Git::new(dir, subcommand)
            .within(self.time_limit)
            .env("GIT_CONFIG_COUNT", settings.len().to_string());
        settings.into_iter().enumerate().fold(git, |git, (index, (key, value))| {
            git.env(format!("GIT_CONFIG_KEY_{index}"), key)
                .env(format!("GIT_CONFIG_VALUE_{index}"), value)
        })
    }
}

/// A fetch that brings what it is asked for and changes nothing else.
pub(crate) const QUIET_FETCH: [&str; 5] =
    ["--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--no-auto-gc"];

impl Mirror {
    /// Brings a branch's commits from `remote`, and returns its tip.
    pub async fn fetch(&self, remote: &Remote, branch: &Branch) -> Result<Commit> {
        self.fetch_ref(remote, &branch.full_ref(), &Self::tracking_ref(branch)).await
    }

    /// The same for a branch that will not last. It is kept as long as rescued work is.
    pub async fn fetch_work(&self, remote: &Remote, branch: &Branch) -> Result<Commit> {
        let name = format!("refs/rescue/branch-{}", digest(&[branch.as_str()]));
        self.fetch_ref(remote, &branch.full_ref(), &name).await
    }

    /// The same for what `checkout` is on, which need not be a branch.
    pub(crate) async fn fetch_head(&self, checkout: &Checkout) -> Result<Commit> {
        self.fetch_ref(&Remote::local(checkout.root()), "HEAD", "refs/agb/head").await
    }

    pub async fn fetch_ref(&self, remote: &Remote, theirs: &str, ours: &str) -> Result<Commit> {
        let _turn = self.fetch_turn().await;
        let fetch = remote.git(self.path(), "fetch").args(QUIET_FETCH).arg("--update-shallow");
        fetch.arg("--").arg(&remote.url).arg(format!("+{theirs}:{ours}")).run().await?;
        self.close_handles();
        self.resolve(ours).await?.with_context(|| format!("fetching {theirs} brought nothing"))
    }

    /// Goes as far with a push as asking for the right to, and sends nothing.
    pub async fn try_push(&self, remote: &Remote, name: &str, commit: &Commit) -> Result<()> {
        let push = remote.git(self.path(), "push").args(["--dry-run", "--no-follow-tags", "--"]);
        push.arg(&remote.url).arg(format!("+{commit}:{name}")).run().await
    }

    /// Where `branch` is on `remote` now, if it exists.
    pub async fn remote_tip(&self, remote: &Remote, branch: &Branch) -> Result<Option<Commit>> {
        self.remote_ref(remote, &branch.full_ref()).await
    }

    pub async fn remote_ref(&self, remote: &Remote, name: &str) -> Result<Option<Commit>> {
        let list = remote.git(self.path(), "ls-remote").arg("--").arg(&remote.url).arg(name);
        let list = list.text().await?;
        let mut tips = list.lines().filter_map(|line| line.split_once('\t'));
        Ok(tips.find(|(_, found)| *found == name).map(|(tip, _)| tip.parse()).transpose()?)
    }

    /// Sets `branch` on `remote` to `commit`, if it is still at `expected` or, with none, absent.
    pub async fn push(
        &self,
        remote: &Remote,
        branch: &Branch,
        commit: &Commit,
        expected: Option<&Commit>,
    ) -> Result<Push> {
        self.push_ref(remote, &branch.full_ref(), commit, expected).await
    }

    pub async fn push_ref(
        &self,
        remote: &Remote,
        name: &str,
        commit: &Commit,
        expected: Option<&Commit>,
    ) -> Result<Push> {
        let lease = format!("--force-with-lease={name}:{}", expected.map_or("", Commit::as_str));
        let push =
            remote.git(self.path(), "push").args(["--porcelain", "--no-follow-tags", &lease]);
        let output =
            push.arg("--").arg(&remote.url).arg(format!("{commit}:{name}")).output().await?;

        let report = String::from_utf8_lossy(&output.stdout);
        let rejection = report.lines().find(|line| line.starts_with('!'));
        match rejection.and_then(|line| line.rsplit('\t').next()) {
            Some(why) if why.contains("stale info") => Ok(Push::Stale),
            Some(why) if why.starts_with("[remote rejected]") => {
                Ok(Push::Refused(one_line(&format!("{why}: {}", complaint(&output)), 400)))
            }
            _ if output.status.success() => Ok(Push::Done),
            _ => Err(failure("push", &output)),
        }
    }
}
