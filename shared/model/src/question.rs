//! A builder's question to the owner, and the answers that it offers.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::text::{excerpt, one_line};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct OwnerQuestion {
    pub text: String,
    /// Each is a whole answer, on one line. The owner may give another.
    pub options: Vec<String>,
}

impl OwnerQuestion {
    const MAX_TEXT_BYTES: usize = 16 << 10;
    const MAX_OPTIONS: usize = 20;
    const MAX_OPTION_CHARS: usize = 900;

    pub fn new<T: AsRef<str>>(text: &str, options: impl IntoIterator<Item = T>) -> Self {
        let options =
            options.into_iter().map(|option| one_line(option.as_ref(), Self::MAX_OPTION_CHARS));
        Self {
            text: excerpt(text.trim(), Self::MAX_TEXT_BYTES),
            options: options.filter(|option| !option.is_empty()).take(Self::MAX_OPTIONS).collect(),
        }
    }
}

/// The text, and below it the options with their numbers.
impl fmt::Display for OwnerQuestion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)?;
        let mut numbered = (1..).zip(&self.options);
        numbered.try_for_each(|(number, option)| write!(f, "\n{number}. {option}"))
    }
}
