//! A login as one call has it: a folder of agb's own in place of the CLI's, which is kept current
//! while the call runs and removed when it ends. After a crash it goes with the other temporary
//! folders.

use std::fs::{self, File};
use std::io::Write;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use agb_model::{Callee, ProviderKind, Secrets};
use agb_process::Job;
use anyhow::{Context, Result};
use rustix::fs::{Mode, OFlags};
use tokio_util::sync::CancellationToken;

use super::renewal::RenewalReason;
use super::{Credential, Destination, Extract, Layout, Login, Token};
use crate::confinement::JobContext;
use crate::disk::scratch::Scratch;
use crate::provider::probe::Probe;
use crate::{AgentContext, coding_cli};

/// The time limit of each program that reads or renews a credential.
const TIME_LIMIT: Duration = Duration::from_secs(45);
/// The pause before a call has a token renewed again, however short its life is.
const RENEWAL_PAUSE: Duration = Duration::from_secs(30);
const PAUSE: Duration = Duration::from_millis(100);

/// This variable would lead the AWS SDK back into the owner's folder.
const AWS_CREDENTIALS_FILE: &str = "AWS_SHARED_CREDENTIALS_FILE";

pub(in crate::provider) struct SandboxLogin<'a> {
    owners_login: OwnersLogin<'a>,
    layout: &'static Layout,
    home: Scratch,
    copies: Vec<CredentialCopy<'a>>,
}

/// Reads and renews the owner's credentials, outside the sandbox.
struct OwnersLogin<'a> {
    agent: &'a AgentContext,
    /// The CLI whose login it is.
    owner: Callee,
    secrets: &'a Secrets,
    /// An empty folder for its programs, which the call cannot reach.
    dir: Scratch,
    /// Nothing cancels this: a CLI that is ended halfway through a renewal loses the login.
    stop: CancellationToken,
}

/// One credential, as the call has it.
struct CredentialCopy<'a> {
    credential: &'a Credential,
    /// The file's folder and name. The folder is opened before the call starts, so that no link
    /// which the call makes is ever followed.
    place: Option<(OwnedFd, PathBuf)>,
    current: Extract,
    first_token: Option<String>,
    next_reading: Instant,
    next_renewal: Instant,
}

impl<'a> SandboxLogin<'a> {
    /// Makes the call's home, and copies the credentials there. Returns `None` for a provider that
    /// gets no login.
    pub(in crate::provider) async fn open(
        agent: &'a AgentContext,
        callee: &Callee,
        login: &'a Login,
        secrets: &'a Secrets,
    ) -> Result<Option<Self>> {
        let Some(layout) = login.layout else { return Ok(None) };
        let owner = owner_of_login(agent, callee)?;
        let dir = agent.scratches.make()?;
        let owners_login =
            OwnersLogin { agent, owner, secrets, dir, stop: CancellationToken::new() };
        let home = agent.scratches.make()?;
        fs::create_dir_all(home.path().join(layout.folder))?;
        if let Some(name) = layout.settings_file {
            let file = home.path().join(name);
            file.parent().map_or(Ok(()), fs::create_dir_all)?;
            fs::write(file, login.settings.to_string())?;
        }

        let mut copies = Vec::new();
        for credential in &login.credentials {
            let Some((current, pause)) = owners_login.read(credential).await else { continue };
            let place = open_place(home.path(), &credential.destination)?;
            let now = Instant::now();
            let mut copy = CredentialCopy {
                credential,
                place,
                current,
                first_token: None,
                next_reading: now + pause,
                next_renewal: now,
            };
            copy.write()?;
            copy.bring_up_to_date(&owners_login).await?;
            copy.first_token = copy.token().map(|token| token.value.clone());
            copies.push(copy);
        }
        Ok(Some(Self { owners_login, layout, home, copies }))
    }

    /// Returns what the CLI takes for its home.
    pub(in crate::provider) fn home(&self) -> &Path {
        self.home.path()
    }

    pub(in crate::provider) fn apply_to(&self, job: &mut Job, job_context: &mut JobContext) {
        let Layout { folder, variable: (variable, value), .. } = self.layout;
        let home = self.home();
        let mut owners_folders = coding_cli::gather(|cli| cli.environment.owners_folders);
        owners_folders.push(AWS_CREDENTIALS_FILE);
        job.env.retain(|name, _| !owners_folders.iter().any(|owners| name == owners));
        job.env.insert(variable.into(), home.join(value).components().as_path().into());
        for copy in &self.copies {
            let (name, value) = match copy.credential.destination {
                Destination::File(_) => continue,
                Destination::NamedFile { file, variable } => (variable, home.join(file).into()),
                Destination::Variable(name) => (name, copy.current.content.as_str().into()),
            };
            job.env.insert(name.into(), value);
        }
        job_context.writable.push(home.to_owned());
        job_context.links.push((folder.into(), home.join(folder)));
    }

