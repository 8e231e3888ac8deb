//! An issue as the ticket that a builder gets.

use agb_model::settings::Labels;
use agb_model::text::one_line;
use agb_model::{Brief, Remark, RepoName, Route, TicketId, TicketSpec, Tier, Waivers};

use crate::hidden::{visible, visible_line};
use crate::{Comment, Issue, files};

/// The label of an issue that needs no planner.
pub const DOCUMENTATION: &str = "documentation";

/// The newest comments that fit in this many bytes are passed on.
const MAX_COMMENT_BYTES: usize = 256 << 10;

/// Makes the ticket for an issue. `comments` are those of its maintainers, oldest first.
pub fn ticket_for(
    project: &RepoName,
    labels: &Labels,
    issue: &Issue,
    comments: &[Comment],
) -> TicketSpec {
    let brief = Brief {
        name: issue.number.to_string(),
        title: one_line(&visible_line(&one_line(&issue.title, 1000)), 200),
        body: visible(&issue.body),
        comments: remarks(comments),
        scope: Vec::new(),
        rails: Vec::new(),
        target: None,
    };
    TicketSpec {
        files: files::read(&issue.body).unwrap_or_default(),
        is_urgent: issue.has(&labels.main_red),
        route: Route { tier: tier_of(issue), hint: None },
        climbs: true,
        has_open_tier: labelled_tier(issue).is_none(),
        url: Some(issue.url.as_str()).filter(|url| !url.is_empty()).map(Into::into),
        waivers: Waivers {
            skips_planner: issue.has(DOCUMENTATION),
            is_neutral: issue.has(Waivers::REFACTOR) || issue.has(Waivers::CHORE),
            changes_tests: issue.has(Waivers::CHANGES_TESTS),
            changes_gates: issue.has(Waivers::CHANGES_GATES),
            needs_proof: [&labels.bug, "fix", "feature"].iter().any(|label| issue.has(label)),
        },
        ..TicketSpec::new(TicketId::Issue { project: project.clone(), number: issue.number }, brief)
    }
}

pub fn tier_of(issue: &Issue) -> Tier {
    labelled_tier(issue).unwrap_or(Tier::Cheap)
}

fn labelled_tier(issue: &Issue) -> Option<Tier> {
    issue.labels_under("tier:").filter_map(|(_, name)| tier(name)).max()
}

/// The labels of an issue that start with `tier:` but name no tier.
pub fn unknown_tiers(issue: &Issue) -> impl Iterator<Item = &str> {
    issue.labels_under("tier:").filter(|(_, name)| tier(name).is_none()).map(|(label, _)| label)
}

fn tier(name: &str) -> Option<Tier> {
    Tier::ALL.into_iter().find(|tier| name.eq_ignore_ascii_case(tier.as_str()))
}

fn remarks(comments: &[Comment]) -> Vec<Remark> {
    let said = comments.iter().rev().map(Comment::remark).filter(|remark| !remark.text.is_empty());
    let fitting = said.scan(0, |bytes, remark| {
        *bytes += remark.text.len();
        (*bytes <= MAX_COMMENT_BYTES).then_some(remark)
    });
    let mut remarks: Vec<_> = fitting.collect();
    remarks.reverse();
    remarks
}
