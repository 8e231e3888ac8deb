//! The files that an issue's body says it will change.

use crate::outline::{self, Line};
use crate::pattern;

pattern!(
    LABEL,
    r"(?i)^[^\w`]*((?:(?:affected|relevant|target|changed|key|likely) )?file(?:s|\(s\))?(?: (?:likely )?(?:to (?:be )?[\w/]+(?: (?:or|and|/) \w+)?|affected|changed|touched|involved|in scope))?)(?:\s*\([^)]*\))?(\s*[:：|]+\s*|\s*$)(.*)$"
);
pattern!(
    VERB,
    r"(?i)^[\[(]?(?:new|edit|add|create|modify|update|change|delete|remove)(?: file)?[\])]?:?\s+"
);
pattern!(FIRST_WORD, r"^(?:`([^`]+)`|([^\s,;`]+))(?:\s*\([^)]*\))?(?:[\s,;]|and\b|->|→)*");
pattern!(CODE, "`([^`]+)`");
pattern!(PLACE_IN_FILE, r"(?::[:\w-]*(?:\(\))?|#L[\dL-]+|\.)$");
pattern!(
    PATH,
    r"^(?:[^/*]*[/*].*|.*\.[A-Za-z]\w*|(?:[A-Z]\w*|just)file|LICENSE|README|CHANGELOG|CODEOWNERS)$"
);
pattern!(NO_PATH, r"(?i)^(?:n/a|and/or|e\.g|i\.e)$|://|^[/~]|(?:^|/)\.\.(?:/|$)|\(\)|^\W*$");

/// Reads the files that `body` names. If it names none they are unknown, since every change has
/// some, and the result is `None`.
pub(crate) fn read(body: &str) -> Option<Vec<String>> {
    let fields = outline::fields(&outline::lines(body), &LABEL);
    let mut files = Vec::new();
    for file in fields.iter().flat_map(|field| &field.values).flat_map(paths_in) {
        if !files.contains(&file) {
            files.push(file);
        }
    }
    Some(files).filter(|files| !files.is_empty())
}

/// The paths that a line starts with. What follows them is a note, whatever it names.
fn paths_in(line: &Line) -> Vec<String> {
    let text = VERB.replace(&line.text, "");
    let mut rest = &*text;
    let mut paths = Vec::new();
    while let Some(word) = FIRST_WORD.captures(rest)
        && let Some(path) = word.get(1).or(word.get(2)).and_then(|word| path(word.as_str()))
    {
        paths.push(path);
        rest = &rest[word[0].len()..];
    }
    if paths.is_empty() && line.depth == 1 {
        paths.extend(CODE.captures_iter(&line.text).find_map(|code| path(&code[1])));
    }
    paths
}

fn path(word: &str) -> Option<String> {
    let path = PLACE_IN_FILE.replace(word.trim().trim_start_matches("./"), "");
    (PATH.is_match(&path) && !NO_PATH.is_match(&path)).then(|| path.into_owned())
}
