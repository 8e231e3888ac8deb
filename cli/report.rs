//! A run's closing report, for people.

use std::time::Duration;

use agb_model::text::printable;
use agb_proto::v1::RunReport;

use crate::output::{self, Tone};

/// How the run ended for one ticket.
struct Row<'a> {
    label: &'static str,
    tone: Tone,
    ticket: &'a String,
    detail: &'a str,
}

pub(crate) fn summary(report: &RunReport) -> String {
    let spec_of = |ticket| {
        let spec = report.specs.iter().find(|spec| spec.slices.contains(ticket));
        spec.map(|spec| spec.id.as_str())
    };
    let table = |spec: Option<&str>, indent: &str| {
        let rows = rows(report).into_iter().filter(|row| spec_of(row.ticket) == spec);
        output::columns(rows.map(|Row { label, tone, ticket, detail }| {
            let why =
                report.unmerged.get(ticket).map(|why| format!(" ({why})")).unwrap_or_default();
            [format!("{indent}{}", tone.paint(label)), ticket.clone(), format!("{detail}{why}")]
        }))
    };
    let mut text = table(None, "");
    for spec in &report.specs {
        text += &format!("Spec {}:\n{}", spec.id, table(Some(&spec.id), "  "));
    }
    for (ticket, files) in &report.left_out {
        let files = printable(&files.paths.join(", "));
        text += &format!("Left out of {ticket}, as ignored or named like a secret: {files}\n");
    }
    for fault in &report.closure_faults {
        text += &format!("A fault in a closure: {}.\n", printable(fault));
    }
    text.extend(report.leftovers.iter().map(|url| format!("The findings left by review: {url}\n")));

    let calls: Vec<_> =
        report.requests.iter().map(|(pool, calls)| format!("{calls} to {pool}")).collect();
    if !calls.is_empty() {
        let used = output::usage(report.usage)
            .map(|usage| format!(" They used {usage}."))
            .unwrap_or_default();
        text += &format!("Model calls: {}.{used}\n", calls.join(", "));
    }
    let time = Duration::from_secs(report.elapsed_ms.div_ceil(1000));
    text += &format!("It took {}.\n", humantime::format_duration(time));
    if let Some(reason) = &report.stopped {
        text += &format!("The run stopped: {reason}. The same command resumes it.\n");
    }
    text
}

fn rows(report: &RunReport) -> Vec<Row<'_>> {
    let mut rows = Vec::new();
    for ticket in &report.merged {
        rows.push(Row { label: "merged", tone: Tone::Good, ticket, detail: "" });
    }
    for (ticket, detail) in &report.opened {
        rows.push(Row { label: "opened", tone: Tone::Good, ticket, detail });
    }
    for (ticket, detail) in &report.nothing_to_do {
        rows.push(Row { label: "nothing to do", tone: Tone::Good, ticket, detail });
    }
    for (ticket, detail) in &report.waiting {
        rows.push(Row { label: "waiting", tone: Tone::Idle, ticket, detail });
    }
    for (ticket, detail) in &report.failed {
        rows.push(match report.parked.contains(ticket) {
            true => Row { label: "parked", tone: Tone::Warning, ticket, detail },
            false => Row { label: "failed", tone: Tone::Bad, ticket, detail },
        });
    }
    rows
}
