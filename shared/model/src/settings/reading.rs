//! Reading a settings file to its end. serde stops at the first mistake, so the key with that
//! mistake is taken out and the rest is read again.

use serde::Deserialize;
use toml::de::{DeTable, DeValue, Deserializer};

use super::{InvalidSettings, Settings};
use crate::text::suggestion;

const MAX_MISTAKES: usize = 50;

/// Reads every key by itself. What the keys say together is not checked.
pub(super) fn read(text: &str) -> Result<Settings, InvalidSettings> {
    let mut table = DeTable::parse(text).map_err(|error| InvalidSettings(explain(&error, text)))?;
    let mut mistakes = Vec::new();
    while mistakes.len() < MAX_MISTAKES {
        let error = match Settings::deserialize(Deserializer::from(table.clone())) {
            Ok(settings) if mistakes.is_empty() => return Ok(settings),
            Ok(_) => break,
            Err(error) => error,
        };
        let offset = error.span().map(|span| span.start);
        // A key that is missing by now may only have been taken out.
        if mistakes.is_empty() || !error.message().starts_with("missing field") {
            mistakes.push((offset, explain(&error, text)));
        }
        if !offset.is_some_and(|offset| remove_key_at(offset, table.get_mut())) {
            break;
        }
    }
    mistakes.sort();
    let lines: Vec<_> = mistakes.into_iter().map(|(_, line)| line).collect();
    Err(InvalidSettings(lines.join("\n")))
}

/// Removes the innermost key that is written at `offset`, or whose value is. It says whether there
/// was one.
fn remove_key_at(offset: usize, table: &mut DeTable) -> bool {
    let mut found = None;
    for (key, value) in table.iter_mut() {
        if let DeValue::Table(inner) = value.get_mut()
            && remove_key_at(offset, inner)
        {
            return true;
        }
        if key.span().contains(&offset) || value.span().contains(&offset) {
            found = Some(key.clone());
        }
    }
    found.is_some_and(|key| table.remove(&key).is_some())
}

/// Adds the line to a TOML error, and the nearest known name to one about an unknown name.
pub(super) fn explain(error: &toml::de::Error, text: &str) -> String {
    let message = error.message();
    // serde words these as "unknown field `given`, expected one of `known`, `known`".
    let mut names = message.split('`').skip(1).step_by(2);
    let given = names.next().filter(|_| message.starts_with("unknown "));
    let hint = given.map(|given| suggestion(given, names)).unwrap_or_default();
    let message = match given {
        Some(given) if !hint.is_empty() => format!("unknown name `{given}`{hint}"),
        _ => PLAIN_WORDS
            .iter()
            .fold(message.to_owned(), |message, (jargon, plain)| message.replace(jargon, plain)),
    };
    let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
    format!("line {}: {message}", before.matches('\n').count() + 1)
}

const PLAIN_WORDS: [(&str, &str); 4] = [
    ("a nonzero u32", "a whole number from 1"),
    ("expected u32", "expected a whole number"),
    ("a sequence", r#"a list, such as ["a", "b"]"#),
    ("invalid socket address syntax", "expected an IP address and a port, such as 127.0.0.1:7433"),
];
