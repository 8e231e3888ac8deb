//! The service that `agbctl` calls.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use agb_core::{Drain, Mode, Run};
use agb_git::Checkout;
use agb_model::text::one_line;
use agb_model::{AgentName, RepoId, RunId};
use agb_proto::v1::operator_service_server::OperatorService;
use agb_proto::v1::{self, Admission};
use tonic::codegen::BoxStream;
use tonic::{Request, Response, Status};

use super::{enrolment, refusal, reports, scans, streams};
use crate::driver::State;
use crate::fleet::failover::primary;
use crate::listener::Caller;
use crate::work::{intake, ticket_ops};
use crate::{ServerContext, commands, dashboard, views};

type Reply<T> = Result<Response<T>, Status>;

fn reply<T>(answer: anyhow::Result<T>) -> Reply<T> {
    answer.map(Response::new).map_err(refusal)
}

#[derive(Clone)]
pub(crate) struct Operators(pub(crate) Arc<ServerContext>);

#[tonic::async_trait]
impl OperatorService for Operators {
    type WatchRunStream = BoxStream<v1::RunUpdate>;
    type CompilePlanStream = BoxStream<v1::CompileUpdate>;
    type ReadLogStream = BoxStream<v1::LogData>;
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
        let id = request.into_inner().run_id.parse().map_err(refusal)?;
        Ok(Response::new(streams::run_updates(&self.0, id)))
    }

    async fn cancel(&self, request: Request<v1::CancelRequest>) -> Reply<v1::CancelResponse> {
        let message = self.0.driver.change(|state| cancel(state, request.into_inner())).await??;
        Ok(Response::new(v1::CancelResponse { message }))
    }

    async fn retry(&self, request: Request<v1::RetryRequest>) -> Reply<v1::RetryResponse> {
        let retry = self.0.driver.change(move |it| ticket_ops::retry(it, request.into_inner()));
        Ok(Response::new(v1::RetryResponse { message: retry.await?.map_err(refusal)? }))
    }

    async fn approve(&self, request: Request<v1::ApproveRequest>) -> Reply<v1::ApproveResponse> {
        let approve = self.0.driver.change(move |it| ticket_ops::approve(it, request.into_inner()));
        Ok(Response::new(v1::ApproveResponse { message: approve.await?.map_err(refusal)? }))
    }

    async fn answer(&self, request: Request<v1::AnswerRequest>) -> Reply<v1::AnswerResponse> {
        let answer =
            self.0.driver.change(move |state| ticket_ops::answer(state, request.into_inner()));
        Ok(Response::new(v1::AnswerResponse { message: answer.await?.map_err(refusal)? }))
    }

    async fn admit(&self, request: Request<v1::AdmitRequest>) -> Reply<v1::AdmitResponse> {
        let message = intake::admit_late(&self.0, request.into_inner()).await.map_err(refusal)?;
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
        let host = (self.0.host, self.0.failover.is_standby);
        let view = self.0.driver.read(move |state| views::scanner(&state.core, host, usize::MAX));
        view.await.map(Response::new)
    }

    async fn set_scanner_paused(
        &self,
        request: Request<v1::SetScannerPausedRequest>,
    ) -> Reply<v1::SetScannerPausedResponse> {
        self.0
            .driver
            .change(move |state| state.core.pause_scanner(request.get_ref().paused))
            .await?;
        Ok(Response::new(v1::SetScannerPausedResponse {}))
    }

    async fn clear_breaker(
        &self,
        request: Request<v1::ClearBreakerRequest>,
    ) -> Reply<v1::ClearBreakerResponse> {
        let clear = self.0.driver.change(move |state| {
            scans::clear_breaker(&mut state.core, request.get_ref().project.as_deref())
        });
        Ok(Response::new(v1::ClearBreakerResponse { cleared: clear.await?.map_err(refusal)? }))
    }

    async fn get_status(&self, request: Request<v1::GetStatusRequest>) -> Reply<v1::Status> {
        let (host, request) = ((self.0.host, self.0.failover.is_standby), request.into_inner());
        let listening = self.0.listening.borrow().clone();
        self.0
            .driver
            .read(move |state| {
                views::status(&crate::driver::View(state), host, &listening, request)
            })
            .await
            .map(Response::new)
    }

    async fn explain(&self, request: Request<v1::ExplainRequest>) -> Reply<v1::Explanation> {
        let server = self.0.clone();
        let explain = self.0.driver.read(move |state| {
            let ticket = views::find_ticket(&state.core, &request.get_ref().ticket)?;
            Ok(Response::new(views::explanation(&state.core, &server.repos, ticket)))
        });
        explain.await?
    }

    async fn get_diff(&self, request: Request<v1::ExplainRequest>) -> Reply<v1::Diff> {
        reply(reports::diff(&self.0, request.into_inner()).await)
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
            Some(repo) => Some(Checkout::containing(Path::new(repo)).await.map_err(refusal)?),
            None => None,
        };
        let grace = (!request.wait).then(|| Duration::from_millis(request.grace_ms));
        let drain = Drain { agent: agent.clone(), grace, hold: request.hold };
        let leases =
            self.0.driver.change(move |state| state.core.drain(&drain)).await?.map_err(refusal)?;
        let is_over =
            move |state: &State| !state.core.mode(agent.as_ref()).is_some_and(Mode::is_draining);
        self.0.driver.until(move |state| is_over(state).then_some(())).await?;
        if let Some(checkout) = checkout {
            clear_leftovers(&self.0, &checkout).await.map_err(refusal)?;
        }
        Ok(Response::new(v1::DrainResponse { ok: true, drained_leases: leases as u32 }))
    }

    async fn set_paused(
        &self,
        request: Request<v1::SetPausedRequest>,
    ) -> Reply<v1::SetPausedResponse> {
        let v1::SetPausedRequest { paused, agent } = request.into_inner();
        let agent = agent_name(agent)?;
        let set = self.0.driver.change(move |state| match paused {
            true => state.core.pause(agent.as_ref()),
            false => state.core.resume(agent.as_ref()),
        });
        set.await?.map_err(refusal)?;
        Ok(Response::new(v1::SetPausedResponse {}))
    }

    async fn set_parallel(
        &self,
        request: Request<v1::SetParallelRequest>,
    ) -> Reply<v1::SetParallelResponse> {
        self.0
            .driver
            .change(move |state| state.core.set_parallel(request.get_ref().parallel))
            .await?;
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
        Ok(Response::new(streams::produced(&self.0, compile)))
    }

    async fn triage(&self, request: Request<v1::TriageRequest>) -> Reply<v1::TriageReport> {
        reply(commands::triage(&self.0, request.into_inner()).await)
    }

    async fn diagnose(&self, request: Request<v1::DiagnoseRequest>) -> Reply<v1::DiagnoseResponse> {
        reply(commands::diagnose(&self.0, request.into_inner()).await)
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
        let (server, name) = (self.0.clone(), request.into_inner().name.parse().map_err(refusal)?);
        // Spawned, so that its connections are cut even if this caller hangs up halfway.
        let revoke = self.0.tasks.spawn(async move {
            Ok(v1::RevokeResponse { warning: primary::revoke(&server, name).await? })
        });
        reply(revoke.await.map_err(refusal)?)
    }
}

