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

pub(super) fn describe(
    job: &EffectInput,
    composition: &Composition,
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
    };
    let is_stacked = !composition.lowers.is_empty();
    let issues = super::issues(job).into_iter();
    let opening: Vec<_> = issues.map(|issue| opening_line(issue, is_stacked)).collect();
    markdown::render([&opening.join("\n"), TEMPLATE, FOOT], values, secrets)
}
