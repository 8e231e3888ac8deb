//! The service that `agbctl` calls.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use agb_core::{Drain, Input};
use agb_git::Checkout;
use agb_model::{AgentName, RepoId};
use agb_proto::v1::operator_service_server::OperatorService;
use agb_proto::v1::{self, Admission};
use tonic::codegen::BoxStream;
use tonic::{Request, Response, Status, Streaming};

use super::{diffs, enrolment, handover, reports, scans, streams, to_status};
use crate::driver::changes::{ClearBreakers, SetPaused};
use crate::fleet::failover::primary;
use crate::listener::Caller;
use crate::work::intake;
use crate::work::ticket_ops::TicketOp;
use crate::{ServerContext, commands, dashboard, learn};

type Reply<T> = Result<Response<T>, Status>;

fn reply<T>(answer: anyhow::Result<T>) -> Reply<T> {
    answer.map(Response::new).map_err(to_status)
}

#[derive(Clone)]
pub(crate) struct Operators(pub(crate) Arc<ServerContext>);

#[tonic::async_trait]
impl OperatorService for Operators {
    type WatchRunStream = BoxStream<v1::RunUpdate>;
    type CompilePlanStream = BoxStream<v1::CompileUpdate>;
    type RehearseStream = BoxStream<v1::RehearsalUpdate>;
    type ReadLogStream = BoxStream<v1::LogData>;
    type GetWorkStream = BoxStream<v1::WorkPiece>;
    type BackupStream = BoxStream<v1::BackupPiece>;
    type WatchLeasesStream = BoxStream<v1::LeaseEvent>;

    async fn submit_plan(&self, request: Request<v1::SubmitPlanRequest>) -> Reply<Admission> {
        reply(intake::submit_plan(&self.0, request.into_inner()).await)
    }

    async fn submit_issues(&self, request: Request<v1::SubmitIssuesRequest>) -> Reply<Admission> {
        reply(intake::submit_issues(&self.0, request.into_inner()).await)
    }

    async fn watch_run(
        &self,
        request: Request<v1::WatchRunRequest>,
    ) -> Reply<Self::WatchRunStream> {
        let id = request.into_inner().run_id.parse().map_err(to_status)?;
        Ok(Response::new(streams::run_updates(&self.0, id)))
    }

    async fn cancel(&self, request: Request<v1::CancelRequest>) -> Reply<v1::CancelResponse> {
        let message = self.0.driver.change(TicketOp::Cancel(request.into_inner())).await;
        reply(message.map(|message| v1::CancelResponse { message }))
    }

    async fn retry(&self, request: Request<v1::RetryRequest>) -> Reply<v1::RetryResponse> {
        let message = self.0.driver.change(TicketOp::Retry(request.into_inner())).await;
        reply(message.map(|message| v1::RetryResponse { message }))
    }

    async fn hand_back(
        &self,
        request: Request<Streaming<v1::HandBackRequest>>,
    ) -> Reply<v1::RetryResponse> {
        let message = handover::receive(&self.0, request.into_inner()).await;
        reply(message.map(|message| v1::RetryResponse { message }))
    }

    async fn get_known_commits(
        &self,
        request: Request<v1::ExplainRequest>,
    ) -> Reply<v1::KnownCommits> {
        reply(handover::known_commits(&self.0, request.into_inner()).await)
    }

    async fn get_work(&self, request: Request<v1::GetWorkRequest>) -> Reply<Self::GetWorkStream> {
        reply(handover::send(&self.0, request.into_inner()).await)
    }

    async fn tell(&self, request: Request<v1::TellRequest>) -> Reply<v1::TellResponse> {
        let message = self.0.driver.change(TicketOp::Tell(request.into_inner())).await;
        reply(message.map(|message| v1::TellResponse { message }))
    }

    async fn file_issue(&self, request: Request<v1::FileIssueRequest>) -> Reply<v1::FiledIssue> {
        reply(intake::file_issue(&self.0, request.into_inner()).await)
    }

