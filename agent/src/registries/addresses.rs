//! The URLs and variables in a setting's value, and the credentials that hide in them.

use std::sync::LazyLock;

use agb_model::Host;
use regex::{Captures, Regex};

use crate::patterns::pattern;

/// Matches a URL's scheme and its user and password. A password may have a slash that nobody has
/// escaped.
static USERINFO: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)(https?://|socks5h?://)([^/\s]*|[^/\s:@\[,|]*:[^/\s,|]*[^/\s\d,|][^/\s,|]*/[^\s@]*)@",
    )
});
static QUERY: LazyLock<Regex> = LazyLock::new(|| pattern(r"(://[^\s?,|]*)\?([^\s,|]*)"));
static URL: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?i)\b(https?|file)://[^\s,|"'<>]+"#));
/// Matches `${NAME}` as npm has it, with Yarn's default, Maven's `env.` and Bun's `$NAME`.
static VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\$\{(?:env\.)?(\w+)(?:(\?)|:?-([^}]*))?\}|^\$([A-Z_][A-Z\d_]*)$"));

const SECRET_WORDS: [&str; 7] = ["AUTH", "CREDENTIAL", "KEY", "PASS", "_PAT", "SECRET", "TOKEN"];

/// Returns whether a package manager's variable or property may hold a credential. It knows more
/// words than the filter of the usual variables does, such as `PASS` and `_PAT`.
pub(super) fn may_hold_credential(name: &str) -> bool {
    let name = name.to_uppercase().replace("PATH", "");
    SECRET_WORDS.iter().any(|word| name.contains(word))
}

pub(super) fn without_userinfo(text: &str) -> String {
    USERINFO.replace_all(text, "$1").into_owned()
}

/// Removes the user, the password and the query from each URL. Some registries take their token in
/// the query.
pub(super) fn without_credentials(addresses: &str) -> String {
    QUERY.replace_all(&without_userinfo(addresses), "$1").into_owned()
}

/// Returns the password in each URL. If a URL has only a user, that is returned, since it is then a
/// token.
pub(super) fn passwords_in(text: &str) -> Vec<String> {
    let userinfos = USERINFO.captures_iter(text).map(|found| found[2].to_owned());
    userinfos
        .map(|both| both.split_once(':').map_or(&*both, |(_, password)| password).to_owned())
        .collect()
}

pub(super) fn hosts_in(text: &str) -> Vec<Host> {
    let text = without_userinfo(text);
    let hosts = URL.find_iter(&text).filter_map(|url| url.as_str().parse::<Host>().ok());
    hosts.filter(|host| !host.name().contains('*')).collect()
}

/// Returns the folders that serve as registries.
pub(super) fn folders_in(text: &str) -> Vec<std::path::PathBuf> {
    let folder = |word: &str| match word.starts_with('/') {
        true => Some(word.into()),
        false => {
            url::Url::parse(word).ok().filter(|url| url.scheme() == "file")?.to_file_path().ok()
        }
    };
    text.split([' ', '\n', ',', '|']).filter_map(folder).collect()
}

pub(super) fn variables_in(text: &str) -> Vec<String> {
    VARIABLE.captures_iter(text).map(|found| name_of(&found).to_owned()).collect()
}

/// Expands the variables in `text`. Returns `None` if one has neither a value nor a default.
pub(super) fn expand(text: &str, value_of: impl Fn(&str) -> Option<String>) -> Option<String> {
    let mut is_whole = true;
    let expanded = VARIABLE.replace_all(text, |found: &Captures| {
        let default = found.get(3).map(|given| given.as_str()).or(found.get(2).map(|_| ""));
        let value = value_of(name_of(found)).or(default.map(str::to_owned));
        is_whole &= value.is_some();
        value.unwrap_or_default()
    });
    is_whole.then(|| expanded.into_owned())
}

fn name_of<'a>(found: &Captures<'a>) -> &'a str {
    found.get(1).or(found.get(4)).map_or("", |name| name.as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_loses_its_credentials_and_nothing_else() {
        for (written, left) in [
            ("https://me:pw@a.example/x", "https://a.example/x"),
            ("sparse+HTTPS://me@corp:p@w@a.example/", "sparse+HTTPS://a.example/"),
            ("https://me:ab/cd+e@a.example/", "https://a.example/"),
            (
                "https://a.example:80,https://t@b.example|off",
                "https://a.example:80,https://b.example|off",
            ),
            ("https://a.example/x?token=1 /wheels", "https://a.example/x /wheels"),
            ("http://a.example:8080/@scope/", "http://a.example:8080/@scope/"),
            ("ssh://git@a.example/index", "ssh://git@a.example/index"),
        ] {
            assert_eq!(without_credentials(written), left);
        }
    }

    #[test]
    fn variables_are_expanded_as_each_tool_writes_them() {
        let value_of = |name: &str| (name == "A").then(|| "1".to_owned());
        let expanded = expand("${A} ${env.A} ${B:-2} ${B-3} <${B?}> $A", value_of);
        assert_eq!(expanded.unwrap(), "1 1 2 3 <> $A");
        assert_eq!([expand("$A", value_of), expand("${B}", value_of)], [Some("1".into()), None]);
    }
}
