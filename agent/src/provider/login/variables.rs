//! The variables that say how a CLI logs in.

use std::collections::BTreeMap;

use agb_process::Job;

/// The variables with which a model's service is paid. A model's commands have no use for them.
const KEYS: &str = "ANTHROPIC_API_KEY ANTHROPIC_AUTH_TOKEN ANTHROPIC_AWS_API_KEY \
    ANTHROPIC_CUSTOM_HEADERS ANTHROPIC_FOUNDRY_API_KEY ANTHROPIC_FOUNDRY_AUTH_TOKEN \
    AWS_BEARER_TOKEN_BEDROCK CLAUDE_CODE_OAUTH_REFRESH_TOKEN CLAUDE_CODE_OAUTH_TOKEN \
    CODEX_ACCESS_TOKEN CODEX_API_KEY GEMINI_API_KEY GOOGLE_API_KEY GOOGLE_CLOUD_ACCESS_TOKEN \
    OPENAI_API_KEY";

/// An empty value counts as none.
#[derive(Clone, Default)]
pub(in crate::provider) struct Variables(BTreeMap<String, String>);

impl Variables {
    pub(in crate::provider) fn of(job: &Job) -> Self {
        job.env.iter().filter_map(|(name, value)| Some((name.to_str()?, value.to_str()?))).collect()
    }

    /// The agent's own, of those whose names start with one of `prefixes`.
    pub(in crate::provider) fn of_agent(prefixes: &[&str]) -> Self {
        let all = std::env::vars_os();
        let all = all.filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        all.collect::<Self>().starting_with(prefixes)
    }

    pub(in crate::provider) fn starting_with(mut self, prefixes: &[&str]) -> Self {
        self.0.retain(|name, _| prefixes.iter().any(|prefix| name.starts_with(prefix)));
        self
    }

    /// These, and those of `fallback` that are not among them.
    pub(in crate::provider) fn over(&self, fallback: &Self) -> Self {
        fallback.iter().chain(self.iter()).collect()
    }

    pub(in crate::provider) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub(in crate::provider) fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub(in crate::provider) fn is_on(&self, name: &str) -> bool {
        self.get(name)
            .is_some_and(|value| ["1", "on", "true", "yes"].contains(&&*value.to_lowercase()))
    }

    pub(in crate::provider) fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// Gives a job those that it does not have.
    pub(in crate::provider) fn fill_in(&self, job: &mut Job) {
        let given = Self::of(job);
        let lacking = self.iter().filter(|(name, _)| !given.has(name));
        job.env.extend(lacking.map(|(name, value)| (name.into(), value.into())));
    }

    pub(super) fn secrets(&self) -> impl Iterator<Item = String> {
        self.iter().filter(|(name, _)| is_secret_name(name)).map(|(_, value)| value.to_owned())
    }
}

impl<N: Into<String>, V: Into<String>> FromIterator<(N, V)> for Variables {
    fn from_iter<T: IntoIterator<Item = (N, V)>>(pairs: T) -> Self {
        let pairs = pairs.into_iter().map(|(name, value)| (name.into(), value.into()));
        Self(pairs.filter(|(_, value): &(String, String)| !value.is_empty()).collect())
    }
}

pub(super) fn is_secret_name(name: &str) -> bool {
    let name = name.to_lowercase();
    ["key", "secret", "token", "token_bedrock"].iter().any(|ending| name.ends_with(ending))
}

/// A line for `sh`.
pub(in crate::provider) fn forget_keys() -> String {
    format!("unset {KEYS}\n")
}