    async fn approve(&self, request: Request<v1::ApproveRequest>) -> Reply<v1::ApproveResponse> {
        let message = self.0.driver.change(TicketOp::Approve(request.into_inner())).await;
        reply(message.map(|message| v1::ApproveResponse { message }))
    }

    async fn close(&self, request: Request<v1::CloseRequest>) -> Reply<v1::CloseResponse> {
        let message = self.0.driver.change(TicketOp::Close(request.into_inner())).await;
        reply(message.map(|message| v1::CloseResponse { message }))
    }

    async fn take_back(
        &self,
        request: Request<v1::TakeBackRequest>,
    ) -> Reply<v1::TakeBackResponse> {
        let message = self.0.driver.change(TicketOp::TakeBack(request.into_inner())).await;
        reply(message.map(|message| v1::TakeBackResponse { message }))
    }

    async fn mark_seen(&self, request: Request<v1::SeenPull>) -> Reply<v1::MarkSeenResponse> {
        let marked = self.0.driver.change(TicketOp::MarkSeen(request.into_inner())).await;
        reply(marked.map(|_| v1::MarkSeenResponse {}))
    }

    async fn allow(&self, request: Request<v1::AllowRequest>) -> Reply<v1::AllowResponse> {
        let message = self.0.driver.change(TicketOp::Allow(request.into_inner())).await;
        reply(message.map(|message| v1::AllowResponse { message }))
    }

    async fn answer(&self, request: Request<v1::AnswerRequest>) -> Reply<v1::AnswerResponse> {
        let message = self.0.driver.change(TicketOp::Answer(request.into_inner())).await;
        reply(message.map(|message| v1::AnswerResponse { message }))
    }

    async fn admit(&self, request: Request<v1::AdmitRequest>) -> Reply<v1::AdmitResponse> {
        let message = intake::admit_late(&self.0, request.into_inner()).await.map_err(to_status)?;
        Ok(Response::new(v1::AdmitResponse { message }))
    }

    async fn scan(&self, request: Request<v1::ScanRequest>) -> Reply<v1::ScanResponse> {
        reply(scans::scan(&self.0, request.into_inner()).await)
    }

    async fn preview_scan(&self, request: Request<v1::ScanRequest>) -> Reply<v1::ScanPreview> {
        reply(scans::preview(&self.0, request.into_inner()).await)
    }

    async fn get_frontier(&self, request: Request<v1::GetFrontierRequest>) -> Reply<v1::Frontier> {
        reply(scans::frontier(&self.0, request.into_inner()).await)
    }

    async fn get_clumps(&self, request: Request<v1::GetFrontierRequest>) -> Reply<v1::Clumps> {
        reply(scans::clumps(&self.0, request.into_inner()).await)
    }

    async fn get_scanner(&self, _: Request<v1::GetScannerRequest>) -> Reply<v1::ScannerView> {
        self.0.queries.scanner(&self.0).await.map(Response::new)
    }

    async fn set_scanner_paused(
        &self,
        request: Request<v1::SetScannerPausedRequest>,
    ) -> Reply<v1::SetScannerPausedResponse> {
        self.0
            .driver
            .change(Input::PauseScanner(request.get_ref().paused))
            .await
            .map_err(to_status)?;
        Ok(Response::new(v1::SetScannerPausedResponse {}))
    }

    async fn clear_breaker(
        &self,
        request: Request<v1::ClearBreakerRequest>,
    ) -> Reply<v1::ClearBreakerResponse> {
        let clear = ClearBreakers { project: request.into_inner().project };
        let cleared = self.0.driver.change(clear).await.map_err(to_status)?;
        let cleared = cleared.iter().map(ToString::to_string).collect();
        Ok(Response::new(v1::ClearBreakerResponse { cleared }))
    }

    async fn list_lessons(
        &self,
        request: Request<v1::ListLessonsRequest>,
    ) -> Reply<v1::LessonList> {
        reply(learn::list_lessons(&self.0, request.into_inner()).await)
    }

    async fn add_lesson(&self, request: Request<v1::AddLessonRequest>) -> Reply<v1::LessonView> {
        reply(learn::add_lesson(&self.0, request.into_inner()).await)
    }

