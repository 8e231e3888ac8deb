//! A standby's copy of its primary: the store, the authority, the settings, and the commits.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::time::Duration;

use agb_core::Scanner;
use agb_git::{Mirror, Pack, Trust};
use agb_model::{Commit, MemberRole};
use agb_proto::remote::{IdleTimeout, Membership, write_private};
use agb_proto::v1::standby_service_client::StandbyServiceClient;
use agb_proto::{backoff, pack, parse_all, v1};
use anyhow::{Context, Result};
use backon::{ConstantBuilder, Retryable};
use futures_util::StreamExt;
use tokio::sync::{Mutex, watch};
use tokio::time::sleep;
use tokio_stream::wrappers::IntervalStream;
use tokio_util::sync::CancellationToken;
use tonic::transport::Channel;
use tonic::{Code, Status};

use super::{certify_self, own_addresses};
use crate::ServerContext;
use crate::driver::changes::{LoadOutline, StoreCopy};
use crate::driver::{Background, Outline};
use crate::persist::files;
use crate::persist::store::Write;

const RETRY_PAUSE: Duration = Duration::from_millis(500);
const REPORT_PAUSE: Duration = Duration::from_millis(250);
/// The least time between two copies of the primary's mirrors.
const MIRRORS_PAUSE: Duration = Duration::from_secs(1);

type Client = StandbyServiceClient<Channel>;

/// The primary has revoked this standby, with this message.
pub(super) struct Revoked(pub(super) String);

pub(super) struct Replica<'a> {
    server: &'a ServerContext,
    /// The connection to the primary. It is set only while the copy is whole and current.
    link: watch::Sender<Option<Client>>,
    position: watch::Sender<u64>,
    /// The state of the primary's scanner, according to the copy.
    scanner: watch::Sender<Option<Scanner>>,
    /// This is marked as changed when a ticket changes, since the ticket may name a new commit.
    tickets_changed: watch::Sender<()>,
    problem: watch::Sender<Option<String>>,
    mirrors_lock: Mutex<()>,
    /// This is cancelled when the store has become this coordinator's own.
    has_taken_over: CancellationToken,
}

impl<'a> Replica<'a> {
    pub(super) fn new(server: &'a ServerContext) -> Self {
        Self {
            server,
            link: watch::Sender::default(),
            position: watch::Sender::default(),
            scanner: watch::Sender::default(),
            tickets_changed: watch::Sender::default(),
            problem: watch::Sender::default(),
            mirrors_lock: Mutex::default(),
            has_taken_over: CancellationToken::new(),
        }
    }

    pub(super) fn scanner(&self) -> Option<Scanner> {
        *self.scanner.borrow()
    }

    pub(super) fn is_linked(&self) -> bool {
        self.link.borrow().is_some()
    }

    pub(super) async fn linked(&self) {
        _ = self.link.subscribe().wait_for(Option::is_some).await;
    }

    pub(super) async fn unlinked(&self) {
        _ = self.link.subscribe().wait_for(Option::is_none).await;
    }

    pub(super) fn stop_copying(&self) {
        self.has_taken_over.cancel();
    }

    /// Shows why this standby could not take over, in its own status and in the primary's.
    pub(super) async fn set_takeover_problem(&self, problem: Option<String>) {
        self.problem.send_replace(problem.clone());
        self.server.set_problem(Background::Witness, problem).await;
    }

    /// Follows the primary's store, and connects again after every failure but a revocation.
    pub(super) async fn replicate_store(&self) -> Revoked {
        let pauses = ConstantBuilder::new().with_delay(RETRY_PAUSE).without_max_times();
        let Err(error) =
            (|| self.follow_until_lost()).retry(pauses).when(|error| !is_revocation(error)).await;
        Revoked(describe(&error))
    }

    async fn follow_until_lost(&self) -> Result<Infallible> {
        let Err(error) = self.follow().await;
        self.link.send_replace(None);
        if !is_revocation(&error) {
            let problem = format!("it has no link to a primary: {}", describe(&error));
            self.server.set_problem(Background::Standby, Some(problem)).await;
        }
        Err(error)
    }

