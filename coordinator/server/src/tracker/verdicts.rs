//! What a pull request's checks and files come to.

use std::collections::BTreeSet;

use agb_core::Checks;
use agb_model::paths::{is_manifest, is_policy};
use agb_model::{CheckState, ForgeCheck, Globs};

const MAX_LOW_RISK_LINES: usize = 1500;

/// Why a change is not of low risk.
pub(super) fn risk(files: &BTreeSet<String>, lines: usize, protected: &Globs) -> Option<String> {
    let first = |is: &dyn Fn(&str) -> bool| files.iter().find(|file| is(file));
    if lines > MAX_LOW_RISK_LINES {
        Some(format!("it changes {lines} lines, and at most {MAX_LOW_RISK_LINES} merge unseen"))
    } else if let Some(file) = first(&|file| is_policy(file) || protected.matches(file)) {
        Some(format!("it changes the protected {file}"))
    } else {
        first(&is_manifest).map(|file| format!("it changes the dependencies in {file}"))
    }
}

/// For `checks` of which none has failed. `is_any_expected` says that there must be one at least.
pub(super) fn unfailed(
    checks: &[ForgeCheck],
    required: &[String],
    is_any_expected: bool,
) -> Checks {
    let first = |state| checks.iter().find(|check| check.state == state).map(|it| it.name.clone());
    let missing = required.iter().find(|name| !checks.iter().any(|check| fits(name, &check.name)));
    let verdicts = [
        first(CheckState::Pending).map(Checks::Pending),
        first(CheckState::Inconclusive).map(Checks::Inconclusive),
        missing.map(|name| Checks::Missing(Some(name.clone()))),
        (is_any_expected && checks.is_empty()).then_some(Checks::Missing(None)),
    ];
    verdicts.into_iter().flatten().next().unwrap_or(Checks::Passed)
}

fn fits(pattern: &str, name: &str) -> bool {
    match pattern.split_once('*') {
        None => pattern == name,
        Some((start, rest)) => name.strip_prefix(start).is_some_and(|name| {
            name.char_indices().map(|(at, _)| &name[at..]).chain([""]).any(|end| fits(rest, end))
        }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_small_change_to_ordinary_files_is_of_low_risk() {
        let protected = Globs::new(&["db/migrations/".to_owned()]).unwrap();
        for (file, lines, why) in [
            ("src/a.rs", 1500, ""),
            ("src/a.rs", 1501, "1501 lines"),
            ("db/migrations/1.sql", 1, "protected"),
            (".github/workflows/ci.yml", 1, "protected"),
            ("web/package.json", 1, "dependencies"),
        ] {
            let risk = risk(&[file.to_owned()].into(), lines, &protected).unwrap_or_default();
            assert!(risk.contains(why) && risk.is_empty() == why.is_empty(), "{file}: {risk}");
        }
    }

    #[test]
    fn a_required_check_must_have_run() {
        let (name, state) = ("ci / test (push)".to_owned(), CheckState::Passed);
        let checks = [ForgeCheck { name, state, summary: String::new(), job: None }];
        for (required, has_run) in
            [("ci / *", true), ("* test *)", true), ("ci", false), ("*t", false)]
        {
            assert_eq!(unfailed(&checks, &[required.to_owned()], true) == Checks::Passed, has_run);
        }
        assert_eq!(unfailed(&[], &[], true), Checks::Missing(None));
        assert_eq!(unfailed(&[], &[], false), Checks::Passed);
    }
}
