//! The service that agents call.

use std::sync::Arc;

use agb_model::{AgentName, FromAgent, Hello, TaskId};
use agb_proto::v1::agent_service_server::AgentService;
use agb_proto::v1::session_request::Message;
use agb_proto::v1::{
    FetchLargeFileRequest, FetchLargeFileResponse, FetchRequest, FetchResponse, LogChunk,
    SessionRequest, SessionResponse, ShareBaselineRequest, ShareBaselineResponse,
    UploadLargeFileRequest, UploadLargeFileResponse, UploadRequest, UploadResponse,
};
use tokio::sync::mpsc;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;
use tonic::codegen::BoxStream;
use tonic::{Request, Response, Status, Streaming};

use super::{large_files, source, streams, to_status};
use crate::ServerContext;
use crate::driver::Session;
use crate::driver::changes::{Connect, Disconnect, Receive, ReceiveLog};
use crate::listener::Caller;

/// An agent that has this many messages waiting for it is disconnected.
const MAX_UNREAD: usize = 1024;

pub(super) struct Agents(pub(super) Arc<ServerContext>);

#[tonic::async_trait]
impl AgentService for Agents {
    type SessionStream = BoxStream<SessionResponse>;
    type FetchStream = BoxStream<FetchResponse>;
    type FetchLargeFileStream = BoxStream<FetchLargeFileResponse>;

    async fn session(
        &self,
        request: Request<Streaming<SessionRequest>>,
    ) -> Result<Response<Self::SessionStream>, Status> {
        let caller = Caller::of(&request).clone();
        let mut incoming = request.into_inner();
        let hello = Hello::try_from(incoming.message().await?.unwrap_or_default())?;
        let (downlink, outgoing) = mpsc::channel(MAX_UNREAD);
        let reader = SessionReader {
            server: self.0.clone(),
            agent: caller.speaking_as(hello.name.clone())?,
            session: downlink.downgrade(),
        };
        let key = caller.member()?.map(|member| member.key.clone());
        self.0.driver.change(Connect { hello, key, downlink }).await.map_err(to_status)?;
        self.0.spawn_until_stopped(reader.listen(incoming));
        let outgoing = ReceiverStream::new(outgoing).map(|message| *message);
        Ok(Response::new(streams::until_stopped(&self.0, outgoing)))
    }

    async fn fetch(
        &self,
        request: Request<FetchRequest>,
    ) -> Result<Response<Self::FetchStream>, Status> {
        let caller = Caller::of(&request).clone();
        source::send(&self.0, &caller, request.into_inner())
            .await
            .map(Response::new)
            .map_err(to_status)
    }

    async fn upload(
        &self,
        request: Request<Streaming<UploadRequest>>,
    ) -> Result<Response<UploadResponse>, Status> {
        let caller = Caller::of(&request).clone();
        source::receive(&self.0, &caller, request.into_inner()).await.map_err(to_status)?;
        Ok(Response::new(UploadResponse {}))
    }

    async fn fetch_large_file(
        &self,
        request: Request<FetchLargeFileRequest>,
    ) -> Result<Response<Self::FetchLargeFileStream>, Status> {
        let caller = Caller::of(&request).clone();
        let content = large_files::send(&self.0, &caller, request.into_inner()).await;
        content.map(Response::new).map_err(to_status)
    }

    async fn upload_large_file(
        &self,
        request: Request<Streaming<UploadLargeFileRequest>>,
    ) -> Result<Response<UploadLargeFileResponse>, Status> {
        let caller = Caller::of(&request).clone();
        large_files::receive(&self.0, &caller, request.into_inner()).await.map_err(to_status)?;
        Ok(Response::new(UploadLargeFileResponse {}))
    }

    async fn share_baseline(
        &self,
        request: Request<ShareBaselineRequest>,
    ) -> Result<Response<ShareBaselineResponse>, Status> {
        let caller = Caller::of(&request).clone();
        let baseline = source::share_baseline(&self.0, &caller, request.into_inner()).await;
        Ok(Response::new(ShareBaselineResponse { baseline: baseline.map_err(to_status)? }))
    }
}

/// Reads the incoming half of one session.
struct SessionReader {
    server: Arc<ServerContext>,
    agent: AgentName,
    session: Session,
}

impl SessionReader {
    async fn listen(self, incoming: Streaming<SessionRequest>) {
        if let Err(status) = self.receive_all(incoming).await {
            tracing::info!("the session of {} ended: {}", self.agent, status.message());
            if let Some(downlink) = self.session.upgrade() {
                _ = downlink.try_send(Box::new(Err(status)));
            }
        }
        let Self { server, agent, session } = self;
        _ = server.driver.enqueue(Disconnect { agent, session }).await;
    }

    async fn receive_all(&self, mut incoming: Streaming<SessionRequest>) -> Result<(), Status> {
        while let Some(request) = incoming.message().await? {
            let message = match request.message {
                Some(Message::Heartbeat(heartbeat)) => {
                    FromAgent::Heartbeat(Box::new(heartbeat.into()))
                }
                Some(Message::Report(report)) => report.try_into()?,
                Some(Message::QuotaReported(reading)) => reading.try_into()?,
                Some(Message::Probed(answer)) => answer.try_into()?,
                Some(Message::AdHocDone(done)) => done.try_into()?,
                Some(Message::Log(chunk)) => {
                    self.write_log(chunk).await?;
                    continue;
                }
                // A message that this coordinator does not know arrives as `None`, and is skipped.
                Some(Message::Hello(_)) | None => continue,
            };
            let agent = self.agent.clone();
            let session = self.session.clone();
            self.server.driver.enqueue(Receive { agent, session, message }).await?;
        }
        Ok(())
    }

    async fn write_log(&self, LogChunk { task, offset, data }: LogChunk) -> Result<(), Status> {
        let task = TaskId(task);
        let ticket = self.server.driver.change(ReceiveLog { agent: self.agent.clone(), task });
        let Some(ticket) = ticket.await.map_err(to_status)? else { return Ok(()) };
        let logs = self.server.logs.clone();
        let written =
            tokio::task::spawn_blocking(move || logs.write(&ticket, task, offset, &data)).await;
        if let Ok(Err(error)) = written {
            tracing::warn!("could not write the log of task {task}: {error}");
        }
        Ok(())
    }
}