    async fn follow(&self) -> Result<Infallible> {
        let server = self.server;
        let known = server.driver.change(LoadOutline).await?;
        self.scanner.send_replace(known.witness().map(|_| known.scanner()));
        let idle_timeout = IdleTimeout(known.settings().coordinator.lease_ttl());
        let channel = self.membership(&known).await?.connect(idle_timeout).await?;
        let mut client =
            Client::new(channel).max_decoding_message_size(agb_proto::MAX_OPERATOR_MESSAGE_BYTES);

        let addresses: Vec<_> = own_addresses(server).into_iter().map(String::from).collect();
        let problem = self.problem.subscribe();
        let term = known.term().0;
        let reports = IntervalStream::new(tokio::time::interval(REPORT_PAUSE)).map(move |_| {
            v1::StandbyReport {
                addresses: addresses.clone(),
                problem: problem.borrow().clone(),
                term,
                format: crate::persist::store::FORMAT,
            }
        });
        let mut copies = client.follow(reports).await?.into_inner();
        let mut writes = Vec::new();
        loop {
            let copy = copies.message().await?.context("the primary hung up")?;
            self.store_files(&copy)?;
            writes.extend(
                copy.writes
                    .into_iter()
                    .map(|write| (write.key.into(), write.value.map(Into::into))),
            );
            if copy.continues || (writes.is_empty() && self.is_linked()) {
                continue;
            }
            let copy = self.store(std::mem::take(&mut writes)).await?;
            self.membership(&copy).await?;
            if self.link.send_replace(Some(client.clone())).is_none() {
                tracing::info!("following the primary, in term {}", copy.term());
                server.set_problem(Background::Standby, None).await;
            }
        }
    }

    /// Returns this standby's membership. It is renewed if it is due, or lacks a coordinator's address.
    async fn membership(&self, copy: &agb_core::Core) -> Result<Membership> {
        let home = &self.server.home;
        let known =
            Membership::load(home, MemberRole::Standby)?.context("its membership is gone")?;
        let is_current = copy
            .coordinator_addresses()
            .iter()
            .all(|address| known.all_addresses().contains(address));
        match copy.member_named(&known.name) {
            Some(_) if !is_current || known.renewal_due_in().is_zero() => {
                certify_self(self.server, &Membership::own_key(home)?, copy).await
            }
            _ => Ok(known),
        }
    }

    /// Stores the authority and the settings that came with `copy`. The fleet's first coordinator
    /// keeps its own settings, since the others have theirs from it.
    fn store_files(&self, copy: &v1::Copy) -> Result<()> {
        let authority = files::authority(&self.server.home);
        let settings = files::fleet_settings(&self.server.home);
        if let Some(pem) = copy.authority.as_ref().filter(|_| !authority.exists()) {
            write_private(&authority, pem.as_bytes())?;
        }
        if let Some(text) = copy.settings.as_ref().filter(|_| settings.exists()) {
            write_private(&settings, text.as_bytes())?;
        }
        Ok(())
    }

    /// Stores the primary's writes, and returns the outline of the copy that results.
    async fn store(&self, writes: Vec<Write>) -> Result<Outline> {
        let changes_ticket = writes.iter().any(|(key, _)| key.starts_with(b"record/ticket/"));
        let store = StoreCopy {
            writes,
            is_snapshot: !self.is_linked(),
            has_taken_over: self.has_taken_over.clone(),
        };
        let (position, copy) = self.server.driver.change(store).await?;
        self.position.send_replace(position);
        self.scanner.send_replace(Some(copy.scanner()));
        self.tickets_changed.send_if_modified(|()| changes_ticket);
        Ok(copy)
    }

    /// Copies the primary's commits whenever a ticket has changed.
    pub(super) async fn replicate_mirrors(&self) -> ! {
        let copy = || async {
            self.linked().await;
            let tickets_changed = self.tickets_changed.subscribe();
            self.copy_mirrors().await.map(|()| tickets_changed)
        };
        loop {
            let copied = copy.retry(backoff()).sleep(|pause| sleep(pause + MIRRORS_PAUSE)).notify(
                |error, _| {
                    tracing::debug!("could not copy the primary's commits: {error:#}");
                },
            );
            if let Ok(mut tickets_changed) = copied.await {
                _ = tickets_changed.changed().await;
            }
            sleep(MIRRORS_PAUSE).await;
        }
    }

