//! Enums that travel as words.
//!
//! A phase, a state or a verdict is a string on the wire and in JSON, so that a client can show a
//! value which a later release has added. In Rust, a field marked `// @enum Phase` in its `.proto`
//! file is a [`Word<Phase>`]. It can be made from a `Phase` and compared with one, never with a
//! string.

pub(crate) mod codec;
mod enums;

use std::fmt;

pub use agb_model::settings::SandboxMode;
pub use agb_model::{
    Better, Cause, ChangeKind, ConsentTopic, Grade, Lane, Parser, Phase, Role, Severity, Span,
    Topic, Verdict,
};
use serde::{Serialize, Serializer};
pub use strum::VariantArray;

pub use self::enums::*;

/// An enum that can list its variants, and has one word for each.
pub trait WordEnum: Copy + VariantArray + Into<&'static str> {}

impl<T: Copy + VariantArray + Into<&'static str>> WordEnum for T {}

/// A value of the enum `T`, or a word that this release does not know.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Word<T> {
    Known(T),
    Unknown(String),
}

impl<T: WordEnum> Word<T> {
    pub fn known(&self) -> Option<T> {
        match self {
            Self::Known(value) => Some(*value),
            Self::Unknown(_) => None,
        }
    }

    fn parse(word: String) -> Self {
        let mut values = T::VARIANTS.iter().copied();
        values.find(|&value| value.into() == word).map_or(Self::Unknown(word), Self::Known)
    }

    fn as_str(&self) -> &str {
        match self {
            Self::Known(value) => (*value).into(),
            Self::Unknown(word) => word,
        }
    }

    /// prost's generated code calls this to reset a message.
    pub(crate) fn clear(&mut self) {
        *self = Self::default();
    }
}

/// A field that was not sent is an empty string, which is no enum's word.
impl<T> Default for Word<T> {
    fn default() -> Self {
        Self::Unknown(String::new())
    }
}

impl<T: WordEnum> From<T> for Word<T> {
    fn from(value: T) -> Self {
        Self::Known(value)
    }
}

impl<T: WordEnum + PartialEq> PartialEq<T> for Word<T> {
    fn eq(&self, value: &T) -> bool {
        self.known() == Some(*value)
    }
}

impl<T: WordEnum> fmt::Display for Word<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.as_str())
    }
}

impl<T: WordEnum> Serialize for Word<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

#[cfg(test)]
mod tests {
    use prost::Message;

    use super::*;
    use crate::v1::TicketView;

    /// Two fields of `TicketView`, as any other client generates them from `operator.proto`.
    #[derive(Clone, PartialEq, Message)]
    struct PlainTicket {
        #[prost(string, tag = "2")]
        phase: String,
        #[prost(string, optional, tag = "14")]
        needs: Option<String>,
    }

    #[test]
    fn a_word_is_a_string_on_the_wire() {
        let ticket = TicketView {
            phase: Phase::InReview.into(),
            needs: Some(Need::Approval.into()),
            ..TicketView::default()
        };
        let plain = PlainTicket { phase: "in-review".into(), needs: Some("approval".into()) };
        assert_eq!(PlainTicket::decode(&*ticket.encode_to_vec()).unwrap(), plain);
        assert_eq!(TicketView::decode(&*plain.encode_to_vec()).unwrap(), ticket);
        assert_eq!(ticket.encoded_len(), ticket.encode_to_vec().len());
    }

    #[test]
    fn a_word_from_a_later_release_is_shown_as_it_came() {
        let plain = PlainTicket { phase: "dreaming".into(), needs: None };
        let ticket = TicketView::decode(&*plain.encode_to_vec()).unwrap();
        assert_eq!(ticket.phase.known(), None);
        assert_eq!(ticket.phase.to_string(), "dreaming");
        assert_eq!(serde_json::to_value(&ticket).unwrap()["phase"], "dreaming");
    }
}
