//! The way in which a repository words its commits, and the template of its pull requests.

use std::sync::LazyLock;

use agb_git::Mirror;
use agb_model::text::one_line;
use agb_model::{ChangeKind, Commit};
use anyhow::Result;
use regex::Regex;
use serde::Serialize;

use crate::patterns::pattern;

const SUBJECTS: usize = 15;
/// commitlint's usual limit.
const MAX_SUBJECT_CHARS: usize = 100;

/// Matches the start of a subject that follows <https://www.conventionalcommits.org>.
static CONVENTIONAL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^(build|chore|ci|docs|feat|fix|perf|refactor|revert|style|test)(\([^()]*\))?!?: \S")
});
/// Matches the same with any type, since a repository may have its own.
static TYPED: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[a-z]+(\([^()]*\))?!?: \S"));
/// Matches the label with which an issue's title may start, such as "[Bug]" or "Feature request:".
static TITLE_LABEL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)^(\[[^\]]{1,20}\]:?|(bug|fix|feat|feature|feature request|docs|chore|refactor):)\s+",
    )
});
/// Matches what a forge adds to a subject when it squashes, which a model must not imitate.
static PULL_NUMBER: LazyLock<Regex> = LazyLock::new(|| pattern(r" \(#\d+\)$"));
static COMMITLINT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(\.commitlintrc(\.\w+)?|commitlint\.config\.\w+)$"));
static GUIDE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)^((\.github|\.gitea|docs)/)?(contributing|commit[-_]?conventions?)(\.\w+)?$|^\.gitmessage|^\.gitlint$",
    )
});

#[derive(Default, Serialize)]
pub(super) struct Convention {
    /// The latest subjects, newest first.
    subjects: Vec<String>,
    /// The files that may have rules for commits.
    guides: Vec<String>,
    is_conventional: bool,
    template: Option<String>,
}

impl Convention {
    pub(super) async fn read(mirror: &Mirror, base: &Commit) -> Result<Self> {
        let subjects = mirror.recent_subjects(base, SUBJECTS).await?;
        let mut guides = mirror.files(base).await?;
        guides.retain(|path| COMMITLINT.is_match(path) || GUIDE.is_match(path));
        let mut is_linted = false;
        for path in guides.iter().filter(|path| COMMITLINT.is_match(path)) {
            let rules = mirror.read_file(base, path).await?.unwrap_or_default();
            is_linted |=
                ["conventional", "angular", "type-enum"].iter().any(|word| rules.contains(word));
        }
        let manifest = mirror.read_file(base, "package.json").await?.unwrap_or_default();
        is_linted |= manifest.contains("@commitlint/config-conventional");
        let conventional = subjects.iter().filter(|subject| CONVENTIONAL.is_match(subject)).count();
        Ok(Self {
            is_conventional: is_linted || (conventional >= 2 && conventional * 2 > subjects.len()),
            subjects: subjects
                .iter()
                .map(|subject| one_line(&PULL_NUMBER.replace(subject, ""), 200))
                .collect(),
            guides,
            template: mirror.pull_template(base).await?,
        })
    }

    /// Gives a message's subject a type, if the repository's commits have one and it has none.
    pub(super) fn conform(&self, message: &str, kind: Option<ChangeKind>) -> String {
        let (subject, body) = message.split_at(message.find('\n').unwrap_or(message.len()));
        let bare = TITLE_LABEL.replace(subject, "");
        if !self.is_conventional || CONVENTIONAL.is_match(subject) || TYPED.is_match(&bare) {
            return message.to_owned();
        }
        let prefix = match kind.unwrap_or(ChangeKind::Fix) {
            ChangeKind::Feature => "feat",
            kind => kind.into(),
        };
        let mut letters = bare.trim_end_matches('.').chars();
        let first: String = letters.next().into_iter().flat_map(char::to_lowercase).collect();
        // A word such as "README" or "GitHub" keeps its capitals.
        let is_name = letters.clone().take_while(|letter| *letter != ' ').any(char::is_uppercase);
        let rest =
            if is_name { bare.trim_end_matches('.').to_owned() } else { first + letters.as_str() };
        one_line(&format!("{prefix}: {rest}"), MAX_SUBJECT_CHARS) + body
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_subject_gets_a_type_only_where_it_lacks_one_that_the_others_have() {
        let conventional = Convention { is_conventional: true, ..Convention::default() };
        for (message, kind, expected) in [
            ("Round the tax.", None, "fix: round the tax"),
            (
                "[Feature] Add coupons\n\nWhy.",
                Some(ChangeKind::Feature),
                "feat: add coupons\n\nWhy.",
            ),
            ("bug: README is wrong", Some(ChangeKind::Docs), "docs: README is wrong"),
            ("feat(cart)!: drop euros", None, "feat(cart)!: drop euros"),
            ("deps: bump serde", None, "deps: bump serde"),
        ] {
            assert_eq!(conventional.conform(message, kind), expected);
            assert_eq!(Convention::default().conform(message, kind), message);
        }
    }
}
