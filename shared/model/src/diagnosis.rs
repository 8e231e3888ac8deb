//! One line of a health check.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

use crate::text::one_line;
use crate::words::worded;

worded! {
    Grade {
        Pass = "pass",
        Warn = "warn",
        Fail = "fail",
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Diagnosis {
    pub grade: Grade,
    pub subject: String,
    pub detail: String,
    /// What to do about it. A check that passed has no fix.
    pub fix: Option<String>,
}

impl Diagnosis {
    pub fn pass(subject: impl Display, detail: impl Display) -> Self {
        Self { fix: None, ..Self::new(Grade::Pass, subject, detail, "") }
    }

    pub fn warn(subject: impl Display, detail: impl Display, fix: impl Display) -> Self {
        Self::new(Grade::Warn, subject, detail, fix)
    }

    pub fn fail(subject: impl Display, detail: impl Display, fix: impl Display) -> Self {
        Self::new(Grade::Fail, subject, detail, fix)
    }

    pub fn new(
        grade: Grade,
        subject: impl Display,
        detail: impl Display,
        fix: impl Display,
    ) -> Self {
        let line = |text: &dyn Display| one_line(&text.to_string(), 1000);
        Self { grade, subject: line(&subject), detail: line(&detail), fix: Some(line(&fix)) }
    }
}
