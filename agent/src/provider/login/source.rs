//! The places in which the owner has a credential. They are read outside the sandbox.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::Value;

use crate::provider::probe::Probe;

const MAX_FILE_BYTES: u64 = 32 << 20;
/// A file is read again this often, since a CLI may give up on a token half a second after its
/// first refusal.
const FILE_PAUSE: Duration = Duration::from_millis(100);
const KEYRING_PAUSE: Duration = Duration::from_secs(5);
/// A program is run again this often, which is how long a CLI keeps the key that its helper has
/// printed.
const PROGRAM_PAUSE: Duration = Duration::from_mins(5);

pub(crate) enum Source {
    File(PathBuf),
    /// An item in a Mac's Keychain, or in the Secret Service elsewhere.
    Keyring {
        service: String,
        account: Option<String>,
    },
    /// A program that prints it, with its arguments.
    Program(Vec<String>),
    Text(String),
}

impl Source {
    pub(crate) fn keyring(service: &str, account: Option<&str>) -> Self {
        Self::Keyring { service: service.to_owned(), account: account.map(str::to_owned) }
    }

    pub(crate) fn program(words: &[&str]) -> Self {
        Self::Program(words.iter().map(|word| (*word).to_owned()).collect())
    }

    /// Returns how long what was read here is taken to be current.
    pub(super) fn pause(&self) -> Duration {
        match self {
            Self::File(path) if path.metadata().is_ok_and(|file| file.len() > 64 << 10) => {
                KEYRING_PAUSE
            }
            Self::File(_) => FILE_PAUSE,
            Self::Keyring { .. } => KEYRING_PAUSE,
            Self::Program(_) | Self::Text(_) => PROGRAM_PAUSE,
        }
    }

    pub(crate) fn read_if_file(&self) -> Option<String> {
        match self {
            Self::File(path) => read_file(path),
            Self::Text(text) => Some(text.clone()),
            Self::Keyring { .. } | Self::Program(_) => None,
        }
    }

    /// Reads the credential. Returns `None` if it is not there, and the CLI then says that it has
    /// no login.
    pub(super) async fn read(&self, probe: &Probe<'_>) -> Option<String> {
        let command = match self {
            Self::File(_) | Self::Text(_) => return self.read_if_file(),
            Self::Keyring { service, account } => keyring_command(service, account.as_deref()),
            Self::Program(command) => command.clone(),
        };
        let (program, args) = command.split_first()?;
        which::which(program).ok()?;
        match probe.run(probe.job_of(program, args)).await {
            Ok(output) if output.status == 0 => Some(output.stdout),
            Ok(output) if matches!(self, Self::Program(_)) => {
                tracing::warn!("{program} gave no login, and exited with status {}", output.status);
                None
            }
            Ok(_) => None,
            Err(error) => {
                tracing::warn!("could not read a login: {error:#}");
                None
            }
        }
    }
}

fn keyring_command(service: &str, account: Option<&str>) -> Vec<String> {
    let (start, account_key): (&[&str], _) = match cfg!(target_os = "macos") {
        true => (&["security", "find-generic-password", "-w", "-s"], "-a"),
        false => (&["secret-tool", "lookup", "service"], "username"),
    };
    let account = account.into_iter().flat_map(|account| [account_key, account]);
    start.iter().copied().chain([service]).chain(account).map(str::to_owned).collect()
}

fn read_file(path: &Path) -> Option<String> {
    let mut text = String::new();
    let file = (path.is_absolute() && path.is_file()).then(|| File::open(path))?.ok()?;
    file.take(MAX_FILE_BYTES).read_to_string(&mut text).ok()?;
    Some(text.trim_start_matches('\u{feff}').to_owned())
}

/// Reads one of the owner's settings files, in TOML or JSON. The value is null if the file cannot
/// be read.
pub(crate) fn read_settings(path: &Path) -> Value {
    let text = read_file(path).unwrap_or_default();
    match path.extension().is_some_and(|ending| ending == "toml") {
        true => toml::from_str(&text).unwrap_or_default(),
        false => crate::loose_json::parse(&text).unwrap_or_default(),
    }
}
