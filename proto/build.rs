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
    "Design",
    "Diagnosis",
    "DrainResponse",
    "Evidence",
    "EvidenceView",
    "Explanation",
    "FileList",
    "Finding",
    "ForecastView",
    "Frontier",
    "FrontierTicket",
    "GateResult",
    "KeptWork",
    "LeaseEvent",
    "LeaseView",
    "Metric",
    "Note",
    "OperatorView",
    "PoolView",
    "ProjectView",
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
    "Status",
    "StepView",
    "TestChange",
    "TestCounts",
    "TicketGaps",
    "TicketView",
    "TriageReport",
    "TriagedIssue",
    "TripView",
    "UsageView",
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
        ["agb/v1/agent.proto", "agb/v1/enrolment.proto", "agb/v1/operator.proto"],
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
    let builder = builder.type_attribute(".agb.v1.FileList", "#[serde(transparent)]");
    Ok(builder.compile_fds(descriptors)?)
}
