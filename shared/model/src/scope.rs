//! The globs that say where a ticket may change files (`scope`) and where it must not (`rails`).

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

/// Why a pattern cannot name files of a repository.
#[derive(Debug, thiserror::Error)]
pub enum InvalidGlob {
    #[error("the pattern is empty")]
    Empty,
    #[error("{0:?} leaves the repository; write it relative to the repository's root")]
    Outside(String),
    #[error("{0:?} has a backslash; separate folders with `/`")]
    Backslash(String),
    #[error(transparent)]
    Syntax(#[from] globset::Error),
}

/// A set of patterns over paths inside a repository.
///
/// `*` stays within one folder and `**` crosses folders. Every pattern also stands for itself, so
/// that `app/[id].ts` names that file, and `src` names everything in that folder.
pub struct Globs {
    literals: Vec<String>,
    globs: GlobSet,
}

impl Globs {
    pub fn new(patterns: &[String]) -> Result<Self, InvalidGlob> {
        let mut literals = Vec::new();
        let mut globs = GlobSetBuilder::new();
        for pattern in patterns {
            let (literal, glob) = compile(pattern)?;
            literals.push(literal);
            globs.add(glob);
        }
        Ok(Self { literals, globs: globs.build()? })
    }

    /// Checks one pattern, without the cost of building a matcher.
    pub(crate) fn check(pattern: &str) -> Result<(), InvalidGlob> {
        // Only brackets and braces can be wrong as a glob, and parsing one is slow.
        if pattern.contains(['[', '{', '}']) {
            compile(pattern).map(drop)
        } else {
            literal(pattern).map(drop)
        }
    }

    /// Whether one of the patterns is exactly this path.
    pub fn names(&self, path: &str) -> bool {
        self.literals.iter().any(|literal| literal == path)
    }

    /// Whether one of the patterns is this path, or a path inside it.
    pub fn names_any_in(&self, path: &str) -> bool {
        self.literals.iter().any(|literal| std::path::Path::new(literal).starts_with(path))
    }

    pub fn matches(&self, path: &str) -> bool {
        let is_within = |literal: &String| {
            path.strip_prefix(literal).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        self.literals.iter().any(is_within) || self.globs.is_match(path)
    }
}

fn literal(written: &str) -> Result<String, InvalidGlob> {
    let pattern = written.trim();
    let parts: Vec<_> = pattern.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    if pattern.is_empty() {
        return Err(InvalidGlob::Empty);
    }
    if pattern.contains('\\') {
        return Err(InvalidGlob::Backslash(written.to_owned()));
    }
    if pattern.starts_with('/') || pattern.starts_with("~/") || parts.contains(&"..") {
        return Err(InvalidGlob::Outside(written.to_owned()));
    }
    Ok(parts.join("/"))
}

fn compile(written: &str) -> Result<(String, globset::Glob), InvalidGlob> {
    let literal = literal(written)?;
    let glob = match literal.as_str() {
        "" => "**".to_owned(),
        folder if written.trim().ends_with('/') => format!("{folder}/**"),
        glob => glob.to_owned(),
    };
    Ok((literal, GlobBuilder::new(&glob).literal_separator(true).build()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_what_a_person_means_by_them() {
        for (pattern, path, expected) in [
            ("src/tax/", "src/tax/rates/eu.js", true),
            ("src/tax/", "src/taxi.js", false),
            ("src/tax", "src/tax/eu.js", true),
            ("src/tax", "src/taxi.js", false),
            ("./src/*.js", "src/a.js", true),
            ("src/*", "src/deep/a.js", false),
            ("src/*/", "src/deep/a.js", true),
            ("**/*.md", "README.md", true),
            ("src/{a,b}.js", "src/b.js", true),
            ("app/[id]/page.tsx", "app/[id]/page.tsx", true),
            ("docs/été 1.md", "docs/été 1.md", true),
            (".", "any/thing", true),
        ] {
            let globs = Globs::new(&[pattern.to_owned()]).unwrap();
            assert_eq!(globs.matches(path), expected, "{pattern} on {path}");
        }
    }

    #[test]
    fn patterns_that_leave_the_repository_are_refused() {
        for pattern in ["/etc/passwd", "../x", "src/../../x", "~/x"] {
            assert!(matches!(Globs::check(pattern), Err(InvalidGlob::Outside(_))), "{pattern}");
        }
    }
}
