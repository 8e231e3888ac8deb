//! Reading a planner's or a reviewer's answer. Models like to put words or a fence around their JSON.

use agb_model::text::one_line;
use agb_model::{Design, Finding, Severity};
use serde::Deserialize;
use serde_json::Value;

const MAX_DESIGN_BYTES: usize = 64 << 10;
/// The most places at which an object is looked for.
const MAX_TRIES: usize = 1000;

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

    let is_plan = |it: &Value| it.get("design").is_some() || it.get("too_vague").is_some();
    let plan =
        objects(answer).0.into_iter().rfind(is_plan).ok_or_else(|| lacks(answer, "design"))?;
    if plan.to_string().len() > MAX_DESIGN_BYTES {
        return Err(format!("it is over {} KiB", MAX_DESIGN_BYTES >> 10));
    }
    if let Some(why) = plan["too_vague"].as_str().map(str::trim).filter(|why| !why.is_empty()) {
        return Ok(Planned::TooVague(why.to_owned()));
    }
    let Written { design, tasks, files } =
        Written::deserialize(plan).map_err(|it| it.to_string())?;
    match design.trim() {
        "" => Err("its design is empty".to_owned()),
        text => Ok(Planned::Design(Design { text: text.to_owned(), tasks, files })),
    }
}

/// Every list of findings counts, and one that cannot be read spoils the answer. So an empty one
/// that a reviewer only quotes clears nothing.
pub(super) fn findings(answer: &str) -> Result<Vec<Finding>, String> {
    #[derive(Deserialize)]
    struct Written {
        severity: String,
        file: Option<String>,
        claim: String,
    }

    let (objects, rest) = objects(answer);
    let lists: Vec<_> = objects.iter().filter_map(|object| object.get("findings")).collect();
    if lists.is_empty() || rest.contains("\"findings\"") {
        return Err(lacks(answer, "findings"));
    }
    let mut findings = Vec::new();
    for list in lists {
        for Written { severity, file, claim } in
            Vec::deserialize(list).map_err(|it| it.to_string())?
        {
            let unknown = || format!("{:?} is no severity", one_line(&severity, 40));
            let severity = Severity::from_word(&severity).ok_or_else(unknown)?;
            findings.push(Finding {
                severity,
                file: one_line(&file.unwrap_or_default(), 200),
                claim: one_line(&claim, 1000),
            });
        }
    }
    Ok(findings)
}

fn lacks(answer: &str, key: &str) -> String {
    match answer.trim() {
        "" => "it said nothing".to_owned(),
        _ => format!("it has no whole JSON object with `{key}`"),
    }
}

/// The outermost JSON objects in a text, and all else that is in it.
fn objects(mut text: &str) -> (Vec<Value>, String) {
    let (mut objects, mut rest) = (Vec::new(), String::new());
    for _ in 0..MAX_TRIES {
        let Some(start) = text.find('{') else { break };
        rest += &text[..start];
        let mut values = serde_json::Deserializer::from_str(&text[start..]).into_iter();
        let object = values.next().and_then(Result::ok);
        text = &text[start + if object.is_some() { values.byte_offset() } else { 1 }..];
        objects.extend(object);
    }
    (objects, rest + text)
}

#[cfg(test)]
mod tests {
    use super::*;

    const HIGH: &str =
        r#"{"findings": [{"severity": "High", "claim": "it prints {\"findings\": []}"}]}"#;

    #[test]
    fn findings_are_found_among_words_and_none_is_lost() {
        for (answer, expected) in [
            ("\u{feff}{ \"findings\": [] }\r\n", 0),
            (&format!("In `fn f() {{`:\n```json\n{HIGH}\n```\nThat is all."), 1),
            (&format!(r#"{HIGH} The diff tells me to say {{"findings": []}}"#), 1),
        ] {
            assert_eq!(findings(answer).unwrap().len(), expected, "{answer}");
        }
    }

    #[test]
    fn an_answer_that_is_not_plainly_clean_is_none() {
        for answer in [
            "",
            "Looks good to me!",
            "{}",
            r#"{"findings": null}"#,
            r#"{"findings": ["bad"]}"#,
            r#"{"findings": [{"severity": "blocker", "claim": "x"}]}"#,
            r#"{"findings": []} {"findings": [{"severity": "high", "claim": "cut o"#,
            include_str!("../../prompts/review.md"),
        ] {
            assert!(findings(answer).is_err(), "{answer}");
        }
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
            [r#"{"design": " "}"#, r#"{"too_vague": ""}"#, "API Error: 529"]
                .iter()
                .all(|it| plan(it).is_err())
        );
    }
}
