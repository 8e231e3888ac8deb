//! Finds the files that an issue's own text names.

/// Returns whether `text` names `path`, in full or by an end of it that none of the other `files`
/// has, such as `ci.yml`.
pub(super) fn names_file(text: &str, path: &str, files: &[String]) -> bool {
    let is_in_path = |letter: char| letter.is_alphanumeric() || "._-/@+".contains(letter);
    let ends_in =
        |path: &str, end: &str| path.strip_suffix(end).is_some_and(|start| start.ends_with('/'));
    text.split(|letter| !is_in_path(letter)).any(|word| {
        let word = word.trim_end_matches('.').trim_start_matches("./");
        let is_unique =
            || !files.iter().any(|file| file != path && (file == word || ends_in(file, word)));
        // A name without a dot, such as `check`, is more likely to be a word of the sentence.
        let is_file_name = word.contains(['.', '/']) || word.ends_with("file");
        is_file_name && (word == path || ends_in(path, word) && is_unique())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_named_by_its_path_or_by_an_end_that_only_it_has() {
        let files = [".github/workflows/ci.yml", "package.json", "web/package.json", "ci/check"];
        let files = files.map(str::to_owned);
        for (text, path, expected) in [
            ("Use node 22 in `.github/workflows/ci.yml`.", &files[0], true),
            ("Use node 22 in ci.yml.", &files[0], true),
            ("Add it to ./package.json", &files[1], true),
            ("Add it to package.json", &files[2], false),
            ("Like old-ci.yml, docs/ci.yml and ci.yml.bak in .github/workflows/", &files[0], false),
            ("Please check this", &files[3], false),
        ] {
            assert_eq!(names_file(text, path, &files), expected, "{text}");
        }
    }
}
