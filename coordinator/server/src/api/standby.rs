//! The service that standbys call.

use std::sync::Arc;
use std::time::Duration;

use agb_model::settings::Settings;
use agb_model::text::one_line;
use agb_model::{AgentName, Commit};
use agb_proto::v1::standby_service_server::StandbyService;
use agb_proto::{parse_all, v1};
use anyhow::{Context, Result, ensure};
use tonic::codegen::BoxStream;
use tonic::{Request, Response, Status, Streaming};

use super::{StreamSender, large_files, source, streams, to_status};
use crate::ServerContext;
use crate::driver::changes::RecordStandbyReport;
use crate::fleet::failover::primary;
use crate::listener::Caller;
use crate::persist::files;
use crate::persist::store::{FORMAT, Write};

const WRITES_AT_ONCE: usize = 512;
const SETTINGS_PAUSE: Duration = Duration::from_secs(1);

type Reply<T> = Result<Response<T>, Status>;

pub(super) struct Standbys(pub(super) Arc<ServerContext>);

#[tonic::async_trait]
impl StandbyService for Standbys {
    type FollowStream = BoxStream<v1::Copy>;
    type FetchWorkStream = BoxStream<v1::FetchResponse>;

    async fn follow(
        &self,
        request: Request<Streaming<v1::StandbyReport>>,
    ) -> Reply<Self::FollowStream> {
        let Caller::Member { member, .. } = Caller::of(&request).clone() else {
            return Err(Status::failed_precondition("only another coordinator can follow"));
        };
        let follow = async |server: Arc<ServerContext>, sender| {
            let name = member.name;
            let mut reports = request.into_inner();
            receive_report(&server, &name, &mut reports).await?;
            let listen = async {
                loop {
                    receive_report(&server, &name, &mut reports).await?;
                }
            };
            tokio::select! {
                ended = listen => ended,
                ended = send_copy(&server, sender) => ended,
            }
        };
        Ok(Response::new(streams::from_producer(&self.0, follow)))
    }

    async fn list_work(&self, _: Request<v1::ListWorkRequest>) -> Reply<v1::WorkList> {
        let mut list = v1::WorkList::default();
        for (id, commits) in self.0.queries.commits_in_use().await? {
            let work = async {
                let mirror = &self.0.repos.get(&id).await?.mirror;
                let commits = mirror.known_of(&Vec::from_iter(commits)).await?;
                let refs = mirror.refs().await?;
                anyhow::Ok(v1::RepoWork {
                    repo: id.to_string(),
                    refs: refs.into_iter().map(|(name, commit)| (name, commit.into())).collect(),
                    commits: commits.into_iter().map(Into::into).collect(),
                })
            };
            list.repos.push(work.await.map_err(to_status)?);
        }
        Ok(Response::new(list))
    }

    async fn fetch_work(
        &self,
        request: Request<v1::FetchWorkRequest>,
    ) -> Reply<Self::FetchWorkStream> {
        let send = async {
            let v1::FetchWorkRequest { repo, wanted, known, large_file } = request.into_inner();
            let repo = self.0.repos.get(&repo.parse()?).await?;
            let wanted: Vec<Commit> = parse_all(&wanted)?;
            let header = v1::FetchResponse::default();
            let Some(file) = large_file else {
                return source::stream_pack(&repo.mirror, header, &wanted, &known).await;
            };
            let message = |data| v1::FetchResponse { data, ..Default::default() };
            large_files::stream_file(&repo.mirror, &file.parse()?, message)
        };
        send.await.map(Response::new).map_err(to_status)
    }

    async fn freeze(&self, _: Request<v1::FreezeRequest>) -> Reply<v1::FreezeResponse> {
        Ok(Response::new(v1::FreezeResponse {
            position: primary::freeze(&self.0).await.map_err(to_status)?,
        }))
    }
}

async fn receive_report(
    server: &ServerContext,
    name: &AgentName,
    reports: &mut Streaming<v1::StandbyReport>,
) -> Result<()> {
    let report = reports.message().await?.context("the standby hung up")?;
    ensure!(
        report.format >= FORMAT,
        "the primary's store has format {FORMAT}; upgrade agb on the standby"
    );
    let record = RecordStandbyReport {
        standby: name.clone(),
        term: report.term,
        addresses: parse_all(&report.addresses)?,
        problem: report.problem.map(|problem| one_line(&problem, 500)),
    };
    server.driver.change(record).await
}

/// Sends the authority, the settings and the whole store, and from then on each change to them.
async fn send_copy(server: &ServerContext, sender: StreamSender<v1::Copy>) -> Result<()> {
    let mut last_text = None;
    // Returns the settings' text if it has changed, and this coordinator could use it.
    let mut new_settings = || {
        let text = files::settings_text(&server.home).ok()?;
        if last_text.as_ref() == Some(&text) {
            return None;
        }
        last_text = Some(text.clone());
        Settings::parse(&text).is_ok().then_some(text)
    };
    let authority = Some(std::fs::read_to_string(files::authority(&server.home))?);
    sender
        .send(v1::Copy { authority, settings: new_settings(), continues: true, writes: Vec::new() })
        .await?;

    let (snapshot, mut commits) = server.queries.replication_feed().await?;
    let whole: Vec<_> = snapshot.into_iter().map(|(key, value)| (key, Some(value))).collect();
    send_writes(&sender, &whole).await?;
    drop(whole);
    let mut settings_checks = tokio::time::interval(SETTINGS_PAUSE);
    loop {
        tokio::select! {
            writes = commits.recv() => send_writes(&sender, &writes.context("the standby has fallen behind")?).await?,
            _ = settings_checks.tick() => if let settings @ Some(_) = new_settings() {
                sender.send(v1::Copy { settings, ..Default::default() }).await?;
            }
        }
    }
}

async fn send_writes(sender: &StreamSender<v1::Copy>, writes: &[Write]) -> Result<()> {
    let mut parts = writes.chunks(WRITES_AT_ONCE).peekable();
    while let Some(part) = parts.next() {
        let write = |(key, value): &Write| v1::Write {
            key: key.to_vec(),
            value: value.as_ref().map(|bytes| bytes.to_vec()),
        };
        let writes = part.iter().map(write).collect();
        let continues = parts.peek().is_some();
        sender.send(v1::Copy { writes, continues, ..Default::default() }).await?;
    }
    Ok(())
}
