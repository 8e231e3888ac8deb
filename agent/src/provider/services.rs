//! The hosts that a call must reach for its model: the vendor's, and those that the owner's
//! variables and arguments name in their place.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use agb_model::{Host, Provider, ProviderKind};
use regex::Regex;

use super::login::{Cloud, Variables};

const ANTHROPIC: &str = "api.anthropic.com platform.claude.com";
const OPENAI: &str = "api.openai.com auth.openai.com chatgpt.com";
const GOOGLE: &str = "generativelanguage.googleapis.com cloudcode-pa.googleapis.com \
    oauth2.googleapis.com www.googleapis.com";
const ANTIGRAVITY: &str = "daily-cloudcode-pa.googleapis.com \
    daily-cloudcode-pa.sandbox.googleapis.com antigravity-unleash.goog lh3.googleusercontent.com";
const OLLAMA_PORT: u16 = 11434;
const LM_STUDIO_PORT: u16 = 1234;

/// The service that each key is for.
const KEYS: [(&str, &str); 13] = [
    ("ANTHROPIC_API_KEY", ANTHROPIC),
    ("ANTHROPIC_AUTH_TOKEN", ANTHROPIC),
    ("CLAUDE_CODE_OAUTH_TOKEN", ANTHROPIC),
    ("CODEX_ACCESS_TOKEN", OPENAI),
    ("CODEX_API_KEY", OPENAI),
    ("DEEPSEEK_API_KEY", "api.deepseek.com"),
    ("GEMINI_API_KEY", GOOGLE),
    ("GOOGLE_API_KEY", GOOGLE),
    ("GROQ_API_KEY", "api.groq.com"),
    ("MISTRAL_API_KEY", "api.mistral.ai"),
    ("OPENAI_API_KEY", OPENAI),
    ("OPENROUTER_API_KEY", "openrouter.ai"),
    ("XAI_API_KEY", "api.x.ai"),
];

/// A part of the name of a variable that holds a service's address.
const ADDRESS_WORDS: [&str; 6] =
    ["_API_BASE", "_API_URL", "_BASE_URL", "_ENDPOINT", "_OAUTH_URL", "_URL_OVERRIDE"];

static URL: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?:http|ws)s?://[^\s'",}/]+"#).expect("a valid pattern"));

pub(super) fn of(provider: &Provider, variables: &Variables) -> Vec<Host> {
    let (vendors, prefixes): (&[&str], &[&str]) = match provider.login.unwrap_or(provider.kind) {
        ProviderKind::Claude => (&[ANTHROPIC], &["ANTHROPIC_", "AWS_", "CLAUDE_"]),
        ProviderKind::Codex => (&[OPENAI], &["AZURE_OPENAI_", "CODEX_", "OPENAI_"]),
        ProviderKind::Gemini => (&[GOOGLE], &["CODE_ASSIST_", "GEMINI_", "GOOGLE_"]),
        ProviderKind::Agy => (&[GOOGLE, ANTIGRAVITY], &["GEMINI_", "GOOGLE_"]),
        ProviderKind::Command => (&[], &[]),
    };
    let is_command = provider.kind == ProviderKind::Command;
    let keyed = KEYS.iter().filter(|(key, _)| is_command && variables.has(key));
    let vendors = vendors.iter().chain(keyed.map(|(_, hosts)| hosts));
    let clouds = Cloud::in_use(variables).into_iter().flat_map(|cloud| cloud.hosts(variables));
    let names = vendors.flat_map(|hosts| hosts.split_whitespace()).map(str::to_owned).chain(clouds);
    let mut addresses: Vec<_> = names.map(|name| format!("{name}:443")).collect();

    let moved = variables.iter().filter(|(name, _)| {
        (is_command || prefixes.iter().any(|prefix| name.starts_with(prefix)))
            && ADDRESS_WORDS.iter().any(|word| name.contains(word))
    });
    let texts = moved.map(|(_, value)| value).chain(provider.args.iter().map(String::as_str));
    addresses.extend(texts.flat_map(|text| URL.find_iter(text)).map(|url| url.as_str().to_owned()));
    addresses.extend(variables.get("OLLAMA_HOST").and_then(ollama));
    if provider.kind == ProviderKind::Codex && provider.args.iter().any(|arg| arg == "--oss") {
        addresses.extend([OLLAMA_PORT, LM_STUDIO_PORT].map(|port| format!("localhost:{port}")));
    }
    let hosts: BTreeSet<_> = addresses.iter().filter_map(|address| address.parse().ok()).collect();
    hosts.into_iter().collect()
}

/// The variable also says where Ollama's server listens, which may be everywhere.
fn ollama(written: &str) -> Option<String> {
    let written =
        written.strip_prefix(':').map_or(written.to_owned(), |port| format!("localhost:{port}"));
    let host: Host = written.replace("0.0.0.0", "localhost").parse().ok()?;
    Some(host.port().map_or(format!("{host}:{OLLAMA_PORT}"), |_| host.to_string()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hosts(kind: ProviderKind, args: &[&str], variables: &[(&str, &str)]) -> String {
        let provider = Provider {
            name: "mine".parse().unwrap(),
            kind,
            program: "mine".to_owned(),
            args: args.iter().map(|arg| arg.to_string()).collect(),
            quota_command: Vec::new(),
            login: None,
        };
        let hosts = of(&provider, &variables.iter().copied().collect());
        hosts.iter().map(Host::to_string).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_program_reaches_the_services_of_the_keys_and_addresses_that_it_has() {
        assert_eq!(hosts(ProviderKind::Command, &[], &[("OPENAI_API_KEY", "")]), "");
        let variables = [
            ("OPENROUTER_API_KEY", "k"),
            ("OLLAMA_HOST", "0.0.0.0"),
            ("MY_API_BASE", "http://gpu:8000/v1"),
            ("DATABASE_URL", "http://db:5984"),
        ];
        let expected = "gpu:8000 localhost:11434 openrouter.ai:443";
        assert_eq!(hosts(ProviderKind::Command, &[], &variables), expected);
    }

    #[test]
    fn a_cli_follows_its_own_variables_and_arguments() {
        let variables = [
            ("CLAUDE_CODE_USE_VERTEX", "1"),
            ("CLOUD_ML_REGION", "europe-west1"),
            ("SHOP_BASE_URL", "http://localhost:3000"),
        ];
        let vertex = hosts(ProviderKind::Claude, &[], &variables);
        assert!(vertex.contains("europe-west1-aiplatform.googleapis.com:443"), "{vertex}");
        assert!(!vertex.contains("localhost"), "{vertex}");

        let variables = [("CLAUDE_CODE_USE_BEDROCK", "true"), ("AWS_REGION", "eu-west-3")];
        let bedrock = hosts(ProviderKind::Claude, &[], &variables);
        assert!(bedrock.contains("bedrock-runtime.eu-west-3.amazonaws.com:443"), "{bedrock}");

        let args = ["-c", "model_providers.a={base_url='https://llm.example/v1',name='a'}"];
        assert!(hosts(ProviderKind::Codex, &args, &[]).contains("llm.example:443"));
    }
}
