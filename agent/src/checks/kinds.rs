//! Tells tests, code, media and the files that no test would be written for apart by their paths.

use std::sync::LazyLock;

use agb_model::paths::{has_ending, has_test_name, is_in_test_folder, is_manifest};
use agb_model::{CheckPolicy, Globs};
use anyhow::Result;
use regex::Regex;

use crate::patterns::pattern;

/// The endings of scripts. A test runner loads such files by itself, and whatever they do affects
/// the other tests too.
const SCRIPTS: &str =
    "bash bats cjs cts ex exs js jsx lua mjs mts php pl py r rb sh svelte ts tsx vue zsh";
const COMPILED: &str =
    "c cc clj cpp cs cxx dart erl fs go h hpp hs java kt m ml mm rs scala swift zig";
const MEDIA: &str = "avif bmp eot gif heic icns ico jpeg jpg m4a mov mp3 mp4 ogg otf pdf png tif tiff ttf wav webm webp woff woff2";

/// The endings of prose, styles, markup, translations, configuration, data and type declarations.
const NOT_CODE: &str = "adoc arb asciidoc cfg cmake conf config css csv ftl gradle htm html in ini json \
    json5 jsonc less map markdown md mdx mk mo nix org pcss plist po pot properties props pyi resx rst \
    sass scss strings stringsdict styl svg tex toml tsv txt typed webmanifest xcconfig xcstrings xlf \
    xliff xml yaml yml";

/// Matches the other files that no test would be written for, whatever their ending.
static UNTESTED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        // Hidden files and folders, documentation, examples and benchmarks.
        r"(^|/)\.[^/]+(/|$)|^(docs?|_?examples?|bench(es|marks?)?|fuzz)/",
        r"|^(crates|packages)/[^/]+/(docs?|examples|bench(es|marks?)?|fuzz)/",
        // Legal texts and the like, and the recipes of build tools.
        r"|(^|/)(AUTHORS|CHANGE(S|LOG)|CODEOWNERS|CONTRIBUTORS|COPYING|COPYRIGHT|LICEN[CS]E([-.][-.A-Z0-9]+)?",
        r"|MAINTAINERS|NEWS|NOTICE|README|VERSION|(GNUm|M|m)akefile|[Jj]ustfile",
        r"|(Rake|Proc|Brew|Vagrant|Container)file|Dockerfile(\.[\w-]+)?|[^/]+\.[Dd]ockerfile)$",
        // The settings of tools, type declarations and translations that are written as source.
        r"|^((apps|packages)/[^/]+/)?[^/]+\.(conf|config)\.[cm]?[jt]s$|\.d\.[cm]?ts$|\.gradle\.kts$",
        r"|(^|/)(i18n|l10n|lang|locales?|translations)/[a-z]{2}([-_][A-Za-z]{2,4})?(/[^/]+)?\.(js|ts|php)$",
    ))
});

pub(crate) struct FileKinds {
    tests: Option<Globs>,
    code: Option<Globs>,
}

impl FileKinds {
    pub(crate) fn new(check_policy: &CheckPolicy) -> Result<Self> {
        let own = |globs: &[String]| (!globs.is_empty()).then(|| Globs::new(globs)).transpose();
        Ok(Self { tests: own(&check_policy.test_paths)?, code: own(&check_policy.code_paths)? })
    }

    pub(crate) fn is_test(&self, path: &str) -> bool {
        let is_usual = || {
            (is_in_test_folder(path) || is_named_as_test(path))
                && !has_ending(path, "markdown md rst")
        };
        self.tests.as_ref().map_or_else(is_usual, |globs| globs.matches(path))
    }

    pub(crate) fn is_code(&self, path: &str) -> bool {
        !self.is_test(path)
            && self.code.as_ref().map_or_else(|| is_source(path), |globs| globs.matches(path))
    }

