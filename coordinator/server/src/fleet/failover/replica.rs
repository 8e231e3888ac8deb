//! A standby's copy of its primary: the store, the authority, the settings, and the commits.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::time::Duration;

use agb_core::Scanner;
use agb_git::{Mirror, Pack, Trust};
use agb_model::{Commit, MemberRole};
use agb_proto::remote::{Membership, Patience, write_private};
use agb_proto::v1::standby_service_client::StandbyServiceClient;
use agb_proto::{Backoff, pack, parse_all, v1};
use anyhow::{Context, Result, ensure};
use futures_util::StreamExt;
use tokio::sync::{Mutex, watch};
use tokio::time::sleep;
use tokio_stream::wrappers::IntervalStream;
use tokio_util::sync::CancellationToken;
use tonic::transport::Channel;
use tonic::{Code, Status};

use super::standby::outline;
use super::{certify_self, own_addresses};
use crate::ServerContext;
use crate::driver::Background;
use crate::persist::files;
use crate::persist::store::Write;

const RETRY_PAUSE: Duration = Duration::from_millis(500);
const REPORT_PAUSE: Duration = Duration::from_millis(250);
/// The least time between two looks at the primary's mirrors.
const WORK_PAUSE: Duration = Duration::from_secs(1);

type Client = StandbyServiceClient<Channel>;

pub(super) struct Revoked(pub(super) String);

pub(super) struct Replica<'a> {
    server: &'a ServerContext,
    /// Set while the copy is whole and current.
    link: watch::Sender<Option<Client>>,
    position: watch::Sender<u64>,
    /// As the copy has it.
    scanner: watch::Sender<Option<Scanner>>,
    /// Marked as changed when a ticket has, since that may name a new commit.
    has_work: watch::Sender<()>,
    problem: watch::Sender<Option<String>>,
    work_turn: Mutex<()>,
    /// Given when the store has become this coordinator's own.
    closed: CancellationToken,
}

