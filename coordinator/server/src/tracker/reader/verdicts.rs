//! The verdict on a pull request's checks.

use agb_core::Checks;
use agb_model::{CheckState, ForgeCheck};
use wildmatch::WildMatchPattern;

/// Returns the verdict on `checks`, of which none has failed. `is_any_expected` says that there
/// must be at least one.
pub(super) fn unfailed(
    checks: &[ForgeCheck],
    required: &[String],
    is_any_expected: bool,
) -> Checks {
    let first =
        |state| checks.iter().find(|check| check.state == state).map(|check| check.name.clone());
    let missing = required
        .iter()
        .find(|name| !checks.iter().any(|check| matches_required(name, &check.name)));
    let verdicts = [
        first(CheckState::Pending).map(Checks::Pending),
        first(CheckState::Inconclusive).map(Checks::Inconclusive),
        missing.map(|name| Checks::Missing(Some(name.clone()))),
        (is_any_expected && checks.is_empty()).then_some(Checks::Missing(None)),
    ];
    verdicts.into_iter().flatten().next().unwrap_or(Checks::Passed)
}

/// Returns whether a check's name matches a required one, in which only `*` is a wildcard.
fn matches_required(pattern: &str, name: &str) -> bool {
    // No name has a NUL, so making that the wildcard for one character leaves `?` literal.
    WildMatchPattern::<'*', '\0'>::new(pattern).matches(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_required_check_must_have_run() {
        let name = "ci / test (push)".to_owned();
        let state = CheckState::Passed;
        let checks = [ForgeCheck { name, state, summary: String::new(), job: None }];
        for (required, has_run) in [
            ("ci / *", true),
            ("* test *)", true),
            ("ci", false),
            ("*t", false),
            ("c? / *", false),
            ("ci / test (push)*", true),
        ] {
            assert_eq!(unfailed(&checks, &[required.to_owned()], true) == Checks::Passed, has_run);
        }
        assert_eq!(unfailed(&[], &[], true), Checks::Missing(None));
        assert_eq!(unfailed(&[], &[], false), Checks::Passed);
    }
}
