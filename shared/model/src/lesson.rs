//! What one ticket has taught, as later tickets get it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::paths::{has_test_name, is_in_test_folder, is_lockfile_or_changelog, is_prose};
use crate::text::{digest, one_line};
use crate::{Globs, Remark};

/// A shorter remark, such as "same here", means nothing away from its place. The bytes are for the
/// languages that are written without spaces.
const MIN_WORDS: usize = 3;
const MIN_BYTES: usize = 24;

/// One short piece of advice, and the files that it concerns.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Advice {
    pub text: String,
    /// Paths, folders or globs. With none, it concerns the whole project.
    pub files: Vec<String>,
}

/// A lesson on its way to a prompt.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct GivenLesson {
    pub id: String,
    pub advice: Advice,
    /// Where it comes from, in words.
    pub source: String,
}

impl Advice {
    pub const MAX_CHARS: usize = 400;
    pub const MAX_FILES: usize = 5;

    /// Cuts `text` and `files` to size, and keeps code before tests and prose. Nearly every change
    /// touches a lockfile or a changelog, so those count only if there are no other files.
    pub fn new(text: &str, files: impl IntoIterator<Item = String>) -> Self {
        let mut files: Vec<_> = files.into_iter().collect();
        if !files.iter().all(|file| is_lockfile_or_changelog(file)) {
            files.retain(|file| !is_lockfile_or_changelog(file));
        }
        files.sort_by_key(|file| (is_prose(file), is_in_test_folder(file) || has_test_name(file)));
        files.truncate(Self::MAX_FILES);
        Self { text: one_line(text, Self::MAX_CHARS), files }
    }

    /// Makes advice of what a maintainer has said, unless that is too little to stand by itself.
    /// Whatever they quote may be anybody's text, and is left out.
    pub fn said(text: &str, files: BTreeSet<String>) -> Option<Self> {
        let own_lines = text.lines().filter(|line| !line.trim_start().starts_with('>'));
        let text = own_lines.collect::<Vec<_>>().join(" ");
        let text = text.trim_start().trim_start_matches("/agb fix").trim_start_matches([':', ',']);
        let says_enough = text.split_whitespace().count() >= MIN_WORDS || text.len() >= MIN_BYTES;
        let is_own = text != Remark::NO_TEXT;
        (says_enough && is_own && !files.is_empty()).then(|| Self::new(text, files))
    }

    /// The same advice has the same id, so it is kept once however often it is given.
    pub fn id_in(&self, repo: &str) -> String {
        digest(&[repo, &self.text.to_lowercase(), &self.files.join("\0")])[..8].to_owned()
    }

    /// Whether any of its files is one of `paths`, or is in a folder among them.
    pub fn concerns(&self, paths: &BTreeSet<String>) -> bool {
        // A path that is no valid glob still names itself.
        let globs = Globs::new(&self.files).ok();
        let is_concerned = |path: &String| match &globs {
            Some(globs) => globs.matches(path) || !path.is_empty() && globs.names_any_in(path),
            None => self.files.contains(path),
        };
        self.files.is_empty() || paths.iter().any(is_concerned)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn advice_concerns_its_files_and_the_folders_around_them() {
        for (files, path, expected) in [
            ("src/tax.rs", "src/tax.rs", true),
            ("src/tax.rs", "src", true),
            ("src/tax.rs", "src/taxi.rs", false),
            ("src/tax.rs", "", false),
            ("src/tax/", "src/tax/eu.rs", true),
            ("**/*.sql", "db/1.sql", true),
            ("app/[id.tsx", "app/[id.tsx", true),
            ("src/tax.rs CHANGELOG.md", "CHANGELOG.md", false),
            ("CHANGELOG.md", "CHANGELOG.md", true),
            ("", "any", true),
        ] {
            let advice = Advice::new("Round.", files.split_whitespace().map(Into::into));
            assert_eq!(advice.concerns(&[path.to_owned()].into()), expected, "{files} on {path}");
        }
    }
}
