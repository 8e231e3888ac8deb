//! What a builder is told. The words are in `prompts/build.md`.

use agb_model::{Brief, Failure, Gates};
use anyhow::Result;
use minijinja::{Environment, context};
use serde::Serialize;

/// Where a round starts from.
#[derive(Default, Serialize)]
pub(super) struct Situation {
    /// Whether the worktree holds earlier work on the clump.
    pub(super) has_work: bool,
    /// The files in which that work conflicts with the base.
    pub(super) conflicts: Vec<String>,
    pub(super) feedback: Option<Failure>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Whole,
    /// For a session that knows the ticket.
    FollowUp,
}

pub(super) fn for_builder(
    clump: &[Brief],
    gates: &Gates,
    situation: &Situation,
    kind: Kind,
) -> Result<String> {
    let mut templates = Environment::new();
    templates.set_trim_blocks(true);
    templates.set_keep_trailing_newline(true);
    let values = context! { clump, gates, situation, is_follow_up => kind == Kind::FollowUp };
    Ok(templates.render_str(include_str!("../../prompts/build.md"), values)?)
}
