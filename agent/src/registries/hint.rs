//! Telling from a command's output that it failed for want of a credential, and what would mend that.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use super::sieve::Credential;
use super::tools::CREDENTIAL_FILES;
use crate::proof::pattern;

/// What cargo, Go and git say, and no test is likely to. Gates fetch for these, and for no others.
const TOOL_IS_REFUSED: &str = r"no token found for|require a credential-provider|token rejected for|terminal prompts disabled|could not read Username|reading \S+: 40[13] |Permission denied \(publickey";

static IS_REFUSED_IN_GATE: LazyLock<Regex> = LazyLock::new(|| pattern(TOOL_IS_REFUSED));
static IS_REFUSED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&format!(
        r"(?im){TOOL_IS_REFUSED}|(^|[\s(\[_E])40[13]([\s)\],:]|\.?$)|ENEEDAUTH|unauthori[sz]ed|forbidden|authentication (is )?(required|failed)|(valid|invalid) authentication|bad username or password|No authorization header|User for \S+:"
    ))
});
/// Many registries say this of a private package to a stranger.
static IS_NOT_FOUND: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i)[\s(_E]404\b|No matching distribution|not found in the package registry")
});

/// Where each program is usually given its credentials.
const USUAL: [(&str, &str); 5] = [
    ("npm npx pnpm yarn bun", "~/.npmrc"),
    ("cargo", "~/.cargo/credentials.toml"),
    ("mvn", "~/.m2/settings.xml"),
    ("bundle gem", "~/.bundle/config"),
    (CREDENTIAL_FILES[1].0, "~/.netrc"),
];

pub(super) fn is_refusal_in_gate(output: &str) -> bool {
    IS_REFUSED_IN_GATE.is_match(output)
}

/// `said` is a command and its output, and `known` the credentials that this machine has.
pub(super) fn hint(said: &str, named: &[String], known: &[Credential]) -> Option<String> {
    let lower = said.to_lowercase();
    let words: BTreeSet<_> = lower.split(|letter: char| !letter.is_ascii_alphanumeric()).collect();
    let has_run = |programs: &str| programs.split(' ').any(|program| words.contains(program));
    let is_for_host = |credential: &&Credential| {
        let parts = credential
            .context
            .split(|letter: char| !letter.is_ascii_alphanumeric() && !".-".contains(letter));
        parts
            .filter(|part| part.contains('.') || *part == "localhost")
            .any(|host| lower.contains(host))
    };
    let of_tool: Vec<_> = known.iter().filter(|credential| has_run(credential.programs)).collect();
    let pool = if of_tool.is_empty() { known.iter().collect() } else { of_tool.clone() };
    let for_host: Vec<_> = pool.into_iter().filter(is_for_host).collect();
    let fitting = if for_host.is_empty() { &of_tool } else { &for_host };
    let mut wanted: BTreeSet<_> =
        fitting.iter().map(|credential| credential.entry.as_str()).collect();

    let is_refused = IS_REFUSED.is_match(said);
    if wanted.is_empty() && named.is_empty() && is_refused {
        let usual = USUAL.iter().find(|(programs, _)| has_run(programs));
        wanted.insert(usual.map_or("~/.netrc", |(_, file)| file));
    }
    wanted.retain(|entry| !named.iter().any(|own| own == entry));
    let entries: Vec<_> = named.iter().map(String::as_str).chain(wanted.iter().copied()).collect();
    let line = format!("`secrets = {entries:?}` to the project's settings or its plan");
    match (is_refused, wanted.is_empty()) {
        (true, false) => {
            Some(format!("a registry wants a credential, which set-up gets only if you add {line}"))
        }
        (true, true) => {
            Some("a registry wants a credential, and took none of those in `secrets`".to_owned())
        }
        (false, false) if IS_NOT_FOUND.is_match(said) && !for_host.is_empty() => {
            Some(format!("if the package is private, set-up needs a credential: add {line}"))
        }
        (false, _) => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_line_names_the_credential_that_fits_the_tool_and_the_host() {
        let known = [
            ("~/.npmrc", "npm pnpm", "//a.example/:-authtoken"),
            ("B_TOKEN", "npm pnpm", "//b.example/:-authtoken"),
            ("~/.netrc", "pip uv", "a.example"),
        ]
        .map(|(entry, programs, context)| Credential {
            entry: entry.into(),
            programs,
            context: context.into(),
        });
        for (said, named, expected) in [
            ("npm error code E401 GET https://b.example/x", &[][..], Some(r#"["B_TOKEN"]"#)),
            (
                "npm error code ENEEDAUTH",
                &["B_TOKEN".to_owned()],
                Some(r#"["B_TOKEN", "~/.npmrc"]"#),
            ),
            ("npm error 404 Not Found - GET https://a.example/x", &[], Some(r#"["~/.npmrc"]"#)),
            ("uv sync: https://a.example (401 Unauthorized)", &[], Some(r#"["~/.netrc"]"#)),
            (
                "cargo fetch: no token found for `corp`",
                &[],
                Some(r#"["~/.cargo/credentials.toml"]"#),
            ),
            ("uv sync: 403 Forbidden", &["~/.netrc".to_owned()], Some("took none of those")),
            ("npm error 404 Not Found - GET https://c.example/x", &[], None),
            ("npm error in left-pad@1.401.0, line 4031", &[], None),
        ] {
            let hint = hint(said, named, &known);
            assert_eq!(hint.is_some(), expected.is_some(), "{said}: {hint:?}");
            assert!(hint.unwrap_or_default().contains(expected.unwrap_or_default()), "{said}");
        }
    }
}
