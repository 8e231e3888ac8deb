//! Recognises in a command's output that it failed for lack of a credential, and suggests the
//! setting that would help.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use agb_model::Host;
use regex::Regex;

use super::addresses::hosts_in;
use super::filter::{Credential, RegistryInfo};
use super::tools::CREDENTIAL_FILES;
use crate::patterns::matches_wildcards;
use crate::patterns::pattern;

/// Matches the refusals that cargo, Go and git print, and that no test is likely to. Only those
/// tools fetch inside a gate.
const TOOL_IS_REFUSED: &str = r"no token found for|require a credential-provider|token rejected for|terminal prompts disabled|could not read Username|reading \S+: 40[13] |Permission denied \(publickey";

static IS_REFUSED_IN_GATE: LazyLock<Regex> = LazyLock::new(|| pattern(TOOL_IS_REFUSED));
static IS_REFUSED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&format!(
        r"(?im){TOOL_IS_REFUSED}|(^|[\s(\[_E])40[13]([\s)\],:]|\.?$)|ENEEDAUTH|unauthori[sz]ed|forbidden|authentication (is )?(required|failed)|(valid|invalid) authentication|bad username or password|No authorization header|User for \S+:"
    ))
});
/// Many registries answer "not found" when a private package is asked for without a credential.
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

const NONE_FITS: &str = "a registry wants a credential, and this machine has none for its host: \
    put one in a variable or a file, and name that in `secrets`";

pub(super) fn is_refusal_in_gate(output: &str) -> bool {
    IS_REFUSED_IN_GATE.is_match(output)
}

/// Returns the advice for a failed command, if there is any. `output` is the command and what it
/// printed, and `found` has this machine's credentials.
pub(super) fn hint(output: &str, named: &[String], found: &RegistryInfo) -> Option<String> {
    let lower = output.to_lowercase();
    let words: BTreeSet<_> = lower.split(|letter: char| !letter.is_ascii_alphanumeric()).collect();
    let has_run = |programs: &str| programs.split(' ').any(|program| words.contains(program));
    let known = with_hosts_of_variables(found);
    let of_tool: Vec<_> = known.iter().filter(|credential| has_run(credential.programs)).collect();

    let mut asked = hosts_in_output(output, &known);
    let mut candidates = of_tool.clone();
    if asked.is_empty() {
        // A quiet tool does not say which of its registries it has asked.
        asked.extend(found.hosts.iter().cloned());
    } else if candidates.is_empty() {
        candidates.extend(&known);
    }
    let for_host: Vec<_> = candidates
        .into_iter()
        .filter(|credential| asked.iter().any(|host| is_for(credential, host)))
        .collect();
    let fitting = match for_host.is_empty() {
        true => of_tool.into_iter().filter(|credential| credential.hosts.is_empty()).collect(),
        false => for_host.clone(),
    };
    let has_none = fitting.is_empty();
    let mut wanted = fewest_entries(fitting, named, &asked);

    let is_refused = IS_REFUSED.is_match(output);
    if has_none && named.is_empty() && is_refused {
        let usual = USUAL.iter().find(|(programs, _)| has_run(programs));
        let usual = usual.map_or("~/.netrc", |(_, file)| file);
        if known.iter().any(|credential| credential.entry == usual) {
            return Some(NONE_FITS.to_owned());
        }
        wanted.insert(usual);
    }
    let entries: Vec<_> = named.iter().map(String::as_str).chain(wanted.iter().copied()).collect();
    let line = format!("`secrets = {entries:?}` to the project's settings or its plan");
    match (is_refused, wanted.is_empty()) {
        (true, false) => {
            Some(format!("a registry wants a credential, which set-up gets only if you add {line}"))
        }
        (true, true) => {
            Some("a registry wants a credential, and took none of those in `secrets`".to_owned())
        }
        (false, false) if IS_NOT_FOUND.is_match(output) && !for_host.is_empty() => {
            Some(format!("if the package is private, set-up needs a credential: add {line}"))
        }
        (false, _) => None,
    }
}

/// Returns the credentials, with the hosts of each variable filled in. A variable is for the index
/// that it is named after, or for the hosts whose settings refer to it.
fn with_hosts_of_variables(found: &RegistryInfo) -> Vec<Credential> {
    let mut known = found.credentials.clone();
    for credential in
        known.iter_mut().filter(|credential| credential.hosts.is_empty() && !is_file(credential))
    {
        let indexes = found.indexes.iter().filter(|(name, _)| {
            let spellings = format!("UV_INDEX_{name}_PASSWORD POETRY_HTTP_BASIC_{name}_PASSWORD");
            matches_wildcards(&credential.entry, &spellings)
        });
        let uses = found.credentials.iter().filter(|other| other.entry == credential.entry);
        let hosts = indexes.map(|(_, host)| host).chain(uses.flat_map(|other| &other.hosts));
        credential.hosts = hosts.cloned().collect();
    }
    known
}