    async fn forget_lessons(
        &self,
        request: Request<v1::ForgetLessonsRequest>,
    ) -> Reply<v1::LessonList> {
        reply(learn::forget_lessons(&self.0, request.into_inner()).await)
    }

    async fn propose_lessons(
        &self,
        request: Request<v1::ProposeLessonsRequest>,
    ) -> Reply<v1::ProposedLessons> {
        reply(learn::propose_lessons(&self.0, request.into_inner()).await)
    }

    async fn list_auto_stops(&self, _: Request<v1::ListAutoStopsRequest>) -> Reply<v1::AutoStops> {
        reply(learn::list_auto_stops(&self.0).await)
    }

    async fn resume_auto(&self, request: Request<v1::ResumeAutoRequest>) -> Reply<v1::AutoStops> {
        reply(learn::resume_auto(&self.0, request.into_inner()).await)
    }

    async fn get_status(&self, request: Request<v1::GetStatusRequest>) -> Reply<v1::Status> {
        self.0.queries.status(&self.0, request.into_inner()).await.map(Response::new)
    }

    async fn get_inbox(&self, _: Request<v1::GetInboxRequest>) -> Reply<v1::Inbox> {
        self.0.queries.inbox().await.map(Response::new)
    }

    async fn explain(&self, request: Request<v1::ExplainRequest>) -> Reply<v1::Explanation> {
        let name = request.into_inner().ticket;
        self.0.queries.explanation(self.0.clone(), name).await.map(Response::new)
    }

    async fn get_diff(&self, request: Request<v1::GetDiffRequest>) -> Reply<v1::Diff> {
        reply(diffs::diff(&self.0, request.into_inner()).await)
    }

    async fn get_artifact(&self, request: Request<v1::GetArtifactRequest>) -> Reply<v1::Artifact> {
        reply(reports::artifact(&self.0, request.into_inner()).await)
    }

    async fn get_report(&self, request: Request<v1::PeriodRequest>) -> Reply<v1::PeriodReport> {
        reply(reports::report(&self.0, request.into_inner()).await)
    }

    async fn get_timeline(&self, request: Request<v1::PeriodRequest>) -> Reply<v1::Timeline> {
        reply(reports::timeline(&self.0, request.into_inner()).await)
    }

    async fn get_dashboard(
        &self,
        request: Request<v1::GetDashboardRequest>,
    ) -> Reply<v1::DashboardAccess> {
        reply(dashboard::access(&self.0, request.get_ref().new_token).await)
    }

    async fn read_log(&self, request: Request<v1::ReadLogRequest>) -> Reply<Self::ReadLogStream> {
        Ok(Response::new(streams::log(&self.0, request.into_inner())))
    }

    async fn watch_leases(
        &self,
        request: Request<v1::WatchLeasesRequest>,
    ) -> Reply<Self::WatchLeasesStream> {
        Ok(Response::new(streams::lease_events(&self.0, request.into_inner())))
    }

    async fn drain(&self, request: Request<v1::DrainRequest>) -> Reply<v1::DrainResponse> {
        let request = request.into_inner();
        let agent = agent_name(request.agent)?;
        let checkout = match &request.repo {
            Some(repo) => Some(Checkout::containing(Path::new(repo)).await.map_err(to_status)?),
            None => None,
        };
        let grace = (!request.wait).then(|| Duration::from_millis(request.grace_ms));
        let drain = Drain { agent: agent.clone(), grace, hold: request.hold };
        let leases: usize = self.0.driver.request(Input::Drain(drain)).await.map_err(to_status)?;
        self.0.queries.wait_for_drain(agent).await?;
        if let Some(checkout) = checkout {
            clear_leftovers(&self.0, &checkout).await.map_err(to_status)?;
        }
        Ok(Response::new(v1::DrainResponse { ok: true, drained_leases: leases as u32 }))
    }

