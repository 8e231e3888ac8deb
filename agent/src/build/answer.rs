//! Reads a planner's answer, and the last line of a builder's.

use agb_model::answer::{check_no_disclaimer, object_with};
use agb_model::{Cause, ChangeKind, Design, Failure};
use serde::Deserialize;

const MAX_DESIGN_BYTES: usize = 64 << 10;

#[derive(Debug, PartialEq)]
pub(super) enum Planned {
    Design(Design),
    TooVague(String),
    /// The work is done already, by this evidence.
    Done(String),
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

    if let Some(Failure { cause: Cause::NothingToDo, summary, .. }) = closing_word(answer) {
        return Ok(Planned::Done(summary));
    }
    let plan = object_with(answer, &["design", "too_vague"])?;
    if plan.to_string().len() > MAX_DESIGN_BYTES {
        return Err(format!("it is over {} KiB", MAX_DESIGN_BYTES >> 10));
    }
    if let Some(why) = plan["too_vague"].as_str().map(str::trim).filter(|why| !why.is_empty()) {
        return Ok(Planned::TooVague(why.to_owned()));
    }
    check_no_disclaimer(answer)?;
    // A kind that is not known spares the change nothing, so it is not worth another call.
    let kind = plan["kind"].as_str().and_then(ChangeKind::from_word);
    let Written { design, tasks, files } =
        Written::deserialize(plan).map_err(|error| error.to_string())?;
    match design.trim() {
        "" => Err("its design is empty".to_owned()),
        text => Ok(Planned::Design(Design { text: text.to_owned(), tasks, files, kind })),
    }
}

/// Reads a last line that gives up on the ticket, asks the owner something, or finds nothing to do.
pub(super) fn closing_word(answer: &str) -> Option<Failure> {
    // Models like to set such a line in bold or as code.
    let last = answer.lines().map(str::trim).rfind(|line| !line.is_empty())?;
    let unmarked = last.trim_start_matches(['*', '`']);
    let (word, text) = unmarked.split_once(':')?;
    let text = if unmarked == last { text.trim() } else { text.trim_matches(['*', '`', ' ']) };
    match word {
        "TICKET-BLOCKED" => {
            Some(Failure::new(Cause::BuilderBlocked, format!("agent blocked: {text}")))
        }
        "TICKET-QUESTION" => Some(Failure::question(text)),
        "TICKET-DONE" => {
            // The evidence may have come before the line.
            let before = answer.trim_end().strip_suffix(last).unwrap_or_default().trim();
            let evidence = [text, before].into_iter().find(|evidence| !evidence.is_empty())?;
            Some(Failure::new(Cause::NothingToDo, evidence))
        }
        _ => None,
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
        let design = Design {
            text: "Do it.".to_owned(),
            tasks: Vec::new(),
            files: vec!["a".to_owned()],
            kind: Some(ChangeKind::Chore),
        };
        assert_eq!(
            plan(r#"So: {"design": "Do it.", "files": ["a"], "kind": "Chore", "too_vague": null}"#),
            Ok(Planned::Design(design))
        );
        assert_eq!(
            plan(r#"{"too_vague": "Which rate?"}"#),
            Ok(Planned::TooVague("Which rate?".to_owned()))
        );
        assert_eq!(
            plan("I looked.\nTICKET-DONE: see a1b2"),
            Ok(Planned::Done("see a1b2".to_owned()))
        );
        assert!(
            [
                r#"I cannot plan this, as in: {"design": "x"}"#,
                r#"A plan would look like {"design": "x"}."#,
                r#"{"design": " "}"#,
                r#"{"too_vague": ""}"#,
                "TICKET-DONE:",
                "API Error: 529"
            ]
            .iter()
            .all(|answer| plan(answer).is_err())
        );
    }

    #[test]
    fn only_the_last_line_can_object() {
        for (answer, expected) in [
            (
                "I looked.\r\nTICKET-BLOCKED: no `schema`\r\n\r\n",
                Some("agent blocked: no `schema`"),
            ),
            ("**TICKET-BLOCKED:** no schema", Some("agent blocked: no schema")),
            ("`TICKET-QUESTION: which port?`", Some("agent asks: which port?")),
            ("tax.sh has it.\n**TICKET-DONE:**\n", Some("tax.sh has it.")),
            ("TICKET-BLOCKED: no schema\nFound it after all.", None),
            ("I will not say TICKET-BLOCKED: it works", None),
            ("", None),
        ] {
            assert_eq!(
                closing_word(answer).map(|failure| failure.summary).as_deref(),
                expected,
                "{answer}"
            );
        }
    }
}
