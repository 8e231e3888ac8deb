//! What a pull request's checks come to.

use agb_core::Checks;
use agb_model::{CheckState, ForgeCheck};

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
