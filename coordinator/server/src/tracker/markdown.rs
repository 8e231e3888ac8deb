//! What agb writes on a forge, from the files in `templates/`.
//!
//! Whatever a model or a test wrote is set as code or as [`prose`], so that it mentions nobody and
//! links nothing.

use agb_model::text::{one_line, printable};
use agb_model::{Secrets, Usd};
use agb_tracker::disable_closing_keywords;
use anyhow::Result;
use minijinja::{Environment, Value};

use super::prose::prose;

const MAX_EXCERPT_CHARS: usize = 120;
/// GitHub refuses a longer body or comment.
pub(crate) const MAX_CHARS: usize = 65_536;

/// Fills in `template`, and puts it between `head` and `foot`. Those two are agb's own words, and
/// are kept whole. The text between them closes no issue, shows no secret, and loses its last lines
/// if it is too long.
pub(crate) fn render(parts: [&str; 3], values: Value, secrets: &Secrets) -> Result<String> {
    render_within(MAX_CHARS, parts, values, secrets)
}

pub(crate) fn render_within(
    max_chars: usize,
    [head, template, foot]: [&str; 3],
    values: Value,
    secrets: &Secrets,
) -> Result<String> {
    let mut templates = Environment::new();
    templates.set_trim_blocks(true);
    templates.add_filter("code", code);
    templates.add_filter("block", block);
    let known = secrets.clone();
    // A secret is masked first, since an escape could hide it from the mask.
    templates.add_filter("prose", move |text: &str, template: Option<&str>| {
        prose(&known.mask(text), template.unwrap_or_default())
    });
    templates.add_filter("excerpt", |text: &str| code(&one_line(text, MAX_EXCERPT_CHARS)));
    templates.add_filter("figure", |figure: Option<f64>| {
        figure.map_or("-".to_owned(), |figure| figure.to_string())
    });
    templates.add_filter("dollars", |amount: f64| Usd::from_dollars(amount).to_string());
    let text = disable_closing_keywords(&secrets.mask(&templates.render_str(template, values)?));

    let frame = format!("{head}\n\n\n\n{foot}").chars().count();
    let lines = text.split_inclusive('\n').scan(frame, |length, line| {
        *length += line.chars().count();
        (*length <= max_chars).then_some(line)
    });
    Ok([head, lines.collect::<String>().trim(), foot.trim_end()].join("\n\n").trim().to_owned())
}

/// Sets text as one span of code, fenced by more backticks than the text has in a row.
pub(super) fn code(text: &str) -> String {
    let text = one_line(text, 1000);
    let fence = "`".repeat(text.split(|c| c != '`').map(str::len).max().unwrap_or(0) + 1);
    let pad = if fence.len() > 1 || text.is_empty() { " " } else { "" };
    format!("{fence}{pad}{text}{pad}{fence}")
}

/// Sets text as an indented block of code, which none of its own lines can end.
fn block(text: &str) -> String {
    printable(text).lines().map(|line| format!("    {line}")).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use minijinja::context;

    use super::*;

    #[test]
    fn no_text_gets_out_of_its_span_or_its_block() {
        assert_eq!(code("Closes #7\n\n@owner"), "`Closes #7 @owner`");
        assert_eq!(code("`` <img> `"), "``` `` <img> ` ```");
        assert_eq!(block("a\r@owner\n\n```\r\nb"), "    a@owner\n    \n    ```\n    b");
    }

    #[test]
    fn too_much_text_costs_neither_the_head_nor_the_foot() {
        let values = context! { text => "Fixes #9\n".repeat(20_000) };
        let parts = ["Closes #7", "Why:\n\n{{ text | block }}", "Reply.\n"];
        let page = render(parts, values, &Secrets::with_known([])).unwrap();
        assert!((MAX_CHARS - 30..=MAX_CHARS).contains(&page.chars().count()));
        assert!(page.starts_with("Closes #7\n\nWhy:") && page.ends_with("issue #9\n\nReply."));
    }
}
