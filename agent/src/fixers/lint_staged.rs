//! Reads lint-staged's configuration, which maps globs to the commands for such files.

use agb_model::Globs;
use serde_yaml_ng::Value;

use super::Fixer;

/// The files that may hold it.
pub(super) const FILES: [&str; 12] = [
    "package.json",
    ".lintstagedrc",
    ".lintstagedrc.json",
    ".lintstagedrc.yaml",
    ".lintstagedrc.yml",
    ".lintstagedrc.js",
    ".lintstagedrc.cjs",
    ".lintstagedrc.mjs",
    "lint-staged.config.js",
    "lint-staged.config.cjs",
    "lint-staged.config.mjs",
    "lint-staged.config.ts",
];

/// Only lint-staged itself can read a configuration that is a program, or that has extended globs.
const ITSELF: &str = "git add --all && lint-staged --no-stash";

/// Returns `None` if the file has no configuration.
pub(super) fn read(name: &str, text: &str) -> Option<Vec<Fixer>> {
    let text = text.trim_start_matches('\u{feff}');
    let tasks = match name {
        "package.json" => serde_json::from_str::<Value>(text).ok()?.get("lint-staged")?.clone(),
        ".lintstagedrc.json" => serde_json::from_str(text).unwrap_or_default(),
        _ if name.ends_with("js") || name.ends_with("ts") => Value::Null,
        _ => serde_yaml_ng::from_str(text).unwrap_or_default(),
    };
    Some(translate(&tasks).unwrap_or_else(|| vec![Fixer::for_all(ITSELF)]))
}

fn translate(tasks: &Value) -> Option<Vec<Fixer>> {
    let mut fixers = Vec::new();
    for (glob, commands) in tasks.as_mapping()? {
        let glob = glob.as_str().filter(|glob| !glob.contains(['(', '!']))?;
        // A glob with no slash is for the names of files in any folder.
        let glob = if glob.contains('/') { glob.to_owned() } else { format!("**/{glob}") };
        for command in commands.as_sequence().map_or(std::slice::from_ref(commands), Vec::as_slice)
        {
            let globs = Globs::new(std::slice::from_ref(&glob)).ok()?;
            let words = shlex::split(command.as_str()?)?;
            fixers.extend(Fixer::of_hook(&words, true, Box::new(move |path| globs.matches(path))));
        }
    }
    Some(fixers)
}

#[cfg(test)]
mod tests {
    use super::super::describe;
    use super::*;

    #[test]
    fn each_command_gets_the_changed_files_of_its_glob() {
        let package = "\u{feff}{\n\t\"lint-staged\": {\"*.{js,ts}\": [\"eslint --fix\", \"jest --bail\"], \
            \"docs/*.md\": \"prettier --write\", \"*.css\": \"stylelint --fix\"}}";
        let fixers = read("package.json", package).unwrap();
        assert_eq!(
            describe(&fixers, &["src/$(a).ts", "-b.js", "README.md", "docs/a.md"]),
            [
                r#"set -- 'src/$(a).ts' ./-b.js; eslint --fix "$@""#,
                r#"set -- docs/a.md; prettier --write "$@""#
            ]
        );
        assert!(read("package.json", "{}").is_none());
    }

    #[test]
    fn what_cannot_be_read_is_left_to_lint_staged() {
        for (name, text) in
            [("lint-staged.config.mjs", "a: b"), (".lintstagedrc", "'*.(js|ts)': a")]
        {
            assert_eq!(describe(&read(name, text).unwrap(), &["a.js"]), [ITSELF]);
        }
    }
}
