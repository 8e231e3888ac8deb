//! A CLI's login: where the owner has it, and how a call in the sandbox gets it and nothing else.
//!
//! It goes one way only. A refresh token that rotates never enters the sandbox: the owner's own CLI
//! spends it, outside, and each running call is handed the new access token. So calls cannot race
//! each other for it, and nothing that a job writes comes near the owner's folder.

mod cloud;
mod loan;
mod renewal;
mod source;
mod variables;

use std::path::PathBuf;
use std::time::SystemTime;

use agb_model::{Provider, ProviderKind};
use serde_json::Value;

pub(super) use self::cloud::Cloud;
pub(super) use self::loan::Loan;
pub(crate) use self::renewal::Renewals;
pub(super) use self::source::{Source, read_settings};
pub(super) use self::variables::{Variables, forget_keys};
use super::{agy, claude, codex, gemini};

/// How the owner's CLI logs in.
#[derive(Default)]
pub(super) struct Login {
    /// What the owner's settings and cloud accounts add to a call's variables.
    pub(super) variables: Variables,
    /// Those of the owner's settings that say how to log in.
    pub(super) settings: Value,
    pub(super) credentials: Vec<Credential>,
    /// `None` for a provider that gets no login.
    pub(super) layout: Option<&'static Layout>,
}

/// Where a CLI looks for its things. The paths are from its home.
pub(super) struct Layout {
    pub(super) folder: &'static str,
    pub(super) settings_file: Option<&'static str>,
    /// The variable that moves its folder, and the path which that is to hold.
    pub(super) variable: (&'static str, &'static str),
}

pub(super) struct Credential {
    /// The first that has it counts.
    pub(super) sources: Vec<Source>,
    /// Takes what a call needs out of all that is stored there.
    pub(super) extract: fn(&str) -> Option<Extract>,
    pub(super) destination: Destination,
}

pub(super) enum Destination {
    /// From the CLI's home.
    File(&'static str),
    /// A file, and a variable that holds its path.
    NamedFile {
        file: &'static str,
        variable: &'static str,
    },
    Variable(&'static str),
}

#[derive(Default)]
pub(super) struct Extract {
    pub(super) content: String,
    /// To be masked in logs and refused in a diff.
    pub(super) secrets: Vec<String>,
    pub(super) renewable: Option<Token>,
}

/// An access token that only the owner's CLI can renew.
#[derive(Clone)]
pub(super) struct Token {
    pub(super) value: String,
    pub(super) renew_at: Option<SystemTime>,
}

impl Login {
    /// `given` are the variables that the call has so far.
    pub(super) fn of(provider: &Provider, given: &Variables) -> Self {
        Self::of_kind(provider.login.unwrap_or(provider.kind), given)
    }

    fn of_kind(kind: ProviderKind, given: &Variables) -> Self {
        match kind {
            ProviderKind::Claude => claude::login::find(given),
            ProviderKind::Codex => codex::login::find(given),
            ProviderKind::Gemini => gemini::login::find(given),
            ProviderKind::Agy => agy::login::find(given),
            ProviderKind::Command => Self::default(),
        }
    }

    pub(super) fn secret_variables(&self) -> impl Iterator<Item = String> {
        self.variables.secrets()
    }
}

/// The tokens in the files of every CLI's login. Those in a keyring are learnt when they are lent.
pub(crate) fn stored_secrets() -> Vec<String> {
    let mut secrets = Vec::new();
    for kind in ProviderKind::BUILT_IN {
        let login = Login::of_kind(kind, &Variables::default());
        secrets.extend(login.secret_variables());
        for Credential { sources, extract, .. } in &login.credentials {
            let stored = sources.iter().filter_map(Source::read_if_file);
            secrets
                .extend(stored.filter_map(|text| extract(&text)).flat_map(|found| found.secrets));
        }
    }
    secrets
}

impl Token {
    fn is_due(&self) -> bool {
        self.renew_at.is_some_and(|at| at <= SystemTime::now())
    }
}

impl Extract {
    fn has(&self, token: &Token) -> bool {
        self.renewable.as_ref().is_some_and(|own| own.value == token.value)
    }

    /// For a store that holds nothing but one key.
    pub(super) fn key(stored: &str) -> Option<Self> {
        let key = Some(stored.trim().to_owned()).filter(|key| !key.is_empty())?;
        Some(Self { content: key.clone(), secrets: vec![key], renewable: None })
    }

    /// For JSON that holds nothing but the login, and whose tokens do not rotate.
    pub(super) fn whole(stored: &str) -> Option<Self> {
        let login = crate::loose_json::parse(stored).ok().filter(Value::is_object)?;
        Some(Self { content: login.to_string(), secrets: secrets_in(&login), renewable: None })
    }
}

/// The texts at any depth whose keys are named like a secret's.
pub(super) fn secrets_in(login: &Value) -> Vec<String> {
    let of_field = |(key, value): (&String, &Value)| match value.as_str() {
        Some(text) if variables::is_secret_name(key) => vec![text.to_owned()],
        _ => secrets_in(value),
    };
    login.as_object().into_iter().flatten().flat_map(of_field).collect()
}

/// A place of the owner's, such as `~/.codex`. It is empty if there is no home.
pub(super) fn owners(place: &str) -> PathBuf {
    crate::confinement::locate(place).unwrap_or_default()
}