    /// Keeps the copies current. It returns soon after `done` is cancelled, but never halfway
    /// through a renewal.
    pub(in crate::provider) async fn keep_current(&mut self, done: &CancellationToken) {
        while done.run_until_cancelled(tokio::time::sleep(PAUSE)).await.is_some() {
            for copy in &mut self.copies {
                // The call has spoilt its own folder, and will say that it has no login.
                if let Err(error) = copy.bring_up_to_date(&self.owners_login).await {
                    tracing::warn!("could not pass a new token on to a call: {error:#}");
                }
            }
        }
    }

    /// Returns whether another call would have a newer token. Call this after the service has
    /// refused the login.
    pub(in crate::provider) async fn has_newer_token(&mut self) -> bool {
        for copy in &mut self.copies {
            let Some(first) = copy.first_token.clone() else { continue };
            let refused = Token { value: first, renew_at: None };
            let latest =
                self.owners_login.renew(copy.credential, &refused, RenewalReason::Refused).await;
            if latest
                .and_then(|latest| latest.renewable)
                .is_some_and(|token| token.value != refused.value)
            {
                return true;
            }
        }
        false
    }
}

impl OwnersLogin<'_> {
    fn probe(&self) -> Probe<'_> {
        Probe::new(self.agent, &self.owner, self.dir.path(), TIME_LIMIT, &self.stop)
    }

    /// Returns the owner's credential as it is now, and how long to wait before reading it again.
    async fn read(&self, credential: &Credential) -> Option<(Extract, Duration)> {
        for source in &credential.sources {
            let stored = source.read(&self.probe()).await;
            if let Some(extract) = stored.and_then(|stored| (credential.extract)(&stored)) {
                self.secrets.learn(extract.secrets.iter().cloned());
                return Some((extract, source.pause()));
            }
        }
        None
    }

    /// Has `token` renewed, unless somebody else has done that, and returns what the owner has then.
    async fn renew(
        &self,
        credential: &Credential,
        token: &Token,
        reason: RenewalReason,
    ) -> Option<Extract> {
        let mut history = self.agent.renewals.turn(self.owner.provider.kind).await?;
        let (latest, _) = self.read(credential).await?;
        if !latest.has(token) {
            return Some(latest);
        }
        let outcome = history.renew(&self.probe(), token, reason).await;
        let (latest, _) = self.read(credential).await?;
        if let (Err(error), true) = (outcome, latest.has(token)) {
            tracing::warn!("could not renew the login of {}: {error:#}", self.owner.provider.name);
        }
        Some(latest)
    }
}

impl CredentialCopy<'_> {
    fn token(&self) -> Option<&Token> {
        self.current.renewable.as_ref()
    }

    /// Renews or rereads the credential if that is due. The call keeps what it has while the
    /// owner's store is empty or half written.
    async fn bring_up_to_date(&mut self, owners_login: &OwnersLogin<'_>) -> Result<()> {
        // A running program's variables cannot be changed.
        if self.place.is_none() {
            return Ok(());
        }
        let latest = match self.token().cloned() {
            Some(token) if token.is_due() && self.next_renewal <= Instant::now() => {
                let latest = owners_login.renew(self.credential, &token, RenewalReason::Due).await;
                self.next_renewal = Instant::now() + RENEWAL_PAUSE;
                latest
            }
            _ if self.next_reading <= Instant::now() => {
                let (latest, pause) = owners_login.read(self.credential).await.unzip();
                let usual = || self.credential.sources.iter().map(super::Source::pause).max();
                self.next_reading = Instant::now() + pause.or_else(usual).unwrap_or(PAUSE);
                latest
            }
            _ => None,
        };
        match latest.filter(|latest| latest.content != self.current.content) {
            Some(latest) => {
                self.current = latest;
                self.write()
            }
            None => Ok(()),
        }
    }

    /// Replaces the file in one step, since the CLI may read it at any time.
    fn write(&self) -> Result<()> {
        let Some((folder, name)) = &self.place else { return Ok(()) };
        let draft = format!(".draft-{:016x}", fastrand::u64(..));
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let file = rustix::fs::openat(folder, &draft, flags, Mode::RUSR | Mode::WUSR)?;
        File::from(file).write_all(self.current.content.as_bytes())?;
        Ok(rustix::fs::renameat(folder, &draft, folder, name)?)
    }
}

fn open_place(home: &Path, destination: &Destination) -> Result<Option<(OwnedFd, PathBuf)>> {
    let (Destination::File(file) | Destination::NamedFile { file, .. }) = destination else {
        return Ok(None);
    };
    let (folder, name) = file.rsplit_once('/').unwrap_or(("", file));
    fs::create_dir_all(home.join(folder))?;
    Ok(Some((File::open(home.join(folder))?.into(), name.into())))
}

/// Returns the CLI to run outside the sandbox. For a `command` provider that is never its own
/// program.
fn owner_of_login(agent: &AgentContext, callee: &Callee) -> Result<Callee> {
    let mut provider = callee.provider.clone();
    if let Some(name) = provider.login.and_then(ProviderKind::program) {
        let built_in = agent.settings.borrow().provider(&name.parse()?);
        provider = built_in.with_context(|| format!("there is no provider {name}"))?;
    }
    Ok(Callee { provider, ..callee.clone() })
}
