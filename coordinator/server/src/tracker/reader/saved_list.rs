//! The frontier and the clumps of a saved list of issues. Such a list does not say who labelled what.

use std::collections::BTreeSet;

use agb_git::{Checkout, Snapshot};
use agb_model::settings::{ProjectEntry, Settings};
use agb_model::{PullLink, RepoName, Source};
use agb_proto::v1;
use agb_tracker::{Board, ExclusionRules, FrontierEntry, Issue, Pull, Reference, Site, State};
use anyhow::{Context, Result, ensure};
use serde::de::IgnoredAny;

use crate::project::layout;
use crate::{project, views};

const MAX_ISSUES: usize = 100_000;

/// Returns the frontier of `text`, which is a JSON array of issues. `named` is their project, as an
/// operator would give it.
pub fn frontier_of_file(
    text: &str,
    settings: &Settings,
    named: Option<&str>,
) -> Result<v1::Frontier> {
    Ok(views::frontier(read(text, settings, named)?.0))
}

/// Returns the clumps of such a list, by the layout of what is committed in `checkout`.
pub async fn clumps_of_file(
    text: &str,
    settings: &Settings,
    named: Option<&str>,
    checkout: &Checkout,
) -> Result<v1::Clumps> {
    let (placed, entry) = read(text, settings, named)?;
    let mut check_policy = entry.check_policy(&settings.pipeline, &Source::Burn);
    Ok(views::clumps(placed, &layout::read(&Snapshot::of_head(checkout), &mut check_policy).await?))
}

fn read(
    text: &str,
    settings: &Settings,
    named: Option<&str>,
) -> Result<(Vec<FrontierEntry>, ProjectEntry)> {
    // Counting takes no memory, and a short issue takes many times its size.
    let count = serde_json::from_str::<Vec<IgnoredAny>>(text).map_or(0, |issues| issues.len());
    ensure!(count <= MAX_ISSUES, "it is over the limit of {MAX_ISSUES} issues");
    let issues: Vec<Issue> = serde_json::from_str(text).context(
        "it is not a list of issues, each with its `number`, `body` and `labels`; save one with \
         `gh issue list --state all --json number,title,body,labels,state,stateReason,assignees`",
    )?;
    let found = project::find(settings, named, None);
    let (repo, entry): (Option<RepoName>, _) = match found {
        Err(_) if named.is_none() => Default::default(),
        found => found.map(|(repo, entry)| (Some(repo), entry))?,
    };
    let site = Site::new(repo.as_ref(), issues.first().map_or("", |issue| &issue.url));
    let open = || issues.iter().filter(|issue| issue.state == State::Open);
    let pulls: Vec<_> = open().filter(|issue| issue.is_pull).map(as_pull).collect();
    let labels = &settings.labels;
    let machines = BTreeSet::new();
    let exclusions = ExclusionRules::new(labels, &machines, &pulls, &site);

    let mut board = Board::new(site);
    for issue in &issues {
        board.add_blocker(Reference::local(issue.number), Ok((issue, Vec::new())));
    }
    for issue in open().filter(|issue| issue.has(&labels.ready)).cloned() {
        match exclusions.exclusion(&issue, false, None) {
            Some((bucket, reason)) => board.set_aside(issue, bucket, reason),
            None => board.add_ticket(issue, Vec::new()),
        }
    }
    for absent in board.missing() {
        board.add_blocker(absent, Err("is not in the file".to_owned()));
    }
    let needs_statement = entry.pipeline(&settings.pipeline).requires_blocker_statement();
    Ok((board.frontier(labels, needs_statement), entry))
}

fn as_pull(issue: &Issue) -> Pull {
    let Issue { number, url, title, body, .. } = issue.clone();
    Pull { link: PullLink { number, url }, title, body, ..Pull::default() }
}
