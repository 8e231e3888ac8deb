//! Reads pre-commit's configuration.
//!
//! pre-commit may not be installed, and it needs the network to fetch its hooks. So the project's own
//! hooks and the well-known formatters are run directly, and pre-commit comes last for the rest.

use agb_model::paths::has_ending;
use regex::Regex;
use serde::Deserialize;

use super::{FILES, Fixer};
use crate::checks::is_media;

pub(super) const FILE: &str = ".pre-commit-config.yaml";

/// The published hooks that can be run directly: the id, the command and the type of file.
const KNOWN_HOOKS: [(&str, &str, &str); 12] = [
    ("autoflake", "autoflake", "python"),
    ("black", "black", "python"),
    ("clang-format", "clang-format -i", "c++"),
    ("eslint", "eslint", "javascript"),
    ("fmt", "cargo fmt --", "rust"),
    ("go-fmt", "gofmt -w", "go"),
    ("isort", "isort --filter-files", "python"),
    ("prettier", "prettier --write --ignore-unknown", "text"),
    ("pyupgrade", "pyupgrade", "python"),
    ("ruff", "ruff check --force-exclude", "python"),
    ("ruff-check", "ruff check --force-exclude", "python"),
    ("ruff-format", "ruff format --force-exclude", "python"),
];

#[derive(Default, Deserialize)]
#[serde(default)]
struct Config {
    repos: Vec<Repo>,
    files: Option<String>,
    exclude: Option<String>,
    default_stages: Option<Vec<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Repo {
    repo: String,
    hooks: Vec<Hook>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Hook {
    id: String,
    entry: String,
    language: String,
    args: Vec<String>,
    files: Option<String>,
    exclude: Option<String>,
    types: Option<Vec<String>>,
    types_or: Vec<String>,
    stages: Option<Vec<String>>,
    pass_filenames: Option<bool>,
}

pub(super) fn read(text: &str) -> Vec<Fixer> {
    let config: Config = serde_yaml_ng::from_str(text).unwrap_or_default();
    let mut fixers = Vec::new();
    let mut skipped = Vec::new();
    let mut has_others = config.repos.is_empty();
    for repo in &config.repos {
        for hook in repo.hooks.iter().filter(|hook| hook.runs_on_commit(&config)) {
            let is_local = repo.repo == "local";
            let direct = hook.direct(is_local, &config);
            if is_local && direct.is_some() {
                skipped.push(hook.id.as_str());
            } else {
                has_others = true;
            }
            fixers.extend(direct.flatten());
        }
    }
    if has_others && let Ok(skipped) = shlex::try_quote(&skipped.join(",")) {
        fixers.push(Fixer::for_all(format!("SKIP={skipped} pre-commit run --files {FILES}")));
    }
    fixers
}

impl Hook {
    fn runs_on_commit(&self, config: &Config) -> bool {
        let stages = self.stages.as_ref().or(config.default_stages.as_ref());
        stages.is_none_or(|stages| {
            stages.iter().any(|stage| ["commit", "pre-commit"].contains(&&**stage))
        })
    }

    /// Returns `None` if only pre-commit can run it, and an inner `None` if it only checks.
    fn direct(&self, is_local: bool, config: &Config) -> Option<Option<Fixer>> {
        let (entry, usual_type) = match (is_local, self.language.as_str()) {
            (true, "system" | "unsupported") => (self.entry.clone(), "file"),
            (true, "script" | "unsupported_script") => (format!("./{}", self.entry), "file"),
            (true, _) => return None,
            (false, _) => {
                let (_, command, file_type) = KNOWN_HOOKS.iter().find(|(id, ..)| *id == self.id)?;
                ((*command).to_owned(), *file_type)
            }
        };
        let words = [shlex::split(&entry)?, self.args.clone()].concat();
        let compile = |patterns: [&Option<String>; 2]| {
            patterns
                .into_iter()
                .flatten()
                .map(|pattern| Regex::new(pattern).ok())
                .collect::<Option<Vec<_>>>()
        };
        let included = compile([&config.files, &self.files])?;
        let excluded = compile([&config.exclude, &self.exclude])?;
        let any_of = self.types_or.clone();
        let usual = any_of.is_empty().then(|| usual_type.to_owned());
        let all_of = self.types.clone().unwrap_or_else(|| Vec::from_iter(usual));
        let filter = move |path: &str| {
            included.iter().all(|pattern| pattern.is_match(path))
                && !excluded.iter().any(|pattern| pattern.is_match(path))
                && all_of.iter().all(|tag| has_type(path, tag))
                && (any_of.is_empty() || any_of.iter().any(|tag| has_type(path, tag)))
        };
        Some(Fixer::of_hook(&words, self.pass_filenames != Some(false), Box::new(filter)))
    }
}

/// Most of pre-commit's tags for types of files are just their endings.
fn has_type(path: &str, tag: &str) -> bool {
    let endings = match tag {
        "file" => return true,
        "text" => return !is_media(path),
        "c" => "c h",
        "c++" => "c cc cpp cxx h hpp",
        "javascript" => "cjs js mjs",
        "markdown" => "markdown md",
        "python" => "py",
        "ruby" => "rb",
        "rust" => "rs",
        "shell" => "bash sh zsh",
        "yaml" => "yaml yml",
        ending => ending,
    };
    has_ending(path, endings)
}

#[cfg(test)]
mod tests {
    use super::super::describe;
    use super::*;

    const LOCAL: &str = "
exclude: ^vendor/
repos:
- repo: local
  hooks:
  - {id: tidy, entry: 'bin/tidy -w', language: script, files: '\\.sh$'}
  - {id: fmt, entry: cargo fmt, language: system, types: [rust], pass_filenames: false}
  - {id: tests, entry: pytest, language: system}
  - {id: late, entry: late, language: system, stages: [pre-push]}
";

    #[test]
    fn a_projects_own_hooks_need_no_pre_commit() {
        assert_eq!(
            describe(&read(LOCAL), &["a b.sh", "vendor/c.sh", "d.rs"]),
            [r#"set -- 'a b.sh'; ./bin/tidy -w "$@""#, "cargo fmt"]
        );
        assert_eq!(describe(&read(LOCAL), &["a.md"]), [""; 0]);
    }

    #[test]
    fn known_hooks_run_directly_and_pre_commit_comes_last() {
        let published = "- repo: https://example.org/hooks\n  hooks:\n  \
            - {id: ruff-check, args: [--fix]}\n  - {id: end-of-file-fixer}";
        assert_eq!(
            describe(&read(&format!("{LOCAL}{published}")), &["a.py", "a.md"]),
            [
                r#"set -- a.py; ruff check --force-exclude --fix "$@""#,
                r#"set -- a.py a.md; SKIP='tidy,fmt,tests' pre-commit run --files "$@""#
            ]
        );
    }
}
