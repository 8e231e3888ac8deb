//! What each role is told. The words are in `prompts/`.

use anyhow::Result;
use minijinja::{Environment, Value};

const TEMPLATES: [(&str, &str); 10] = [
    ("build", include_str!("../../prompts/build.md")),
    ("held", include_str!("../../prompts/held.md")),
    ("knowledge", include_str!("../../prompts/knowledge.md")),
    ("plan", include_str!("../../prompts/plan.md")),
    ("points", include_str!("../../prompts/points.md")),
    ("remark", include_str!("../../prompts/remark.md")),
    ("review", include_str!("../../prompts/review.md")),
    ("ticket", include_str!("../../prompts/ticket.md")),
    ("tools", include_str!("../../prompts/tools.md")),
    ("write-up", include_str!("../../prompts/write-up.md")),
];

pub(crate) fn render(template: &str, values: Value) -> Result<String> {
    let mut templates = Environment::new();
    templates.set_trim_blocks(true);
    templates.set_keep_trailing_newline(true);
    for (name, source) in TEMPLATES {
        templates.add_template(name, source)?;
    }
    Ok(templates.get_template(template)?.render(values)?)
}
