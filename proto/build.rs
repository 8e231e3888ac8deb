//! Generates the protocol's Rust code. protox stands in for protoc, so that none need be installed.

use std::path::PathBuf;

use prost::Message;

/// The messages that `--json` prints as they are.
const VIEWS: &[&str] = &[
    "AgentView",
    "BreakerView",
    "BurstView",
    "CallView",
    "ClearBreakerResponse",
    "ClumpView",
    "Clumps",
    "CoordinatorView",
    "CreditView",
    "DashboardAccess",
    "Design",
    "Diagnosis",
    "Diff",
    "DrainResponse",
    "Evidence",
    "EvidenceView",
    "Explanation",
    "FailureCount",
    "FileDiff",
    "FileList",
    "Finding",
    "ForecastView",
    "Frontier",
    "FrontierTicket",
    "GateResult",
    "KeptWork",
    "LandedTicket",
    "LeaseEvent",
    "LeaseSpan",
    "LeaseView",
    "Metric",
    "ModelCost",
    "Note",
    "OperatorView",
    "PeriodReport",
    "PoolView",
    "ProjectView",
    "PullView",
    "QuotaPoint",
    "RedThenGreen",
    "ReviewFinding",
    "ReviewReport",
    "RunReport",
    "RunView",
    "ScanPreview",
    "ScanResponse",
    "ScanView",
    "ScannedProject",
    "ScannerView",
    "Section",
    "SpecView",
    "StageTime",
    "StandbyView",
    "Status",
    "StepView",
    "TestChange",
    "TestCounts",
    "TicketGaps",
    "TicketView",
    "Timeline",
    "TriageReport",
    "TriagedIssue",
    "TripView",
    "UsageView",
];

/// The requests that the dashboard's page makes.
const REQUESTS: &[&str] = &[
    "AnswerRequest",
    "ApproveRequest",
    "ClearBreakerRequest",
    "DrainRequest",
    "ExplainRequest",
    "GetScannerRequest",
    "GetStatusRequest",
    "PeriodRequest",
    "RetryRequest",
    "SetParallelRequest",
    "SetPausedRequest",
];

/// The fields whose own fields are printed in their place.
const FLATTENED: &[&str] = &[
    "CallView.usage",
    "EvidenceView.record",
    "Explanation.ticket",
    "Explanation.usage",
    "ProjectView.usage",
    "RunReport.usage",
    "RunView.usage",
];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=agb");
    let descriptors = protox::compile(
        [
            "agb/v1/agent.proto",
            "agb/v1/enrolment.proto",
            "agb/v1/operator.proto",
            "agb/v1/standby.proto",
        ],
        ["."],
    )?;
    let out_dir = PathBuf::from(std::env::var("OUT_DIR")?);
    std::fs::write(out_dir.join("descriptors.bin"), descriptors.encode_to_vec())?;

    let as_json = r#"#[derive(serde::Serialize)] #[serde(rename_all = "camelCase")]"#;
    let builder =
        FLATTENED.iter().fold(tonic_prost_build::configure().btree_map("."), |builder, field| {
            builder.field_attribute(format!(".agb.v1.{field}"), "#[serde(flatten)]")
        });
    let builder = VIEWS
        .iter()
        .fold(builder, |builder, view| builder.type_attribute(format!(".agb.v1.{view}"), as_json));
    let from_json = r#"#[derive(serde::Deserialize)] #[serde(default, rename_all = "camelCase")]"#;
    let builder = REQUESTS
        .iter()
        .fold(builder, |builder, it| builder.type_attribute(format!(".agb.v1.{it}"), from_json));
    let builder = builder.type_attribute(".agb.v1.FileList", "#[serde(transparent)]");
    Ok(builder.compile_fds(descriptors)?)
}
