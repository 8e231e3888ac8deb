//! A run's closing report.

use std::collections::BTreeMap;

use agb_core::{Core, Delivery, Run};
use agb_model::Phase;
use agb_proto::v1;

use crate::clock::now;

pub(crate) fn report(core: &Core, run: &Run) -> v1::RunReport {
    let mut report = v1::RunReport {
        run_id: run.id.to_string(),
        requests: run.requests.iter().map(|(pool, calls)| (pool.to_string(), *calls)).collect(),
        waiting: run.left_out.clone(),
        stopped: run.state.stop_reason().map(Into::into),
        usage: Some(run.usage.into()),
        leftovers: run.burn.leftovers.clone(),
        elapsed_ms: agb_proto::millis(run.ended_at.unwrap_or_else(now).since(run.started_at)),
        ..v1::RunReport::default()
    };
    let mut specs = BTreeMap::<_, Vec<_>>::new();
    for ticket in core.tickets_of(&run.id) {
        let (name, standing) = (ticket.id.short(), core.standing(&ticket.id));
        // What an earlier burn parked is no failure of this one.
        let is_carried = run.burn.carried.contains(&ticket.id);
        core.spec_of(ticket)
            .into_iter()
            .for_each(|of| specs.entry(of).or_default().push(name.clone()));
        report.closure_faults.extend(ticket.closure_faults());
        let delivered = ticket.judged.as_ref().filter(|_| ticket.delivery().is_some());
        let paths = delivered.map(|judged| judged.evidence.left_out.clone()).unwrap_or_default();
        if !paths.is_empty() {
            report.left_out.insert(name.clone(), v1::FileList { paths });
        }
        match ticket.delivery() {
            Some(Delivery::Merged { .. }) => report.merged.push(name),
            Some(Delivery::PullRequest(pull)) => {
                let why = standing.reason.trim_start_matches(&format!("{}: ", pull.url));
                report.unmerged.insert(name.clone(), why.to_owned());
                report.opened.insert(name, pull.url.clone());
            }
            None if is_carried && standing.phase == Phase::Cancelled => {}
            None if standing.phase.is_settled() && !is_carried => {
                report.parked.extend((standing.phase == Phase::Parked).then(|| name.clone()));
                report.failed.insert(name, standing.reason);
            }
            None => _ = report.waiting.insert(name, standing.reason),
        }
    }
    let spec = |(id, slices): (u64, _)| v1::SpecView { id: id.to_string(), slices };
    v1::RunReport { specs: specs.into_iter().map(spec).collect(), ..report }
}
