//! The service that agents call.

use std::sync::Arc;

use agb_model::{AgentName, FromAgent, Hello, Slug, TaskId};
use agb_proto::v1::agent_service_server::AgentService;
use agb_proto::v1::session_request::Message;
use agb_proto::v1::{
    FetchLargeFileRequest, FetchLargeFileResponse, FetchRequest, FetchResponse, LogChunk,
    SessionRequest, SessionResponse, ShareBaselineRequest, ShareBaselineResponse,
    UploadLargeFileRequest, UploadLargeFileResponse, UploadRequest, UploadResponse,
};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::codegen::BoxStream;
use tonic::{Request, Response, Status, Streaming};

use super::{large_files, refusal, source, streams};
use crate::ServerContext;
use crate::driver::Session;
use crate::listener::Caller;

/// The messages that may wait for an agent before it is taken not to be listening.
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
        let (caller, mut incoming) = (Caller::of(&request).clone(), request.into_inner());
        let hello = Hello::try_from(incoming.message().await?.unwrap_or_default())?;
        let (downlink, outgoing) = mpsc::channel(MAX_UNREAD);
        let link = Link {
            server: self.0.clone(),
            agent: caller.speaking_as(hello.name.clone())?,
            session: downlink.downgrade(),
        };
        let key = caller.member()?.map(|member| member.key.clone());
        self.0.driver.change(|state| state.connect(hello, key, downlink)).await??;
        self.0.spawn_until_stopped(link.listen(incoming));
        Ok(Response::new(streams::until_stopped(&self.0, ReceiverStream::new(outgoing))))
    }

    async fn fetch(
        &self,
        request: Request<FetchRequest>,
    ) -> Result<Response<Self::FetchStream>, Status> {
        let caller = Caller::of(&request).clone();
        source::send(&self.0, &caller, request.into_inner())
            .await
            .map(Response::new)
            .map_err(refusal)
    }

    async fn upload(
        &self,
        request: Request<Streaming<UploadRequest>>,
    ) -> Result<Response<UploadResponse>, Status> {
        let caller = Caller::of(&request).clone();
        source::receive(&self.0, &caller, request.into_inner()).await.map_err(refusal)?;
        Ok(Response::new(UploadResponse {}))
    }

    async fn fetch_large_file(
        &self,
        request: Request<FetchLargeFileRequest>,
    ) -> Result<Response<Self::FetchLargeFileStream>, Status> {
        let caller = Caller::of(&request).clone();
        let content = large_files::send(&self.0, &caller, request.into_inner()).await;
        content.map(Response::new).map_err(refusal)
    }

    async fn upload_large_file(
        &self,
        request: Request<Streaming<UploadLargeFileRequest>>,
    ) -> Result<Response<UploadLargeFileResponse>, Status> {
        let caller = Caller::of(&request).clone();
        large_files::receive(&self.0, &caller, request.into_inner()).await.map_err(refusal)?;
        Ok(Response::new(UploadLargeFileResponse {}))
    }

    async fn share_baseline(
        &self,
        request: Request<ShareBaselineRequest>,
    ) -> Result<Response<ShareBaselineResponse>, Status> {
        let caller = Caller::of(&request).clone();
        let baseline = source::share_baseline(&self.0, &caller, request.into_inner()).await;
        Ok(Response::new(ShareBaselineResponse { baseline: baseline.map_err(refusal)? }))
    }
}

/// The incoming half of one session.
struct Link {
    server: Arc<ServerContext>,
    agent: AgentName,
    session: Session,
}

impl Link {
    async fn listen(self, incoming: Streaming<SessionRequest>) {
        if let Err(status) = self.take_all(incoming).await {
            tracing::info!("the session of {} ended: {}", self.agent, status.message());
            if let Some(downlink) = self.session.upgrade() {
                _ = downlink.try_send(Err(status));
            }
        }
        let Self { server, agent, session } = self;
        _ = server.driver.tell(move |state| state.disconnect(&agent, &session)).await;
    }

    async fn take_all(&self, mut incoming: Streaming<SessionRequest>) -> Result<(), Status> {
        while let Some(request) = incoming.message().await? {
            let message = match request.message {
                Some(Message::Heartbeat(heartbeat)) => {
                    FromAgent::Heartbeat(Box::new(heartbeat.into()))
                }
                Some(Message::Report(report)) => report.try_into()?,
                Some(Message::Overheard(reading)) => reading.try_into()?,
                Some(Message::Probed(answer)) => answer.try_into()?,
                Some(Message::AdHocDone(done)) => done.try_into()?,
                Some(Message::Log(chunk)) => {
                    self.take_log(chunk).await?;
                    continue;
                }
                // A newer agent may say things that this coordinator can do without.
                Some(Message::Hello(_)) | None => continue,
            };
            let (agent, session) = (self.agent.clone(), self.session.clone());
            self.server.driver.tell(move |state| state.receive(&agent, &session, message)).await?;
        }
        Ok(())
    }

    async fn take_log(&self, LogChunk { task, offset, data }: LogChunk) -> Result<(), Status> {
        let (agent, task) = (self.agent.clone(), TaskId(task));
        let ticket = self.server.driver.change(move |state| -> Option<Slug> {
            state.core.hear_of(&agent, task);
            Some(state.core.lease_of(&agent, task)?.ticket.slug())
        });
        let Some(ticket) = ticket.await? else { return Ok(()) };
        let logs = self.server.logs.clone();
        let written =
            tokio::task::spawn_blocking(move || logs.write(&ticket, task, offset, &data)).await;
        if let Ok(Err(error)) = written {
            tracing::warn!("could not write the log of task {task}: {error}");
        }
        Ok(())
    }
}
