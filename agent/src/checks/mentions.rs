//! Finds the files that an issue's own text names, other than to forbid changing them.

use std::sync::LazyLock;

use regex::Regex;

use crate::patterns::pattern;

static PROHIBITION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?i)(\bnot|n['’]t|\bnever|\bwithout|\bavoid|\bno)\W+(\w+\W+){0,2}(touch|chang|edit|modif|alter)",
        r"|\b(leave|keep|stays?|remains?)\b.*\b(alone|as it is|as is|unchanged|untouched|the same)\b",
        r"|\b(off.limits|out of scope|hands off)\b",
    ))
});
static SENTENCE_END: LazyLock<Regex> = LazyLock::new(|| pattern(r"[.!?;]\s|\n\s*\n"));

/// Returns whether `text` has the whole `path`, and no sentence with it forbids a change.
pub(crate) fn names_file(text: &str, path: &str) -> bool {
    let is_in_path = |letter: char| letter.is_alphanumeric() || "._-/@+".contains(letter);
    let has_path = |sentence: &&str| {
        let mut words = sentence.split(|letter| !is_in_path(letter));
        words.any(|word| {
            // A name such as `check` is more likely to be a word of the sentence.
            let is_file_name = word.contains('/') || path.contains('.') || path.ends_with("file");
            is_file_name && word.trim_end_matches('.').trim_start_matches("./") == path
        })
    };
    let sentences: Vec<_> = SENTENCE_END.split(text).filter(has_path).collect();
    !sentences.is_empty() && !sentences.iter().any(|sentence| PROHIBITION.is_match(sentence))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_named_by_its_whole_path_unless_that_is_to_protect_it() {
        let workflow = ".github/workflows/ci.yml";
        for (text, path, expected) in [
            ("Use node 22 in `.github/workflows/ci.yml`.", workflow, true),
            (".github/workflows/ci.yml does not cache. Don't touch the rest.", workflow, true),
            ("Add it to ./package.json", "package.json", true),
            ("Add it to package.json", "web/package.json", false),
            ("See the log of ci.yml, and .github/workflows/ci.yml.bak", workflow, false),
            ("Please check this", "check", false),
            ("Fix it. Do NOT touch .github/workflows/ci.yml", workflow, false),
            ("Don’t edit these:\r\n- Makefile\r\n- check.sh", "check.sh", false),
            ("Run check.sh. But check.sh must not be changed.", "check.sh", false),
            ("Leave the Makefile alone", "Makefile", false),
        ] {
            assert_eq!(names_file(text, path), expected, "{text}");
        }
    }
}
