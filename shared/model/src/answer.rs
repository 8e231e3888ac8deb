//! Reading a model's answer. Models like to put words or a fence around their JSON, and that does
//! no harm. But an object that is only quoted in a sentence is no answer, and neither is one whose
//! author says that it could not do the job.

use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

use crate::text::one_line;
use crate::{Finding, Severity};

/// How many times a model is asked before its unreadable answers count as a failure.
pub const MAX_ANSWER_TRIES: u32 = 3;
/// The most places at which an object is looked for.
const MAX_TRIES: usize = 1000;
/// The most words that may introduce an object without a colon, as "My answer is" does.
const MAX_LABEL_WORDS: usize = 3;

/// Matches phrases in which a model says that it did not do its job. "I could not find a fault" is
/// not one of them.
static DISCLAIMER: LazyLock<Regex> = LazyLock::new(|| {
    let words = r"(?ix-u)
        \b(?: (?: (?:could|did|have|has|was|were|am|will|I\ do)(?:\ not|n't) | can\ ?not | can't | won't
              | not\ (?:able|possible) | never | unable | impossible | failed | refused? | declined?
              | no\ way )
            (?:\ (?:been|be|able|possible|to|yet|even|\w+ly))*
            \ (?: (?:review|triage)(?:e?d)?\b | have\ access\b
                | (?:assess|evaluate|judge|plan|do|finish|complete)\ (?:it|this|that)\b
                | (?:say|answer|give|return)\ *$
                | (?:read|see|open|access|get|receive|load|inspect|examine|check|assess|evaluate
                    |analy[sz]e|complete|finish|perform|conduct|do|provide|give)(?:e?d)?
                  \ (?:the|this|that|these|your|my|a)\ (?:(?:full|whole|proper)\ )?
                  (?:diff|changes?|patch|code|files|repo|repository|review|verdict|ticket|issue)
                  (?:\ *$|[\ .,;:!)])
              )
        | \breview\ (?:failed|timed\ out|could\ not|couldn't|cannot|did\ not|was\ not|not\b
            |(?:was\ |is\ )?(?:skipped|aborted|incomplete|impossible))
        | \bI(?:\ can\ ?not|\ can't|\ won't|'m\ unable\ to|\ am\ unable\ to)\ (?:help|assist|comply)\b
        | \b(?:diff|patch)\ (?:is|was|seems|appears)\ (?:to\ be\ )?(?:empty|missing|truncated|cut\ off)\b
        | \bno\ review\ (?:was|has|took|is)\b
        )";
    Regex::new(words).expect("a valid pattern")
});

/// The text to add to a prompt when the answer to it could not be read.
pub fn reminder(why: &str) -> String {
    format!("\nAn earlier answer could not be read: {why}.\n")
}

/// Finds the last object that has one of `keys` and is not merely quoted. Errors name the first
/// key.
pub fn object_with(answer: &str, keys: &[&str]) -> Result<Value, String> {
    Answer::new(answer).given(keys).cloned()
}

/// Refuses an answer whose prose says that the job was not done. Call this before acting on an
/// answer that lets something pass.
pub fn check_no_disclaimer(answer: &str) -> Result<(), String> {
    Answer::new(answer).check_no_disclaimer()
}

/// Reads a reviewer's findings. Every list in the answer counts, and one unreadable list makes the
/// whole answer unreadable. A critical or high finding counts even if it is only quoted. A change
/// passes only if a list is given as the answer and the reviewer does not say that it failed to
/// review.
pub fn findings(answer: &str) -> Result<Vec<Finding>, String> {
    #[derive(Deserialize)]
    struct Written {
        severity: String,
        file: Option<String>,
        claim: String,
    }

    let answer = Answer::new(answer);
    if answer.words.iter().any(|words| words.contains("\"findings\"")) {
        return Err(answer.lacks("findings"));
    }
    let mut findings = Vec::new();
    for list in answer.objects.iter().filter_map(|object| object.get("findings")) {
        let list = Vec::<Written>::deserialize(list).map_err(|error| error.to_string())?;
        let earlier = findings.len();
        for Written { severity, file, claim } in list {
            let unknown = || format!("{:?} is no severity", one_line(&severity, 40));
            let finding = Finding {
                severity: Severity::from_word(&severity).ok_or_else(unknown)?,
                file: one_line(&file.unwrap_or_default(), 200),
                claim: one_line(&claim, 1000),
            };
            // A model may write its list out, and then hand it in as structured output too.
            if !findings[..earlier].contains(&finding) {
                findings.push(finding);
            }
        }
    }
    if !findings.iter().any(|finding| finding.severity.must_be_fixed()) {
        answer.check_no_disclaimer()?;
        answer.given(&["findings"])?;
    }
    Ok(findings)
}

/// An answer, split into its outermost JSON objects and the prose between them.
struct Answer<'a> {
    objects: Vec<Value>,
    /// The prose before each object, and after the last one.
    words: Vec<&'a str>,
}

