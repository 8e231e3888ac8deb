//! Reads a planner's answer, and the last line of a builder's.

use std::sync::LazyLock;

use agb_model::answer::{check_no_disclaimer, object_with};
use agb_model::{Cause, ChangeKind, Design, Failure, OwnerQuestion};
use regex::Regex;
use serde::Deserialize;

use crate::patterns::pattern;

const MAX_DESIGN_BYTES: usize = 64 << 10;

/// Matches an item of a list, with a bullet, a number, a letter or a tick box.
static OPTION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(?:[-*+•]|\(?(?:\d{1,2}|[A-Za-z])[.)]) +(?:\[ \] +)?(.+)"));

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
    if let Some(question) = closing_question(answer) {
        return Some(Failure::asking(question));
    }
    let last = answer.lines().map(str::trim).rfind(|line| !line.is_empty())?;
    let (word, text) = marked(last)?;
    match word {
        "TICKET-BLOCKED" => {
            Some(Failure::new(Cause::BuilderBlocked, format!("agent blocked: {text}")))
        }
        "TICKET-DONE" => {
            // The evidence may have come before the line.
            let before = answer.trim_end().strip_suffix(last).unwrap_or_default().trim();
            let evidence = [text, before].into_iter().find(|evidence| !evidence.is_empty())?;
            Some(Failure::new(Cause::NothingToDo, evidence))
        }
        _ => None,
    }
}

/// Reads a question that nothing follows but a list of the answers that it offers.
fn closing_question(answer: &str) -> Option<OwnerQuestion> {
    let mut options = Vec::new();
    for line in answer.lines().map(str::trim).rev().filter(|line| !line.is_empty()) {
        match (marked(line), OPTION.captures(line)) {
            (Some(("TICKET-QUESTION", text)), _) => {
                return Some(OwnerQuestion::new(text, options.into_iter().rev()));
            }
            (_, Some(option)) => options.push(option.get(1)?.as_str()),
            _ if !options.is_empty() && line.trim_matches(['*', '#', ' ']).ends_with(':') => {}
            _ => break,
        }
    }
    None
}

/// Splits a line at its first colon. Models like to set such a line in bold or as code.
fn marked(line: &str) -> Option<(&str, &str)> {
    let unmarked = line.trim_start_matches(['*', '`']);
    let (word, text) = unmarked.split_once(':')?;
    Some((word, if unmarked == line { text.trim() } else { text.trim_matches(['*', '`', ' ']) }))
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
    fn a_question_is_whole_and_may_be_followed_by_its_options() {
        let asked = |answer: &str| closing_word(answer)?.asked().map(|asked| asked.to_string());
        let long = "Which rate? ".repeat(60);
        assert_eq!(asked(&format!("TICKET-QUESTION: {long}")).unwrap(), long.trim());
        for list in
            ["- Fixed\n- Live: by sale", "\r\n**Options:**\r\n1. Fixed\r\n\r\nb) Live: by sale\r\n"]
        {
            let question = asked(&format!("- I looked.\n**TICKET-QUESTION:** Which?\n{list}"));
            assert_eq!(question.unwrap(), "Which?\n1. Fixed\n2. Live: by sale");
        }
        assert_eq!(asked("TICKET-QUESTION: Which?\n- Fixed\nI chose that.\n- Done"), None);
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
