//! What each role is told. The words are in `prompts/`.

use agb_git::Mirror;
use agb_model::{Commit, Failure};
use anyhow::Result;
use minijinja::{Environment, Value};
use serde::Serialize;

const TEMPLATES: [(&str, &str); 4] = [
    ("build", include_str!("../../prompts/build.md")),
    ("plan", include_str!("../../prompts/plan.md")),
    ("review", include_str!("../../prompts/review.md")),
    ("ticket", include_str!("../../prompts/ticket.md")),
];

const GUIDES: [&str; 2] = ["AGENTS.md", "CLAUDE.md"];
const MAX_GUIDE_BYTES: usize = 64 << 10;

/// Where a round starts from.
#[derive(Default, Serialize)]
pub(super) struct Situation {
    /// Whether the worktree holds earlier work on the clump.
    pub(super) has_work: bool,
    /// The files in which that work conflicts with the base.
    pub(super) conflicts: Vec<String>,
    pub(super) feedback: Option<Failure>,
}

/// A repository's instructions for coding models.
#[derive(Serialize)]
pub(super) struct Guide {
    name: &'static str,
    text: String,
    is_cut: bool,
}

pub(super) async fn guides(mirror: &Mirror, base: &Commit) -> Result<Vec<Guide>> {
    let mut guides = Vec::<Guide>::new();
    for name in GUIDES {
        let whole = mirror.read_file(base, name).await?.unwrap_or_default();
        let text = whole[..whole.floor_char_boundary(MAX_GUIDE_BYTES)].trim().to_owned();
        // One of them is often a link to the other, or imports it, or is a copy.
        let is_other = GUIDES.contains(&text.trim_start_matches(['@', '.', '/']))
            || guides.iter().any(|it| it.text == text);
        if !text.is_empty() && !is_other {
            guides.push(Guide { name, text, is_cut: whole.len() > MAX_GUIDE_BYTES });
        }
    }
    Ok(guides)
}

pub(super) fn render(template: &str, values: Value) -> Result<String> {
    let mut templates = Environment::new();
    templates.set_trim_blocks(true);
    templates.set_keep_trailing_newline(true);
    for (name, source) in TEMPLATES {
        templates.add_template(name, source)?;
    }
    Ok(templates.get_template(template)?.render(values)?)
}