/// Returns the hosts of the URLs in `output`, and the credentials' hosts that it has as bare names.
fn hosts_in_output(output: &str, known: &[Credential]) -> Vec<Host> {
    let words =
        output.split(|letter: char| !letter.is_ascii_alphanumeric() && !".-:".contains(letter));
    let bare = words.filter_map(|word| word.trim_matches(['.', ':']).parse::<Host>().ok());
    let bare = bare.filter(|host| known.iter().any(|credential| is_for(credential, host)));
    hosts_in(output).into_iter().chain(bare).collect()
}

/// Returns the fewest entries to add to `secrets`. Variables are preferred to files, which give
/// more away, and one file is enough for a host.
fn fewest_entries<'a>(
    mut fitting: Vec<&'a Credential>,
    named: &[String],
    asked: &[Host],
) -> BTreeSet<&'a str> {
    fitting.retain(|credential| !named.contains(&credential.entry));
    let (files, mut chosen): (Vec<_>, Vec<_>) =
        fitting.into_iter().partition(|credential| is_file(credential));
    let has_no_variable = chosen.is_empty();
    for file in files {
        let is_served = |host: &Host| chosen.iter().any(|credential| is_for(credential, host));
        // Of files whose hosts are not known, any may be the one.
        let may_fit = has_no_variable && file.hosts.is_empty();
        if may_fit || asked.iter().any(|host| is_for(file, host) && !is_served(host)) {
            chosen.push(file);
        }
    }
    chosen.into_iter().map(|credential| credential.entry.as_str()).collect()
}

fn is_file(credential: &Credential) -> bool {
    credential.entry.contains('/')
}

/// Returns whether a credential is for a host. Ports count only if both are known.
fn is_for(credential: &Credential, host: &Host) -> bool {
    credential.hosts.iter().any(|own| own.covers(host) || host.covers(own))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_line_names_the_least_that_fits_the_tool_and_the_host() {
        let host = |name: &str| name.parse::<Host>().unwrap();
        let credentials = [
            ("~/.npmrc", "npm pnpm", "a.example b.example"),
            ("B_TOKEN", "npm pnpm", "b.example"),
            ("B_TOKEN", "npm pnpm", ""),
            ("~/.netrc", "pip uv", "a.example"),
            ("PIP_INDEX_URL", "pip", "p.example:81"),
            ("UV_INDEX_ACME_PASSWORD", "uv", ""),
            ("UV_INDEX_OTHER_PASSWORD", "uv", ""),
        ]
        .map(|(entry, programs, hosts)| Credential {
            entry: entry.into(),
            programs,
            hosts: hosts.split_whitespace().map(host).collect(),
        });
        let known = RegistryInfo {
            credentials: credentials.into(),
            hosts: ["b.example", "p.example:81"].map(host).into(),
            indexes: vec![("ACME".into(), host("u.example")), ("OTHER".into(), host("o.example"))],
            ..RegistryInfo::default()
        };
        for (output, named, expected) in [
            ("npm error code E401 GET https://b.example/x", &[][..], Some(r#"["B_TOKEN"]"#)),
            (
                "npm error code ENEEDAUTH",
                &["B_TOKEN".to_owned()],
                Some(r#"["B_TOKEN", "~/.npmrc"]"#),
            ),
            ("npm error 404 Not Found - GET https://a.example/x", &[], Some(r#"["~/.npmrc"]"#)),
            ("uv sync: https://a.example (401 Unauthorized)", &[], Some(r#"["~/.netrc"]"#)),
            (
                "uv sync: https://u.example (401 Unauthorized)",
                &[],
                Some(r#"["UV_INDEX_ACME_PASSWORD"]"#),
            ),
            ("uv sync: https://data.example (401 Unauthorized)", &[], Some(NONE_FITS)),
            ("pip install: No matching distribution", &[], Some(r#"["PIP_INDEX_URL"]"#)),
            ("pip install: http://p.example:82/ No matching distribution", &[], None),
            (
                "cargo fetch: no token found for `corp`",
                &[],
                Some(r#"["~/.cargo/credentials.toml"]"#),
            ),
            ("uv sync: 403 Forbidden", &["~/.netrc".to_owned()], Some("took none of those")),
            ("npm error 404 Not Found - GET https://c.example/x", &[], None),
            ("npm error in left-pad@1.401.0, line 4031", &[], None),
        ] {
            let hint = hint(output, named, &known);
            assert_eq!(hint.is_some(), expected.is_some(), "{output}: {hint:?}");
            assert!(hint.unwrap_or_default().contains(expected.unwrap_or_default()), "{output}");
        }
    }
}
