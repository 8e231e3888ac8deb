//! Judges a merged change as if a builder had made it, for an issue with no label and no planner.

use std::time::{Duration, Instant};

use agb_model::{
    Brief, Build, Commit, Consent, Evidence, Failure, Rehearsal, StartKind, Waivers, WriteUp,
};

use crate::checks::{self, Change, Checked};
use crate::fault::{Fault, Result};
use crate::gates::GateRunner;

/// `runner` has the commit's first parent as its base.
pub(super) async fn rehearse(runner: &mut GateRunner<'_>, commit: &Commit) -> Rehearsal {
    let start = Instant::now();
    let (evidence, failure) = match judge(runner, commit).await {
        Ok(judged) => judged,
        Err(Fault(failure)) => (None, Some(failure)),
    };
    let failure = failure.map(|failure| runner.assignment.masked(failure));
    Rehearsal { evidence, failure, time: start.elapsed() }
}

async fn judge(
    runner: &mut GateRunner<'_>,
    commit: &Commit,
) -> Result<(Option<Evidence>, Option<Failure>)> {
    let mirror = runner.mirror();
    let policy = &runner.task.check_policy;
    if mirror.changed_files(commit).await?.is_empty() {
        return Ok((None, None));
    }
    if let Some(failure) = checks::refuse_bulk(mirror, commit, policy).await? {
        return Ok((None, Some(failure)));
    }
    let build = blank_build();
    let change = Change::read(mirror, commit, &build, policy).await?;
    let Checked { mut evidence, mut failure, consent_items: items, .. } =
        checks::check(runner, &build, None, &change).await?;
    if failure.is_none() && evidence.needs_review() && policy.reviews > 0 {
        failure = checks::review_parts(mirror, commit).await?.err();
    }
    evidence.consent = (!items.is_empty()).then(|| Consent { items, ..Consent::default() });
    Ok((Some(evidence), failure))
}

/// The ticket has no text. A commit's message was written after the work, so a file that it names
/// is no consent.
fn blank_build() -> Build {
    let brief = Brief {
        name: String::new(),
        title: String::new(),
        body: String::new(),
        comments: Vec::new(),
        scope: Vec::new(),
        rails: Vec::new(),
        target: None,
    };
    Build {
        clump: vec![brief],
        waivers: Waivers::default(),
        attempt: 1,
        needs_design: false,
        design: None,
        start: None,
        start_kind: StartKind::default(),
        write_up: WriteUp::default(),
        points: Vec::new(),
        left_out: Vec::new(),
        consent: None,
        feedback: None,
        session: None,
        has_tickets_waiting: false,
        has_outside_text: false,
        rounds: 1,
        call_timeout: Duration::ZERO,
    }
}