    /// Returns whether a change to this file should come with a test. A file of an unknown kind may
    /// be code, so it should.
    pub(super) fn needs_test(&self, path: &str) -> bool {
        let is_usual = || {
            !(has_ending(path, NOT_CODE)
                || is_media(path)
                || is_manifest(path)
                || UNTESTED.is_match(path))
        };
        !self.is_test(path) && self.code.as_ref().map_or_else(is_usual, |globs| globs.matches(path))
    }
}

pub(super) fn is_named_as_test(path: &str) -> bool {
    is_source(path) && has_test_name(path)
}

pub(super) fn is_source(path: &str) -> bool {
    is_script(path) || is_compiled(path)
}

pub(super) fn is_compiled(path: &str) -> bool {
    has_ending(path, COMPILED)
}

pub(super) fn is_script(path: &str) -> bool {
    has_ending(path, SCRIPTS)
}

pub(crate) fn is_media(path: &str) -> bool {
    has_ending(path, MEDIA)
}

#[cfg(test)]
mod tests {
    use agb_model::paths::is_prose;

    use super::*;

    fn kinds_of(paths: &str, kinds: &FileKinds) -> Vec<&'static str> {
        let kind = |path| match path {
            _ if kinds.is_test(path) => "test",
            _ if kinds.is_code(path) => "code",
            _ if is_prose(path) => "prose",
            _ => "other",
        };
        paths.split_whitespace().map(kind).collect()
    }

    #[test]
    fn the_usual_names_are_known_in_the_common_languages() {
        let kinds = FileKinds::new(&CheckPolicy::default()).unwrap();
        for (paths, expected) in [
            (
                "tests/cart.rs src/tax/tests.rs test_tax.py conftest.py tax_test.go a/tax.spec.tsx",
                "test",
            ),
            (
                "src/test/java/Tax.java TaxTest.kt ShopTests/Tax.swift spec/tax_spec.rb tests/want.txt",
                "test",
            ),
            (
                "src/lib.rs contest.py latest/tax.go attest.js Protest.swift testing.py bin/run.sh",
                "code",
            ),
            (
                "README.md docs/A.RST notes.txt a.markdown tests/README.md docs/test-plan.md",
                "prose",
            ),
            (
                "a/SKILL.md AGENTS.md claude.md CLAUDE.local.md .claude/commands/x.md Cargo.toml",
                "other",
            ),
            (
                "requirements.txt dev-requirements.txt requirements/ci.txt a/CMakeLists.txt md",
                "other",
            ),
        ] {
            assert!(kinds_of(paths, &kinds).iter().all(|kind| *kind == expected), "{paths}");
        }
    }

    #[test]
    fn only_what_could_be_code_needs_a_test() {
        let kinds = FileKinds::new(&CheckPolicy::default()).unwrap();
        let exempt = "web/a.scss locale/de/a.po src/locales/pt-BR.ts logo.svg a.png Cargo.lock setup.py \
            go.sum .gitignore .github/dependabot.yml vite.config.ts index.d.ts docs/conf.py LICENSE-MIT \
            examples/a.rs Dockerfile AGENTS.md config/app.yaml";
        assert_eq!(exempt.split(' ').find(|path| kinds.needs_test(path)), None);
        let code = "a.py bin/shop db/1.sql a.nim app/docs/page.tsx src/app.config.ts src/i18n/api.ts \
            src/main/java/com/example/A.java LICENSE.py a.jinja";
        assert_eq!(code.split(' ').find(|path| !kinds.needs_test(path)), None);
    }

    #[test]
    fn a_projects_own_paths_replace_them() {
        let test_paths = vec!["checks/".to_owned()];
        let code_paths = vec!["**/*.sql".to_owned()];
        let kinds =
            FileKinds::new(&CheckPolicy { test_paths, code_paths, ..CheckPolicy::default() })
                .unwrap();
        assert_eq!(kinds_of("checks/a.sql a.sql tests/a.py", &kinds), ["test", "code", "other"]);
    }
}
