//! Writing a pull request's description.

use agb_core::{Composition, EffectInput};
use agb_model::Secrets;
use agb_tracker::opening_line;
use anyhow::Result;
use minijinja::context;

use crate::tracker::markdown;
use crate::views;

const TEMPLATE: &str = include_str!("../../templates/pull-request.md");
const FOOT: &str = include_str!("../../templates/pull-request-foot.md");

/// If the store has lost the job's evidence, what the `earlier` description says of that is kept.
pub(super) fn describe(
    job: &EffectInput,
    composition: &Composition,
    earlier: &str,
    secrets: &Secrets,
) -> Result<String> {
    let lowers = composition.lowers.iter();
    let lowers =
        lowers.map(|lower| context! { pull => lower.number, issue => lower.ticket.short() });
    let values = context! {
        base => job.run.base,
        onto => composition.onto,
        head => composition.commit,
        lowers => lowers.collect::<Vec<_>>(),
        design => job.design,
        evidence => job.judged.as_deref().map(views::evidence),
        earlier_evidence => evidence_in(earlier),
    };
    let is_stacked = !composition.lowers.is_empty();
    let issues = super::issues(job).into_iter();
    let opening: Vec<_> = issues.map(|issue| opening_line(issue, is_stacked)).collect();
    markdown::render([&opening.join("\n"), TEMPLATE, FOOT], values, secrets)
}

/// The sections of a description that are about the change itself.
fn evidence_in(description: &str) -> &str {
    let text = description.rsplit_once("\n---").map_or(description, |(text, _foot)| text);
    let mut sections = text.match_indices("\n## ").map(|(start, _)| &text[start..]);
    sections.find(|rest| !rest.starts_with("\n## It rests on")).unwrap_or_default()
}