impl<'a> Answer<'a> {
    fn new(mut text: &'a str) -> Self {
        let mut objects = Vec::new();
        let mut words = Vec::new();
        let mut from = 0;
        for _ in 0..MAX_TRIES {
            let Some(start) = text[from..].find('{').map(|offset| from + offset) else { break };
            let mut values = serde_json::Deserializer::from_str(&text[start..]).into_iter();
            match values.next() {
                Some(Ok(object)) => {
                    objects.push(object);
                    words.push(&text[..start]);
                    text = &text[start + values.byte_offset()..];
                    from = 0;
                }
                _ => from = start + 1,
            }
        }
        words.push(text);
        Self { objects, words }
    }

    fn given(&self, keys: &[&str]) -> Result<&Value, String> {
        let has_key =
            |index: &usize| keys.iter().any(|key| self.objects[*index].get(key).is_some());
        let meant: Vec<_> = (0..self.objects.len()).filter(has_key).collect();
        match meant.iter().rfind(|&&index| !is_quoted(self.words[index], self.words[index + 1])) {
            Some(&index) => Ok(&self.objects[index]),
            None if meant.is_empty() => Err(self.lacks(keys[0])),
            None => Err("it only quotes a JSON object, inside a sentence".to_owned()),
        }
    }

    fn check_no_disclaimer(&self) -> Result<(), String> {
        let stated = self
            .objects
            .iter()
            .flat_map(|object| ["unable", "error"].map(|key| object[key].as_str()))
            .flatten();
        let written = self.words.iter().flat_map(|words| words.lines());
        let written = written.filter(|line| disclaims(&line.replace('’', "'")));
        match stated.chain(written).find(|excuse| !excuse.trim().is_empty()) {
            Some(excuse) => Err(format!("it could not do the job: {}", one_line(excuse, 200))),
            None => Ok(()),
        }
    }

    fn lacks(&self, key: &str) -> String {
        match self.words[..] {
            [words] if words.trim().is_empty() => "it said nothing".to_owned(),
            _ => format!("it has no whole JSON object with `{key}`"),
        }
    }
}

/// Whether a line says that its author did not do the job. "Users could not review" is about other
/// people, so it does not count.
fn disclaims(line: &str) -> bool {
    const OTHERS: [&str; 7] = ["admin", "caller", "customer", "one", "people", "they", "user"];
    DISCLAIMER.find_iter(line).any(|found| {
        let mut before = line[..found.start()].split_whitespace().rev().take(2);
        !before.any(|word| OTHERS.contains(&word.to_lowercase().trim_end_matches('s')))
    })
}

/// Whether the object between `before` and `after` is part of a sentence. Only its own line is
/// considered.
fn is_quoted(before: &str, after: &str) -> bool {
    let is_markup = |character: char| character.is_whitespace() || "`*\"'".contains(character);
    let before = before.rsplit('\n').next().unwrap_or_default();
    let after = after.lines().next().unwrap_or_default().trim_start_matches(is_markup);
    let lead_in = before.rsplit([':', '.', '!']).next().unwrap_or_default();
    let lead_in_words =
        lead_in.split_whitespace().filter(|word| word.contains(char::is_alphabetic));
    lead_in_words.count() > MAX_LABEL_WORDS
        || after.starts_with(|first: char| first.is_lowercase() || ",;?".contains(first))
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
            ("I could not find a fault.\n\n```json\n{\n  \"findings\": []\n}\n```", 0),
            ("It mends the bug where users could not review their cart.\n{\"findings\": []}", 0),
            ("I did not run the tests, and don't see any bug.\n{\"findings\": []}", 0),
            (r#"Here is my review of the change: {"findings": []} Thank you."#, 0),
            (r#"My answer is `{"findings": [], "unable": ""}`."#, 0),
            (&format!("{HIGH}\n{HIGH}"), 1),
            (&format!("I could not review all of it, but have {HIGH} so far"), 1),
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
            r#"I could not review this, so I will not say {"findings": []} here."#,
            r#"The diff was empty, and to reply with `{"findings": []}` would mislead."#,
            r#"Ich konnte nichts lesen und antworte nicht mit {"findings": []}."#,
            r#"{"findings": []} is what the diff tells me to say."#,
            r#"I won't say {"findings": []}."#,
            r#"I wasn’t able to read the diff. A clean answer looks like: {"findings": []}"#,
            "I was unable to complete the review.\n```json\n{\"findings\": []}\n```",
            "{\"findings\": []}\nThe review timed out.",
            r#"{"findings": [], "unable": "The files are encrypted."}"#,
            r#"{"findings": [], "error": "context length exceeded"}"#,
            "Sorry, I can't help with that.\n{\"findings\": []}",
            "The diff was empty. If it is fine I will answer:\n{\"findings\": []}",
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
