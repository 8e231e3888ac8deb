//! Typed access to a JSON document that notes each mistake with its place, and carries on.

use std::collections::HashSet;
use std::str::FromStr;

use super::graph::Reference;
use super::json::{Json, Node};
use super::{Findings, Place};
use crate::InvalidId;
use crate::text::{one_line, suggestion};

const ROOT: &str = "the file";

/// A value and the path that leads to it.
pub(super) struct Field<'a> {
    pub(super) place: Place,
    value: &'a Json,
}

impl<'a> Field<'a> {
    pub(super) fn root(node: &'a Node) -> Self {
        Self { place: ROOT.into(), value: &node.value }
    }

    /// A member of this object. `null` counts as left out.
    pub(super) fn get(&self, key: &str) -> Option<Field<'a>> {
        let Json::Object(members) = self.value else { return None };
        let (_, node) = members.iter().find(|(name, _)| name == key)?;
        Some(self.member(key, node)).filter(|member| !member.is_null())
    }

    pub(super) fn is_null(&self) -> bool {
        matches!(self.value, Json::Null)
    }

    pub(super) fn is_object(&self) -> bool {
        matches!(self.value, Json::Object(_))
    }

    pub(super) fn is_text(&self) -> bool {
        matches!(self.value, Json::Text(_))
    }

    pub(super) fn is_blank(&self) -> bool {
        matches!(self.value, Json::Text(text) if text.trim().is_empty())
    }

    fn member(&self, key: &str, node: &'a Node) -> Self {
        Self { place: Place { line: Some(node.line), ..self.place_of(key) }, value: &node.value }
    }

    fn place_of(&self, key: &str) -> Place {
        let (Place { path, line }, key) = (&self.place, one_line(key, 60));
        Place { path: if path == ROOT { key } else { format!("{path}.{key}") }, line: *line }
    }
}

#[derive(Default)]
pub(super) struct Reader {
    pub(super) findings: Findings,
    /// The unknown keys that have had their one warning.
    warned: HashSet<String>,
}

impl Reader {
    fn wrong_kind(&mut self, field: &Field, wanted: &str) {
        self.findings.error(&field.place, format!("must be {wanted}, not {}", field.value.kind()));
    }

    /// The members of an object that may have any keys.
    pub(super) fn members<'a>(&mut self, field: &Field<'a>) -> Vec<(&'a str, Field<'a>)> {
        let Json::Object(members) = field.value else {
            self.wrong_kind(field, "an object");
            return Vec::new();
        };
        let mut seen = HashSet::new();
        let member = |(key, node): &'a (String, Node)| {
            let member = field.member(key, node);
            if !seen.insert(key) {
                self.findings.error(&member.place, "is given twice; keep one");
            }
            (key.as_str(), member)
        };
        members.iter().map(member).collect()
    }

    /// `field`, if it is an object. A key that is not `known` draws a warning.
    pub(super) fn object<'a>(
        &mut self,
        field: Field<'a>,
        known: &[impl AsRef<str>],
    ) -> Option<Field<'a>> {
        for (key, member) in self.members(&field) {
            if !known.iter().any(|it| it.as_ref() == key) && self.warned.insert(key.to_owned()) {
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
        let Json::List(items) = field.value else {
            self.wrong_kind(field, "a list");
            return Vec::new();
        };
        let item = |(index, Node { line, value }): (usize, &'a Node)| {
            let path = format!("{}[{index}]", field.place.path);
            Field { place: Place { path, line: Some(*line) }, value }
        };
        items.iter().enumerate().map(item).collect()
    }

    pub(super) fn filled_list<'a>(&mut self, field: &Field<'a>, advice: &str) -> Vec<Field<'a>> {
        if matches!(field.value, Json::List(items) if items.is_empty()) {
            self.findings.error(&field.place, format!("is empty; {advice}"));
        }
        self.list(field)
    }

    /// A string that is not blank.
    pub(super) fn text<'a>(&mut self, field: &Field<'a>) -> Option<&'a str> {
        match field.value {
            Json::Text(_) if field.is_blank() => self.findings.error(&field.place, "is empty"),
            Json::Text(text) => return Some(text),
            _ => self.wrong_kind(field, "a string"),
        }
        None
    }

    pub(super) fn name<T: FromStr<Err = InvalidId>>(&mut self, field: &Field) -> Option<T> {
        let parsed = self.text(field)?.trim().parse();
        parsed.map_err(|error| self.findings.error(&field.place, error)).ok()
    }

    /// A string that `parse` takes. If it does not, the mistake is `expected`.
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
        let Json::Bool(flag) = field.value else {
            self.wrong_kind(field, "true or false");
            return None;
        };
        Some(*flag)
    }

    /// The id of another ticket.
    pub(super) fn reference(&mut self, field: &Field) -> Option<Reference> {
        Some(Reference { id: self.text(field)?.trim().to_owned(), place: field.place.clone() })
    }

    pub(super) fn count(&mut self, field: &Field) -> Option<u32> {
        let count = match field.value {
            Json::Number(Some(number)) => u32::try_from(*number).ok(),
            _ => None,
        };
        if count.is_none() {
            self.findings.error(&field.place, "must be a whole number, 0 or more, without quotes");
        }
        count
    }
}
