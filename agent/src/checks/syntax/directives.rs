//! The comments that a tool obeys.

use std::sync::LazyLock;

use regex::Regex;

use crate::patterns::pattern;

/// Those that can decide whether a test is compiled or how it runs.
const FOR_TESTS: [&str; 8] = [
    "//go:",
    "// +build",
    "@jest-environment",
    "@vitest-environment",
    "@ts-expect-error",
    "@ts-ignore",
    "@ts-nocheck",
    "//export ",
];

/// Those of compilers, bundlers, linters, type checkers, formatters and coverage tools.
static ANY: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        // Go's directives have no space before them.
        r"^//([a-z0-9]+:[a-z0-9]|(export|extern|line) )|\+build\b|\+[a-z0-9]+:\w|\bnolint\b|#nosec",
        r"|^#!|coding[:=]\s*[\w.-]+|(?i:\bnoqa\b)|#\s*nosec\b",
        r"|#\s*(type|pragma|pylint|mypy|pyright|pyre|ty|ruff|flake8|fmt|yapf|isort|cython):",
        r"|\beslint\b[- ]|@ts-|\b(prettier|biome|dprint|deno-lint|deno-fmt)-ignore|\b(ts|ox)lint[:-]",
        r"|\b(istanbul|c8|v8) ignore|node:coverage|\bwebpack[A-Z]\w+:|@vite-ignore|[@#]__[A-Z_]+__",
        r"|@(jsx\w*|flow|noflow|jest-environment|vitest-environment)\b|^///\s*<(reference|amd)",
        r"|#\s*(frozen_string_literal|typed|rubocop|standard|:nocov):|\b(CHECKSTYLE|NOPMD|noinspection)\b",
        r"|^/\*\s*(globals?|exported) |sourceMappingURL|\bNOSONAR\b|\bnosemgrep\b",
    ))
});

/// Returns what a comment tells the tools that run tests, if it tells them anything.
pub(super) fn for_tests(comment: &str) -> Option<&str> {
    let directive = FOR_TESTS.into_iter().find(|directive| comment.contains(directive))?;
    // What follows TypeScript's directives is only a reason.
    Some(if directive.starts_with("@ts-") { directive } else { comment.trim() })
}

pub(super) fn is_obeyed(comment: &str) -> bool {
    ANY.is_match(comment)
}
