//! Typed access to a JSON document that notes each mistake with its place, and carries on.

use std::collections::HashSet;
use std::str::FromStr;

use jsonc_parser::ast::{ObjectProp, Value};
use jsonc_parser::common::Ranged;

use super::graph::Reference;
use super::json::Document;
use super::{Findings, Place};
use crate::InvalidId;
use crate::text::{one_line, suggestion};

const ROOT: &str = "the file";

/// A value and the path that leads to it.
pub(super) struct Field<'a> {
    pub(super) place: Place,
    value: &'a Value<'a>,
    document: &'a Document<'a>,
}

impl<'a> Field<'a> {
    pub(super) fn root(document: &'a Document<'a>) -> Self {
        Self { place: ROOT.into(), value: &document.root, document }
    }

    /// Looks up a member of this object. A member that is `null` counts as missing.
    pub(super) fn get(&self, key: &str) -> Option<Field<'a>> {
        let member = self.value.as_object()?.get(key)?;
        Some(self.member(member)).filter(|member| !member.is_null())
    }

    pub(super) fn is_null(&self) -> bool {
        matches!(self.value, Value::NullKeyword(_))
    }

    pub(super) fn is_object(&self) -> bool {
        matches!(self.value, Value::Object(_))
    }

    pub(super) fn is_text(&self) -> bool {
        matches!(self.value, Value::StringLit(_))
    }

    pub(super) fn is_blank(&self) -> bool {
        matches!(self.value, Value::StringLit(text) if text.value.trim().is_empty())
    }

    fn kind(&self) -> &'static str {
        match self.value {
            Value::NullKeyword(_) => "null",
            Value::BooleanLit(_) => "true or false",
            Value::NumberLit(_) => "a number",
            Value::StringLit(_) => "a string",
            Value::Array(_) => "a list",
            Value::Object(_) => "an object",
        }
    }

    fn member(&self, member: &'a ObjectProp<'a>) -> Self {
        let line = Some(self.document.line_at(member.name.start()));
        let place = Place { line, ..self.place_of(member.name.as_str()) };
        Self { place, value: &member.value, document: self.document }
    }

    fn place_of(&self, key: &str) -> Place {
        let Place { path, line } = &self.place;
        let key = one_line(key, 60);
        Place { path: if path == ROOT { key } else { format!("{path}.{key}") }, line: *line }
    }
}

#[derive(Default)]
pub(super) struct Reader {
    pub(super) findings: Findings,
    /// The unknown keys that have been warned about, since each gets only one warning.
    warned: HashSet<String>,
}

impl Reader {
    fn wrong_kind(&mut self, field: &Field, wanted: &str) {
        self.findings.error(&field.place, format!("must be {wanted}, not {}", field.kind()));
    }

    /// The members of an object that may have any keys.
    pub(super) fn members<'a>(&mut self, field: &Field<'a>) -> Vec<(&'a str, Field<'a>)> {
        let Value::Object(object) = field.value else {
            self.wrong_kind(field, "an object");
            return Vec::new();
        };
        let mut seen = HashSet::new();
        let member = |property: &'a ObjectProp<'a>| {
            let key = property.name.as_str();
            let member = field.member(property);
            if !seen.insert(key) {
                self.findings.error(&member.place, "is given twice; keep one");
            }
            (key, member)
        };
        object.properties.iter().map(member).collect()
    }

    /// Returns `field` if it is an object, and warns about each key that is not `known`.
    pub(super) fn object<'a>(
        &mut self,
        field: Field<'a>,
        known: &[impl AsRef<str>],
    ) -> Option<Field<'a>> {
        for (key, member) in self.members(&field) {
            if !known.iter().any(|name| name.as_ref() == key) && self.warned.insert(key.to_owned())
            {
                let hint = suggestion(key, known.iter().map(AsRef::as_ref));
                self.findings.warn(&member.place, format!("unknown key, ignored{hint}"));
            }
        }
        field.is_object().then_some(field)
    }

    pub(super) fn required<'a>(&mut self, object: &Field<'a>, key: &str) -> Option<Field<'a>> {
        let member = object.get(key);
        if member.is_none() {
            self.findings.error(object.place_of(key), "is missing");
        }
        member
    }

    pub(super) fn list<'a>(&mut self, field: &Field<'a>) -> Vec<Field<'a>> {
        let Value::Array(list) = field.value else {
            self.wrong_kind(field, "a list");
            return Vec::new();
        };
        let item = |(index, value): (usize, &'a Value<'a>)| {
            let path = format!("{}[{index}]", field.place.path);
            let line = Some(field.document.line_at(value.start()));
            Field { place: Place { path, line }, value, document: field.document }
        };
        list.elements.iter().enumerate().map(item).collect()
    }

    pub(super) fn filled_list<'a>(&mut self, field: &Field<'a>, advice: &str) -> Vec<Field<'a>> {
        if matches!(field.value, Value::Array(list) if list.elements.is_empty()) {
            self.findings.error(&field.place, format!("is empty; {advice}"));
        }
        self.list(field)
    }

    /// Reads a string that is not blank.
    pub(super) fn text<'a>(&mut self, field: &Field<'a>) -> Option<&'a str> {
        match field.value {
            Value::StringLit(_) if field.is_blank() => {
                self.findings.error(&field.place, "is empty")
            }
            Value::StringLit(text) => return Some(&text.value),
            _ => self.wrong_kind(field, "a string"),
        }
        None
    }

    pub(super) fn name<T: FromStr<Err = InvalidId>>(&mut self, field: &Field) -> Option<T> {
        let parsed = self.text(field)?.trim().parse();
        parsed.map_err(|error| self.findings.error(&field.place, error)).ok()
    }

    /// Reads a string with `parse`. If that fails, the error message is `expected`.
    pub(super) fn parsed<T>(
        &mut self,
        field: &Field,
        parse: fn(&str) -> Option<T>,
        expected: &str,
    ) -> Option<T> {
        let parsed = parse(self.text(field)?);
        if parsed.is_none() {
            self.findings.error(&field.place, expected);
        }
        parsed
    }

    pub(super) fn flag(&mut self, field: &Field) -> Option<bool> {
        let Value::BooleanLit(flag) = field.value else {
            self.wrong_kind(field, "true or false");
            return None;
        };
        Some(flag.value)
    }

    /// Reads the id of another ticket.
    pub(super) fn reference(&mut self, field: &Field) -> Option<Reference> {
        Some(Reference { id: self.text(field)?.trim().to_owned(), place: field.place.clone() })
    }

    pub(super) fn count(&mut self, field: &Field) -> Option<u32> {
        let number = field.value.as_number_lit().and_then(|number| number.value.parse().ok());
        let is_count =
            |number: &f64| number.fract() == 0.0 && (0.0..=f64::from(u32::MAX)).contains(number);
        let count = number.filter(is_count).map(|number| number as u32);
        if count.is_none() {
            self.findings.error(&field.place, "must be a whole number, 0 or more, without quotes");
        }
        count
    }
}