fn agent_name(name: Option<String>) -> Result<Option<AgentName>, Status> {
    name.map(AgentName::try_from).transpose().map_err(refusal)
}

fn cancel(state: &mut State, request: v1::CancelRequest) -> Result<String, Status> {
    let core = &mut state.core;
    let run = request.target.parse::<RunId>().ok().and_then(|id| core.run(&id));
    let until = match run.is_some_and(Run::is_scanned) {
        true => " until the next scan; `agbctl scanner pause` keeps it stopped",
        false => "",
    };
    let Some((id, has_ended)) = run.map(|run| (run.id.clone(), run.state.has_ended())) else {
        let ticket = views::find_ticket(core, &request.target)?.id.clone();
        core.cancel_ticket(&ticket).map_err(refusal)?;
        return Ok(format!("cancelled {}", ticket.short()));
    };
    let reason = Some(one_line(&request.reason, 200)).filter(|reason| !reason.is_empty());
    core.stop_run(&id, reason.as_deref().unwrap_or("cancelled"));
    Ok(if has_ended {
        format!("run {id} has ended already")
    } else {
        format!("stopping run {id}{until}")
    })
}

async fn clear_leftovers(server: &ServerContext, checkout: &Checkout) -> anyhow::Result<()> {
    let id = RepoId::of_checkout(checkout.root());
    // A checkout that agb never worked on is left wholly alone.
    if !server.repos.path_of(&id).exists() {
        return checkout.recover().await;
    }
    let repo = server.repos.get(&id).await?;
    let _turn = repo.turn().await;
    checkout.recover().await?;
    checkout.expire_quarantine().await
}
