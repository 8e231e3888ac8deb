//! What a file is, by its path, as far as both the coordinator and the agents need to know.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use crate::CliProfile;

/// The guide that every CLI reads.
pub const SHARED_GUIDE: &str = "AGENTS.md";

/// The names of a folder's guides, each once: the shared one, and then those of each coding CLI.
pub fn guide_names() -> Vec<&'static str> {
    let mut names = vec![SHARED_GUIDE];
    for name in CliProfile::all().iter().flat_map(|cli| &cli.guides) {
        if !names.contains(name) {
            names.push(name);
        }
    }
    names
}

/// Matches from the start of any name in a path. Letter case counts for nothing, as on a Mac.
fn pattern(source: &str) -> Regex {
    Regex::new(&format!("(?i)(^|/)({source})")).expect("a valid pattern")
}

/// Matches the guides and folders of every coding CLI, and those that other tools have made usual.
static INSTRUCTIONS: LazyLock<Regex> = LazyLock::new(|| {
    let mut names = vec!["skill|agents?|qwen|[^/]*instructions".to_owned()];
    let mut folders =
        vec![r"\.(cursor|opencode|qwen|github/(copilot|extensions|hooks))".to_owned()];
    for cli in CliProfile::all() {
        let stems = cli.guides.iter().filter_map(|guide| Path::new(guide).file_prefix()?.to_str());
        names.extend(stems.map(regex::escape));
        folders.extend(cli.project_folders.iter().copied().map(regex::escape));
    }
    let names = names.join("|");
    let folders = folders.join("|");
    pattern(&format!(r"({names})(\.\w+)?\.md$|\.mcp\.json$|({folders})/"))
});
static BUILD_INPUT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"([^/]*(requirements|constraints)[^/]*|requirements/[^/]*|cmakelists|conanfile|meson_options|runtime)\.txt$",
    )
});
static LOCKFILE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"([^/]*(\.lock(b|file|ed)?|[-.]lock\.(json|ya?ml|hcl))|go(\.work)?\.sum|npm-shrinkwrap\.json|package\.resolved)$",
    )
});
static CHANGELOG: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"((change[-_]?log|changes|history|news|release[-_]?notes)\.(md|markdown|rst|txt|adoc)|(?-i:CHANGELOG|ChangeLog|CHANGES|NEWS))$",
    )
});
static MANIFEST: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(cargo\.toml|(package|composer|deno|vcpkg)\.jsonc?|pnpm-workspace\.yaml|\.npmrc|go\.(mod|work)",
        r"|pyproject\.toml|setup\.(py|cfg)|conanfile\.py|environment\.ya?ml|(pip|gem|pod|cart)file",
        r"|[^/]*requirements[^/]*\.in|pom\.xml|(build|settings)\.gradle(\.kts)?|libs\.versions\.toml",
        r"|build\.sbt|deps\.edn|mix\.exs|pubspec\.yaml|package\.swift|build\.zig\.zon|flake\.nix",
        r"|module\.bazel|packages\.config|directory\.packages\.props|\.gitmodules",
        r"|[^/]*\.(gemspec|podspec|cabal|[cf]sproj))$",
    ))
});
static POLICY: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"\.(github|gitea|forgejo|circleci|buildkite|woodpecker)/|(codeowners|jenkinsfile|\.(gitlab-ci|drone|travis|woodpecker)\.ya?ml)$",
    )
});
static TEST_FOLDER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(tests?|spec|e2e|testdata|__tests__|__snapshots__|__mocks__|(?-i:[\w.]+Tests?))/")
});
static TEST_NAME: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?-i:(conftest|tests?|test[-_][^/]*|[^/]*([-_.](tests?|spec)|Tests?))\.\w+$)")
});

pub fn is_in_test_folder(path: &str) -> bool {
    TEST_FOLDER.is_match(path)
}

/// Whether its name would make it a test, if it is source code.
pub fn has_test_name(path: &str) -> bool {
    TEST_NAME.is_match(path)
}

pub fn is_prose(path: &str) -> bool {
    has_ending(path, "markdown md rst txt") && !is_instructions(path) && !BUILD_INPUT.is_match(path)
}

/// Whether a coding CLI takes its orders from it.
pub fn is_instructions(path: &str) -> bool {
    INSTRUCTIONS.is_match(path)
}

/// Whether it is a lockfile or a changelog, which changes that have nothing in common both touch.
pub fn is_lockfile_or_changelog(path: &str) -> bool {
    LOCKFILE.is_match(path) || is_changelog(path)
}

pub fn is_lockfile(path: &str) -> bool {
    LOCKFILE.is_match(path)
}

pub fn is_changelog(path: &str) -> bool {
    CHANGELOG.is_match(path)
}

/// Whether it says what other people's code a project runs.
pub fn is_manifest(path: &str) -> bool {
    MANIFEST.is_match(path) || LOCKFILE.is_match(path) || BUILD_INPUT.is_match(path)
}

/// Whether it says how later changes are made, checked or approved.
pub fn is_policy(path: &str) -> bool {
    POLICY.is_match(path) || is_instructions(path)
}

/// `endings` are separated by spaces.
pub fn has_ending(path: &str, endings: &str) -> bool {
    path.rsplit_once('.')
        .is_some_and(|(_, own)| endings.split(' ').any(|ending| ending.eq_ignore_ascii_case(own)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_is_known_by_its_usual_names_and_no_others() {
        let check = |is: fn(&str) -> bool, yes: &str, no: &str| {
            assert_eq!(yes.split(' ').find(|path| !is(path)), None);
            assert_eq!(no.split(' ').find(|path| is(path)), None);
        };
        check(
            is_lockfile_or_changelog,
            "Cargo.lock web/package-lock.json pnpm-lock.yaml bun.lockb go.sum CHANGELOG.md a/NEWS",
            "src/lock.rs unlock.json changes.py src/news src/history.ts Cargo.toml",
        );
        check(
            is_manifest,
            "a/Cargo.toml package.json yarn.lock requirements-dev.txt Gemfile App.csproj go.mod",
            "src/package.js tsconfig.json notes.txt profile",
        );
        check(is_policy, ".github/workflows/ci.yml docs/CODEOWNERS a/AGENTS.md", "github/a.yml");
    }
}
