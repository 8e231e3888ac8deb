//! The operator's calls that the page makes, as JSON, and the metrics.

use std::sync::Arc;

use agb_model::WriteUp;
use agb_proto::v1::operator_service_server::OperatorService;
use agb_proto::{TicketPage, v1};
use axum::extract::{DefaultBodyLimit, Query, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::json;
use tonic::{Code, Request, Status};

use super::{live, markup};
use crate::api::Operators;
use crate::{ServerContext, metrics};

const MAX_ACTION_BYTES: usize = 128 << 10;

type ApiResult<T> = Result<T, ApiError>;

/// A route that reads, with the call's request in its query.
macro_rules! query {
    ($call:ident) => {
        get(async |State(operators): State<Operators>, Query(request)| {
            ApiResult::Ok(Json(operators.$call(Request::new(request)).await?.into_inner()))
        })
    };
}

/// A route that acts, with the call's request in its body.
macro_rules! action {
    ($call:ident $(, $field:ident)?) => {
        post(async |State(operators): State<Operators>, Json(request)| {
            let _reply = operators.$call(Request::new(request)).await?.into_inner();
            ApiResult::Ok(Json(json!({ $(stringify!($field): _reply.$field)? })))
        })
    };
}

pub(super) fn routes(server: &Arc<ServerContext>) -> Router {
    Router::new()
        .route("/metrics", get(scrape))
        .route("/api/live", get(live::stream))
        .route("/api/artifact", get(artifact))
        .route("/api/status", query!(get_status))
        .route("/api/ticket", get(ticket))
        .route("/api/diff", query!(get_diff))
        .route("/api/report", query!(get_report))
        .route("/api/timeline", query!(get_timeline))
        .route("/api/scanner", query!(get_scanner))
        .route("/api/approve", action!(approve, message))
        .route("/api/take-back", action!(take_back, message))
        .route("/api/seen", action!(mark_seen))
        .route("/api/tell", action!(tell, message))
        .route("/api/close", action!(close, message))
        .route("/api/allow", action!(allow, message))
        .route("/api/answer", action!(answer, message))
        .route("/api/retry", action!(retry, message))
        .route("/api/pause", action!(set_paused, message))
        .route("/api/pause-scanner", action!(set_scanner_paused))
        .route("/api/parallel", action!(set_parallel))
        .route("/api/clear-breaker", action!(clear_breaker, cleared))
        .route("/api/drain", post(drain))
        .layer(DefaultBodyLimit::max(MAX_ACTION_BYTES))
        .with_state(Operators(server.clone()))
}

/// Drains without a `repo`, since the dashboard's token must not choose a checkout to clean.
async fn drain(
    State(operators): State<Operators>,
    Json(request): Json<v1::DrainRequest>,
) -> ApiResult<Json<v1::DrainResponse>> {
    Ok(Json(
        operators
            .drain(Request::new(v1::DrainRequest { repo: None, ..request }))
            .await?
            .into_inner(),
    ))
}

async fn ticket(
    State(operators): State<Operators>,
    Query(request): Query<v1::ExplainRequest>,
) -> ApiResult<Json<TicketPage>> {
    let why = operators.explain(Request::new(request)).await?.into_inner();
    let (account, doubts) = WriteUp::split_doubts(why.account.as_deref().unwrap_or_default());
    let [text, account, doubts] =
        [&why.text, &account, &doubts.unwrap_or_default()].map(|text| markup::parse(text));
    Ok(Json(TicketPage { why, text, account, doubts }))
}

async fn artifact(
    State(operators): State<Operators>,
    Query(request): Query<v1::GetArtifactRequest>,
) -> ApiResult<impl IntoResponse> {
    let v1::Artifact { media_type, content } =
        operators.get_artifact(Request::new(request)).await?.into_inner();
    Ok(([(CONTENT_TYPE, media_type)], content))
}

async fn scrape(State(operators): State<Operators>) -> ApiResult<impl IntoResponse> {
    let status =
        operators.get_status(Request::new(v1::GetStatusRequest::default())).await?.into_inner();
    let totals = operators.0.queries.totals().await?;
    let text =
        metrics::render(&status, &totals).map_err(|error| Status::internal(error.to_string()))?;
    Ok(([(CONTENT_TYPE, prometheus::TEXT_FORMAT)], text))
}

struct ApiError(Status);

impl From<Status> for ApiError {
    fn from(status: Status) -> Self {
        Self(status)
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let code = match self.0.code() {
            Code::NotFound => StatusCode::NOT_FOUND,
            Code::InvalidArgument => StatusCode::BAD_REQUEST,
            Code::FailedPrecondition => StatusCode::CONFLICT,
            Code::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        (code, self.0.message().to_owned()).into_response()
    }
}
