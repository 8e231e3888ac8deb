//! A run's closing report, for people.

use std::time::Duration;

use agb_model::text::printable;
use agb_proto::v1::RunReport;

use crate::output;

pub(crate) fn summary(report: &RunReport) -> String {
    let spec_of = |ticket| report.specs.iter().find(|spec| spec.slices.contains(ticket));
    let table = |spec: Option<&str>, indent: &str| {
        let own = rows(report).filter(|(_, ticket, _)| spec_of(*ticket).map(|it| &*it.id) == spec);
        output::columns(own.map(|(word, ticket, detail)| {
            let why =
                report.unmerged.get(ticket).map(|why| format!(" ({why})")).unwrap_or_default();
            [format!("{indent}{}", output::phase(word)), ticket.clone(), format!("{detail}{why}")]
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
        let used =
            output::usage(report.usage).map(|it| format!(" They used {it}.")).unwrap_or_default();
        text += &format!("Model calls: {}.{used}\n", calls.join(", "));
    }
    let time = Duration::from_secs(report.elapsed_ms.div_ceil(1000));
    text += &format!("It took {}.\n", humantime::format_duration(time));
    if let Some(reason) = &report.stopped {
        text += &format!("The run stopped: {reason}. The same command resumes it.\n");
    }
    text
}

/// Each ticket, between a word for how it ended and the detail of that.
fn rows(report: &RunReport) -> impl Iterator<Item = (&str, &String, &str)> {
    let merged = report.merged.iter().map(|ticket| ("merged", ticket, ""));
    let others =
        [("opened", &report.opened), ("waiting", &report.waiting), ("failed", &report.failed)];
    merged.chain(others.into_iter().flat_map(move |(word, tickets)| {
        tickets.iter().map(move |(ticket, detail)| {
            (if report.parked.contains(ticket) { "parked" } else { word }, ticket, detail.as_str())
        })
    }))
}