    /// Freezes the primary, and copies all that it has.
    pub(super) async fn copy_the_rest(&self) -> Result<()> {
        self.copy_mirrors().await?;
        let last = self.client()?.freeze(v1::FreezeRequest {}).await?.into_inner().position;
        self.position.subscribe().wait_for(|position| *position >= last).await?;
        self.copy_mirrors().await
    }

    async fn copy_mirrors(&self) -> Result<()> {
        let _lock = self.mirrors_lock.lock().await;
        let mut client = self.client()?;
        for work in client.list_work(v1::ListWorkRequest {}).await?.into_inner().repos {
            let mirror = &self.server.repos.get(&work.repo.parse()?).await?.mirror;
            let own = mirror.refs().await?;
            let mut refs = work.refs;
            refs.retain(|name, commit| own.get(name).map(Commit::as_str) != Some(commit));
            let named: Vec<Commit> =
                parse_all(&refs.values().cloned().chain(work.commits).collect::<Vec<_>>())?;
            let known = BTreeSet::from_iter(mirror.known_of(&named).await?);
            let wanted: Vec<_> =
                named.into_iter().filter(|commit| !known.contains(commit)).collect();
            if !wanted.is_empty() {
                let request = v1::FetchWorkRequest {
                    repo: work.repo.clone(),
                    large_file: None,
                    wanted: wanted.iter().map(ToString::to_string).collect(),
                    known: own
                        .into_iter()
                        .filter(|(name, _)| name.starts_with("refs/agb/"))
                        .map(|(_, commit)| commit.into())
                        .collect(),
                };
                let mut responses = client.fetch_work(request).await?.into_inner();
                let header = responses.message().await?.context("the primary sent no pack")?;
                let chunks = responses.map(|response| response.map(|response| response.data));
                let data = pack::collect(chunks, mirror.pack_file()?, u64::MAX).await??;
                mirror
                    .unpack(
                        Pack { data, shallow: parse_all(&header.shallow)? },
                        &wanted,
                        Trust::Source,
                    )
                    .await?;
            }
            for (name, commit) in refs {
                let commit = commit.parse()?;
                // A base's Git LFS files are left out, since they can be fetched again from the
                // forge.
                if !name.starts_with("refs/agb/") {
                    copy_large_files(&mut client, &work.repo, mirror, &commit).await?;
                }
                mirror.set_ref(&name, &commit).await?;
            }
        }
        Ok(())
    }

    fn client(&self) -> Result<Client> {
        self.link.borrow().clone().context("it has no link to the primary")
    }
}

fn is_revocation(error: &anyhow::Error) -> bool {
    error.downcast_ref::<Status>().is_some_and(|status| status.code() == Code::PermissionDenied)
}

fn describe(error: &anyhow::Error) -> String {
    match error.downcast_ref::<Status>() {
        Some(status) => status.message().to_owned(),
        None => format!("{error:#}"),
    }
}

/// Copies the Git LFS files that `commit` adds, as far as the primary has them.
async fn copy_large_files(
    client: &mut Client,
    repo: &str,
    mirror: &Mirror,
    commit: &Commit,
) -> Result<()> {
    let store = mirror.large_files();
    for file in mirror.large_files_added(commit).await?.iter().filter(|file| !store.has(file)) {
        let repo = repo.to_owned();
        let large_file = Some(file.to_string());
        let request = v1::FetchWorkRequest { repo, large_file, ..Default::default() };
        let responses = client.fetch_work(request).await?.into_inner();
        let chunks = responses.map(|response| response.map(|response| response.data));
        let content = pack::collect(chunks, mirror.pack_file()?, file.size()).await??;
        if content.metadata()?.len() > 0 {
            store.add(file, content).await?;
        }
    }
    Ok(())
}
