//! Writing a pull request's description.

use agb_core::{Composition, EffectInput};
use agb_model::Secrets;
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
    let values = context! {
        base => job.run.base,
        onto => composition.onto,
        head => composition.commit,
        design => job.design,
        evidence => job.judged.as_deref().map(views::evidence),
    };
    let closes: Vec<_> =
        super::issues(job).iter().map(|number| format!("Closes #{number}")).collect();
    markdown::render([&closes.join("\n"), TEMPLATE, FOOT], values, secrets)
}
