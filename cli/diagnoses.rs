//! Formats the results of health checks for a terminal.

use agb_model::{Diagnosis, Grade};
use console::style;

use crate::output;

pub(crate) fn table<'a>(checks: impl IntoIterator<Item = &'a Diagnosis>) -> String {
    output::columns(checks.into_iter().flat_map(|Diagnosis { grade, subject, detail, fix }| {
        let grade = match grade {
            Grade::Pass => style("PASS").green(),
            Grade::Warn => style("WARN").yellow(),
            Grade::Fail => style("FAIL").red(),
        };
        let fix = fix.iter().map(|fix| [String::new(), String::new(), format!("fix: {fix}")]);
        [[format!("  {grade}"), subject.clone(), detail.clone()]].into_iter().chain(fix)
    }))
}