    async fn set_paused(
        &self,
        request: Request<v1::SetPausedRequest>,
    ) -> Reply<v1::SetPausedResponse> {
        let v1::SetPausedRequest { paused, agent, all } = request.into_inner();
        let change = SetPaused { agent: agent_name(agent)?, is_paused: paused, is_for_all: all };
        reply(self.0.driver.change(change).await.map(|message| v1::SetPausedResponse { message }))
    }

    async fn set_parallel(
        &self,
        request: Request<v1::SetParallelRequest>,
    ) -> Reply<v1::SetParallelResponse> {
        self.0
            .driver
            .change(Input::SetParallel(request.get_ref().parallel))
            .await
            .map_err(to_status)?;
        Ok(Response::new(v1::SetParallelResponse {}))
    }

    async fn measure_burst(
        &self,
        request: Request<v1::MeasureBurstRequest>,
    ) -> Reply<v1::BurstView> {
        reply(commands::measure_burst(&self.0, request.into_inner()).await)
    }

    async fn review(&self, request: Request<v1::ReviewRequest>) -> Reply<v1::ReviewReport> {
        reply(commands::review(&self.0, request.into_inner()).await)
    }

    async fn find_gaps(
        &self,
        request: Request<v1::FindGapsRequest>,
    ) -> Reply<v1::FindGapsResponse> {
        reply(commands::find_gaps(&self.0, request.into_inner()).await)
    }

    async fn compile_plan(
        &self,
        request: Request<v1::CompilePlanRequest>,
    ) -> Reply<Self::CompilePlanStream> {
        let compile = |server, sender| commands::compile(server, request.into_inner(), sender);
        Ok(Response::new(streams::from_producer(&self.0, compile)))
    }

    async fn triage(&self, request: Request<v1::TriageRequest>) -> Reply<v1::TriageReport> {
        reply(commands::triage(&self.0, request.into_inner()).await)
    }

    async fn diagnose(&self, request: Request<v1::DiagnoseRequest>) -> Reply<v1::DiagnoseResponse> {
        reply(commands::diagnose(&self.0, request.into_inner()).await)
    }

    async fn rehearse(&self, request: Request<v1::RehearseRequest>) -> Reply<Self::RehearseStream> {
        let rehearse = |server, sender| commands::rehearse(server, request.into_inner(), sender);
        Ok(Response::new(streams::from_producer(&self.0, rehearse)))
    }

    async fn backup(&self, request: Request<v1::BackupRequest>) -> Reply<Self::BackupStream> {
        if Caller::of(&request).member()?.is_some() {
            return Err(Status::permission_denied(
                "a backup has the authority's key, so make it on a coordinator's machine",
            ));
        }
        Ok(Response::new(streams::backup(&self.0)))
    }

    async fn invite(&self, request: Request<v1::InviteRequest>) -> Reply<v1::Invitation> {
        reply(enrolment::invite(&self.0, request.into_inner()).await)
    }

    async fn revoke(&self, request: Request<v1::RevokeRequest>) -> Reply<v1::RevokeResponse> {
        let server = self.0.clone();
        let name = request.into_inner().name.parse().map_err(to_status)?;
        // This is spawned, so that the member's connections are cut even if the caller hangs up.
        let revoke = self.0.tasks.spawn(async move {
            Ok(v1::RevokeResponse { warning: primary::revoke(&server, name).await? })
        });
        reply(revoke.await.map_err(to_status)?)
    }
}

fn agent_name(name: Option<String>) -> Result<Option<AgentName>, Status> {
    name.map(AgentName::try_from).transpose().map_err(to_status)
}

/// Finishes a landing that was interrupted in `checkout`, and drops its expired quarantine refs.
async fn clear_leftovers(server: &ServerContext, checkout: &Checkout) -> anyhow::Result<()> {
    let id = RepoId::of_checkout(checkout.root());
    // A checkout that agb never worked on is left wholly alone.
    if !server.repos.path_of(&id).exists() {
        return checkout.recover().await;
    }
    let repo = server.repos.get(&id).await?;
    let _lock = repo.lock_landings().await;
    checkout.recover().await?;
    checkout.expire_quarantine().await
}
