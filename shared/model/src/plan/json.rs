//! JSON that knows its lines, and keeps a repeated key. `serde_json::Value` would silently drop all
//! but the last, and with it perhaps a ticket's rails or half of the tickets.

use std::cell::Cell;
use std::marker::PhantomData;
use std::{fmt, io};

use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

use crate::text::one_line;

/// A value takes far more room in memory than in a file, so a file's size is not bound enough.
const MAX_VALUES: usize = 2_000_000;
/// The most items of one list or object, and so the most tickets.
const MAX_ITEMS: usize = 100_000;

/// A text that cannot be read as a plan at all.
#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("it is not valid JSON: {error}{quote}")]
    NotJson { error: serde_json::Error, quote: String },
    #[error("it is too large: {0}; split it")]
    TooLarge(serde_json::Error),
}

/// A value, and the line of its key or else of its start.
pub(super) struct Node {
    pub(super) line: usize,
    pub(super) value: Json,
}

pub(super) enum Json {
    Null,
    Bool(bool),
    /// The value, if it is a whole number and not negative.
    Number(Option<u64>),
    Text(String),
    List(Vec<Node>),
    Object(Vec<(String, Node)>),
}

pub(super) fn parse(text: &str) -> Result<Node, Unreadable> {
    let line = Cell::new(1);
    let source = Source { rest: text.as_bytes(), breaks: 0, line: &line };
    let mut input = serde_json::Deserializer::from_reader(source);
    let progress = Progress { line: &line, values: &Cell::new(0) };
    let root = progress.deserialize(&mut input).and_then(|root| input.end().map(|()| root));
    root.map_err(|error| {
        // Any value is welcome here, so only a limit makes an error of the data.
        if error.is_data() {
            return Unreadable::TooLarge(error);
        }
        let written = text.lines().nth(error.line().saturating_sub(1)).unwrap_or_default().trim();
        let quote = match written.get(..2) {
            Some("//" | "/*" | "# ") => ", which is a comment; JSON has none".to_owned(),
            Some(_) if written.len() <= 100 => format!(", which reads {}", one_line(written, 100)),
            _ => String::new(),
        };
        Unreadable::NotJson { error, quote }
    })
}

/// serde_json takes a byte at a time, so this knows the line that it has come to.
struct Source<'a> {
    rest: &'a [u8],
    breaks: usize,
    line: &'a Cell<usize>,
}

impl io::Read for Source<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.rest.read(buffer)?;
        for byte in &buffer[..count] {
            match byte {
                b'\n' => self.breaks += 1,
                _ => self.line.set(self.breaks + 1),
            }
        }
        Ok(count)
    }
}

impl Json {
    pub(super) fn kind(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "true or false",
            Self::Number(_) => "a number",
            Self::Text(_) => "a string",
            Self::List(_) => "a list",
            Self::Object(_) => "an object",
        }
    }
}

/// How far the reading has come.
#[derive(Clone, Copy)]
struct Progress<'a> {
    line: &'a Cell<usize>,
    values: &'a Cell<usize>,
}

impl<'de> DeserializeSeed<'de> for Progress<'_> {
    type Value = Node;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Node, D::Error> {
        self.values.set(self.values.get() + 1);
        if self.values.get() > MAX_VALUES {
            return Err(Error::custom(format!("it passes the limit of {MAX_VALUES} values")));
        }
        Ok(Node { line: self.line.get(), value: input.deserialize_any(self)? })
    }
}

impl<'de> Visitor<'de> for Progress<'_> {
    type Value = Json;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any JSON value")
    }

    fn visit_unit<E>(self) -> Result<Json, E> {
        Ok(Json::Null)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Json, E> {
        Ok(Json::Bool(flag))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Json, E> {
        Ok(Json::Number(Some(number)))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Json, E> {
        Ok(Json::Number(number.try_into().ok()))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Json, E> {
        Ok(Json::Number((number >= 0.0 && number.fract() == 0.0).then_some(number as u64)))
    }

    fn visit_str<E>(self, text: &str) -> Result<Json, E> {
        Ok(Json::Text(text.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Json, A::Error> {
        collect(|| items.next_element_seed(self)).map(Json::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Json, A::Error> {
        collect(|| members.next_entry_seed(PhantomData, self)).map(Json::Object)
    }
}

/// The items of a list, or the members of an object.
fn collect<T, E: Error>(mut next: impl FnMut() -> Result<Option<T>, E>) -> Result<Vec<T>, E> {
    let mut items = Vec::new();
    while let Some(item) = next()? {
        if items.len() == MAX_ITEMS {
            return Err(E::custom(format!(
                "a list or object passes the limit of {MAX_ITEMS} items"
            )));
        }
        items.push(item);
    }
    items.shrink_to_fit();
    Ok(items)
}
