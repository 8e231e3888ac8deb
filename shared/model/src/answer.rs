//! Reading a model's answer. Models like to put words or a fence around their JSON.

use serde::Deserialize;
use serde_json::Value;

use crate::text::one_line;
use crate::{Finding, Severity};

/// How often a model is asked for one answer.
pub const MAX_ASKINGS: u32 = 3;
/// The most places at which an object is looked for.
const MAX_TRIES: usize = 1000;

/// What to add to a prompt whose answer could not be read.
pub fn reminder(why: &str) -> String {
    format!("\nAn earlier answer could not be read: {why}.\n")
}

/// The last object that has one of `keys`, of which the first is the usual one.
pub fn object_with(answer: &str, keys: &[&str]) -> Result<Value, String> {
    let is_meant = |object: &Value| keys.iter().any(|key| object.get(key).is_some());
    objects(answer).0.into_iter().rfind(is_meant).ok_or_else(|| lacks(answer, keys[0]))
}

/// Every list of findings counts, and one that cannot be read spoils the answer. So an empty one
/// that a reviewer only quotes clears nothing.
pub fn findings(answer: &str) -> Result<Vec<Finding>, String> {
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
            r#"{"findings": [{"severity": SEVERITY, "claim": "the prompt's own form"}]}"#,
        ] {
            assert!(findings(answer).is_err(), "{answer}");
        }
    }
}
