//! Counts the requests that agb sends to a forge, at the fake GitHub.

use crate::figures::{Target, report};
use crate::support::Machine;
use crate::support::github::GitHub;

const SCANS: usize = 10;

pub(crate) fn measure() {
    let (mut machine, checkout) = Machine::with_builder("sleep 2; write");
    let github = GitHub::start(&mut machine, &checkout);
    machine.configure(&github.settings("projects.shop.merge = 'auto'"));
    let _daemons = (machine.start_coordinator(), machine.start_agent());
    let await_scans = |count| {
        let scans = github.hub().scans();
        github.await_state("scans", |hub| hub.scans() >= scans + count);
    };

    github.hub().gate.required = Some("ci");
    let issue = github.hub().ready("Work", "");
    let pull = github.await_pull(issue);
    let writes = github.hub().writes().count();
    report("a ticket, to its pull request", writes as f64, " writes", Target::AtMost(6.0));
    github.hub().check("agb/issue-1", "ci", Some("success"));
    github.await_state("the merge", |hub| hub.issue(pull).is_closed);
    await_scans(SCANS);
    let writes = github.hub().writes().count();
    report(
        "and on to its merge, with the issue closed",
        writes as f64,
        " writes",
        Target::AtMost(6.0),
    );

    let before = github.hub().remaining;
    await_scans(SCANS);
    let used = f64::from(before - github.hub().remaining) / SCANS as f64;
    report("an idle scan", used, " requests of the primary quota", Target::AtMost(0.0));
}
