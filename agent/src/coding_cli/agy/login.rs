//! Where `agy` keeps its login, going by its users' reports: in the system's keyring, and in a file
//! where it finds none, as in the sandbox. Google's refresh tokens do not rotate.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::provider::login::{
    Credential, Destination, Extract, Layout, Login, Source, Variables, owners, read_settings,
};

const SETTINGS_FILE: &str = ".gemini/antigravity-cli/settings.json";
const TOKEN_FILE: &str = ".gemini/antigravity-cli/antigravity-oauth-token";
const ONBOARDING_FILE: &str = ".gemini/antigravity-cli/cache/onboarding.json";
/// `agy` ignores the variable, and finds its folder through the link in the job's home.
const LAYOUT: Layout = Layout {
    folder: ".gemini",
    settings_file: Some(SETTINGS_FILE),
    variable: ("GEMINI_CLI_HOME", ""),
};

pub(super) fn find(_: &Variables) -> Login {
    let home = owners("~/");
    let all = read_settings(&home.join(SETTINGS_FILE));
    let mut settings = json!({});
    for key in ["gcp", "modelProvider"] {
        if let Some(value) = all.get(key) {
            settings[key] = value.clone();
        }
    }
    let token = Credential {
        sources: vec![
            Source::keyring("gemini", Some("antigravity")),
            Source::File(home.join(TOKEN_FILE)),
        ],
        extract,
        destination: Destination::File(TOKEN_FILE),
    };
    let onboarding = Credential {
        sources: vec![Source::File(home.join(ONBOARDING_FILE))],
        extract: Extract::whole,
        destination: Destination::File(ONBOARDING_FILE),
    };
    Login {
        settings,
        credentials: vec![token, onboarding],
        layout: Some(&LAYOUT),
        ..Login::default()
    }
}

fn extract(stored: &str) -> Option<Extract> {
    match stored.trim().strip_prefix("go-keyring-base64:") {
        Some(encoded) => {
            Extract::whole(&String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()?)
        }
        None => Extract::whole(stored),
    }
}
