//! Reads a planner's answer.

use agb_model::Design;
use agb_model::answer::{check_no_disclaimer, object_with};
use serde::Deserialize;

const MAX_DESIGN_BYTES: usize = 64 << 10;

#[derive(Debug, PartialEq)]
pub(super) enum Planned {
    Design(Design),
    TooVague(String),
}

pub(super) fn plan(answer: &str) -> Result<Planned, String> {
    #[derive(Deserialize)]
    struct Written {
        design: String,
        #[serde(default)]
        tasks: Vec<String>,
        #[serde(default)]
        files: Vec<String>,
    }

    let plan = object_with(answer, &["design", "too_vague"])?;
    if plan.to_string().len() > MAX_DESIGN_BYTES {
        return Err(format!("it is over {} KiB", MAX_DESIGN_BYTES >> 10));
    }
    if let Some(why) = plan["too_vague"].as_str().map(str::trim).filter(|why| !why.is_empty()) {
        return Ok(Planned::TooVague(why.to_owned()));
    }
    check_no_disclaimer(answer)?;
    let Written { design, tasks, files } =
        Written::deserialize(plan).map_err(|error| error.to_string())?;
    match design.trim() {
        "" => Err("its design is empty".to_owned()),
        text => Ok(Planned::Design(Design { text: text.to_owned(), tasks, files })),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_echo_of_the_review_prompt_is_no_review() {
        assert!(agb_model::answer::findings(include_str!("../../prompts/review.md")).is_err());
    }

    #[test]
    fn a_plan_has_a_design_or_a_question() {
        let design =
            Design { text: "Do it.".to_owned(), tasks: Vec::new(), files: vec!["a".to_owned()] };
        assert_eq!(
            plan(r#"So: {"design": "Do it.", "files": ["a"], "too_vague": null}"#),
            Ok(Planned::Design(design))
        );
        assert_eq!(
            plan(r#"{"too_vague": "Which rate?"}"#),
            Ok(Planned::TooVague("Which rate?".to_owned()))
        );
        assert!(
            [
                r#"I cannot plan this, as in: {"design": "x"}"#,
                r#"A plan would look like {"design": "x"}."#,
                r#"{"design": " "}"#,
                r#"{"too_vague": ""}"#,
                "API Error: 529"
            ]
            .iter()
            .all(|answer| plan(answer).is_err())
        );
    }
}
