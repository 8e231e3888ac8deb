//! Parses a plan's JSON into a tree that knows its line numbers and keeps repeated keys.
//! `serde_json::Value` would silently drop all but the last of a repeated key, and with it perhaps
//! a ticket's rails or half of the tickets.
//!
//! jsonc-parser builds the tree, but it accepts more than JSON and has no limit on size. So
//! serde_json first checks the syntax and the limits, without keeping anything.

use std::cell::Cell;
use std::fmt;
use std::marker::PhantomData;

use jsonc_parser::ast::Value;
use jsonc_parser::{CollectOptions, ParseOptions, parse_to_ast};
use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};

use crate::text::one_line;

/// A value takes far more room in memory than in a file, so a limit on bytes is not enough.
const MAX_VALUES: usize = 2_000_000;
/// The most items of one list or object, and so the most tickets.
const MAX_ITEMS: usize = 100_000;

/// A text that cannot be read as a plan at all.
#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("it is not valid JSON: {0}")]
    NotJson(String),
    #[error("it is too large: {0}; split it")]
    TooLarge(serde_json::Error),
}

pub(super) struct Document<'a> {
    pub(super) root: Value<'a>,
    /// The offset of each line break. A plan is far smaller than 4 GiB.
    line_breaks: Vec<u32>,
}

impl Document<'_> {
    /// The number of the line, counted from 1, that holds the byte at `offset`.
    pub(super) fn line_at(&self, offset: usize) -> usize {
        self.line_breaks.partition_point(|&line_break| (line_break as usize) < offset) + 1
    }
}

pub(super) fn parse(text: &str) -> Result<Document<'_>, Unreadable> {
    check(text).map_err(|error| explain(error, text))?;
    let parsed = parse_to_ast(text, &CollectOptions::default(), &ParseOptions::default())
        .map_err(|error| Unreadable::NotJson(error.to_string()))?;
    let root = parsed.value.ok_or_else(|| Unreadable::NotJson("it is empty".to_owned()))?;
    let line_breaks = text.match_indices('\n').map(|(offset, _)| offset as u32).collect();
    Ok(Document { root, line_breaks })
}

/// Checks that `text` is strict JSON within the limits. serde_json itself limits the depth.
fn check(text: &str) -> serde_json::Result<()> {
    let mut input = serde_json::Deserializer::from_str(text);
    SizeCheck { values: &Cell::new(0) }.deserialize(&mut input)?;
    input.end()
}

fn explain(error: serde_json::Error, text: &str) -> Unreadable {
    // `SizeCheck` accepts values of any type, so a data error can only be one of its limits.
    if error.is_data() {
        return Unreadable::TooLarge(error);
    }
    let line = text.lines().nth(error.line().saturating_sub(1)).unwrap_or_default().trim();
    let quote = match line.get(..2) {
        Some("//" | "/*" | "# ") => ", which is a comment; JSON has none".to_owned(),
        Some(_) if line.len() <= 100 => format!(", which reads {}", one_line(line, 100)),
        _ => String::new(),
    };
    Unreadable::NotJson(format!("{error}{quote}"))
}

/// Visits every value of a document, and fails as soon as there are too many.
#[derive(Clone, Copy)]
struct SizeCheck<'a> {
    values: &'a Cell<usize>,
}

impl<'de> DeserializeSeed<'de> for SizeCheck<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        self.values.set(self.values.get() + 1);
        if self.values.get() > MAX_VALUES {
            return Err(Error::custom(format!("it passes the limit of {MAX_VALUES} values")));
        }
        input.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for SizeCheck<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any JSON value")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_bool<E>(self, _: bool) -> Result<(), E> {
        Ok(())
    }

    fn visit_u64<E>(self, _: u64) -> Result<(), E> {
        Ok(())
    }

    fn visit_i64<E>(self, _: i64) -> Result<(), E> {
        Ok(())
    }

    fn visit_f64<E>(self, _: f64) -> Result<(), E> {
        Ok(())
    }

    fn visit_str<E>(self, _: &str) -> Result<(), E> {
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        check_length(|| items.next_element_seed(self))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        check_length(|| members.next_entry_seed(PhantomData::<IgnoredAny>, self))
    }
}

/// Reads the items of a list or the members of an object, and fails if there are too many.
fn check_length<T, E: Error>(mut next: impl FnMut() -> Result<Option<T>, E>) -> Result<(), E> {
    for _ in 0..=MAX_ITEMS {
        if next()?.is_none() {
            return Ok(());
        }
    }
    Err(E::custom(format!("a list or object passes the limit of {MAX_ITEMS} items")))
}
