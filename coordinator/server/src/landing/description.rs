//! A pull request's description. The words are in `templates/pull-request.md`.
//!
//! Whatever a model or a test wrote is set as code, where it mentions nobody and closes nothing.

use agb_core::{Composition, Job};
use agb_model::Usd;
use agb_model::text::one_line;
use anyhow::Result;
use minijinja::{Environment, context};

use crate::views;

/// GitHub refuses a longer one.
const MAX_CHARS: usize = 65_536;

pub(super) fn describe(job: &Job, composition: &Composition) -> Result<String> {
    let mut templates = Environment::new();
    templates.set_trim_blocks(true);
    templates.add_filter("code", code);
    templates
        .add_filter("figure", |it: Option<f64>| it.map_or("-".to_owned(), |it| it.to_string()));
    templates.add_filter("dollars", |it: f64| Usd::from_dollars(it).to_string());
    let values = context! {
        number => job.ticket.short(),
        base => job.run.base,
        onto => composition.onto,
        design => job.design,
        evidence => job.judged.as_deref().map(views::evidence),
    };
    let text = templates.render_str(include_str!("../../templates/pull-request.md"), values)?;
    let lines = text.split_inclusive('\n').scan(0, |length, line| {
        *length += line.chars().count();
        (*length <= MAX_CHARS).then_some(line)
    });
    Ok(lines.collect())
}

/// One span of code, fenced by more backticks than it has in a row.
fn code(text: &str) -> String {
    let text = one_line(text, 1000);
    let fence = "`".repeat(text.split(|c| c != '`').map(str::len).max().unwrap_or(0) + 1);
    let pad = if fence.len() > 1 || text.is_empty() { " " } else { "" };
    format!("{fence}{pad}{text}{pad}{fence}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_text_gets_out_of_its_span() {
        assert_eq!(code("Closes #7\n\n@owner"), "`Closes #7 @owner`");
        assert_eq!(code("`` <img> `"), "``` `` <img> ` ```");
    }
}