impl<'a> Replica<'a> {
    pub(super) fn new(server: &'a ServerContext) -> Self {
        let (link, position, scanner, has_work, problem, work_turn, closed) = Default::default();
        Self { server, link, position, scanner, has_work, problem, work_turn, closed }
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

    pub(super) fn close(&self) {
        self.closed.cancel();
    }

    /// Shows it in this coordinator's status, and in the primary's.
    pub(super) async fn complain(&self, problem: Option<String>) {
        self.problem.send_replace(problem.clone());
        self.server.set_problem(Background::Witness, problem).await;
    }

    pub(super) async fn keep_copy(&self) -> Revoked {
        loop {
            let Err(error) = self.follow().await;
            self.link.send_replace(None);
            let why = match error.downcast_ref::<Status>() {
                Some(it) if it.code() == Code::PermissionDenied => {
                    return Revoked(it.message().to_owned());
                }
                Some(status) => status.message().to_owned(),
                None => format!("{error:#}"),
            };
            self.server
                .set_problem(
                    Background::Standby,
                    Some(format!("it has no link to a primary: {why}")),
                )
                .await;
            sleep(RETRY_PAUSE).await;
        }
    }

    async fn follow(&self) -> Result<Infallible> {
        let Self { server, .. } = *self;
        let known = outline(server).await?;
        self.scanner.send_replace(known.witness().map(|_| known.scanner()));
        let patience = Patience(known.settings().coordinator.lease_ttl());
        let channel = self.membership(&known).await?.connect(patience).await?;
        let mut client =
            Client::new(channel).max_decoding_message_size(agb_proto::MAX_OPERATOR_MESSAGE_BYTES);

        let addresses: Vec<_> = own_addresses(server).into_iter().map(String::from).collect();
        let (problem, term) = (self.problem.subscribe(), known.term().0);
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
            self.keep_files(&copy)?;
            writes.extend(
                copy.writes.into_iter().map(|it| (it.key.into(), it.value.map(Into::into))),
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

    async fn membership(&self, copy: &agb_core::Core) -> Result<Membership> {
        let home = &self.server.home;
        let known =
            Membership::load(home, MemberRole::Standby)?.context("its membership is gone")?;
        let is_current =
            copy.coordinator_addresses().iter().all(|it| known.all_addresses().contains(it));
        match copy.member_named(&known.name) {
            Some(_) if !is_current || known.renewal_due_in().is_zero() => {
                certify_self(self.server, &Membership::own_key(home)?, copy).await
            }
            _ => Ok(known),
        }
    }

    /// The fleet's first coordinator keeps its own settings, which are what the others have.
    fn keep_files(&self, copy: &v1::Copy) -> Result<()> {
        let (authority, settings) =
            (files::authority(&self.server.home), files::fleet_settings(&self.server.home));
        if let Some(pem) = copy.authority.as_ref().filter(|_| !authority.exists()) {
            write_private(&authority, pem.as_bytes())?;
        }
        if let Some(text) = copy.settings.as_ref().filter(|_| settings.exists()) {
            write_private(&settings, text.as_bytes())?;
        }
        Ok(())
    }

    /// Returns the outline of the copy that this makes.
    async fn store(&self, writes: Vec<Write>) -> Result<agb_core::Core> {
        let (is_whole, closed) = (!self.is_linked(), self.closed.clone());
        let has_work = writes.iter().any(|(key, _)| key.starts_with(b"record/ticket/"));
        let stored = self.server.driver.force(move |state| {
            ensure!(!closed.is_cancelled(), "it has taken over");
            state.is_behind = true;
            if is_whole {
                state.store.install(writes)?
            } else {
                state.store.apply(&writes)?
            };
            Ok((state.store.position(), state.outline()?))
        });
        let (position, copy) = stored.await??;
        self.position.send_replace(position);
        self.scanner.send_replace(Some(copy.scanner()));
        self.has_work.send_if_modified(|()| has_work);
        Ok(copy)
    }

    pub(super) async fn keep_work(&self) -> ! {
        let (mut has_work, mut backoff) = (self.has_work.subscribe(), Backoff::default());
        loop {
            self.linked().await;
            has_work.mark_unchanged();
            match self.copy_work().await {
                Ok(()) => {
                    backoff = Backoff::default();
                    _ = has_work.changed().await;
                }
                Err(error) => {
                    tracing::debug!("could not copy the primary's commits: {error:#}");
                    sleep(backoff.next_pause()).await;
                }
            }
            sleep(WORK_PAUSE).await;
        }
    }

    /// Has the primary stop, and gets all that it has.
    pub(super) async fn copy_the_rest(&self) -> Result<()> {
        self.copy_work().await?;
        let last = self.client()?.freeze(v1::FreezeRequest {}).await?.into_inner().position;
        self.position.subscribe().wait_for(|position| *position >= last).await?;
        self.copy_work().await
    }

    async fn copy_work(&self) -> Result<()> {
        let (_turn, mut client) = (self.work_turn.lock().await, self.client()?);
        for work in client.list_work(v1::ListWorkRequest {}).await?.into_inner().repos {
            let mirror = &self.server.repos.get(&work.repo.parse()?).await?.mirror;
            let own = mirror.refs().await?;
            let mut refs = work.refs;
            refs.retain(|name, commit| own.get(name).map(Commit::as_str) != Some(commit));
            let named: Vec<Commit> =
                parse_all(&refs.values().cloned().chain(work.commits).collect::<Vec<_>>())?;
            let known = BTreeSet::from_iter(mirror.known_of(&named).await?);
            let wanted: Vec<_> = named.into_iter().filter(|it| !known.contains(it)).collect();
            if !wanted.is_empty() {
                let request = v1::FetchWorkRequest {
                    repo: work.repo.clone(),
                    large_file: None,
                    wanted: wanted.iter().map(ToString::to_string).collect(),
                    known: own
                        .into_iter()
                        .filter(|(name, _)| name.starts_with("refs/agb/"))
                        .map(|(_, it)| it.into())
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
                // Those of a base can be fetched again from where they came.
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

/// Copies the Git LFS files that `commit` adds, as far as the primary has them.
async fn copy_large_files(
    client: &mut Client,
    repo: &str,
    mirror: &Mirror,
    commit: &Commit,
) -> Result<()> {
    let store = mirror.large_files();
    for file in mirror.large_files_added(commit).await?.iter().filter(|file| !store.has(file)) {
        let (repo, large_file) = (repo.to_owned(), Some(file.to_string()));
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
