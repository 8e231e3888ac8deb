//! Where Codex keeps its login, and how it is made to renew it.

use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::KEY_VARIABLE;
use super::quota::ask_app_server;
use crate::loose_json;
use crate::provider::json::{text, time};
use crate::provider::login::{
    Credential, Destination, Extract, Layout, Login, Source, Token, Variables, owners,
    read_settings, secrets_in,
};
use crate::provider::probe::Probe;

const LAYOUT: Layout =
    Layout { folder: ".codex", settings_file: None, variable: ("CODEX_HOME", ".codex") };

/// The setting that says whether the login is in a file or in the system's keyring.
pub(super) const STORE: &str = "cli_auth_credentials_store";

/// This is longer than five minutes, at which point the Codex in the sandbox would try to renew by
/// itself.
const RENEWAL_MARGIN: Duration = Duration::from_mins(10);
/// How long Codex keeps a token that does not say when it expires.
const USUAL_LIFE: Duration = Duration::from_hours(8 * 24);

pub(super) fn find(given: &Variables) -> Login {
    let folder = owners("${CODEX_HOME:-~/.codex}");
    let store = read_settings(&folder.join("config.toml"))[STORE].clone();
    let mut sources = vec![Source::File(folder.join("auth.json"))];
    if store == "keyring" || store == "auto" {
        let path = folder.canonicalize().unwrap_or(folder);
        let hash = hex::encode(Sha256::digest(path.as_os_str().as_encoded_bytes()));
        sources.insert(0, Source::keyring("Codex Auth", Some(&format!("cli|{}", &hash[..16]))));
    }
    let stored =
        Credential { sources, extract, destination: Destination::File(".codex/auth.json") };
    Login {
        settings: json!({ STORE: store }),
        credentials: (!given.has(KEY_VARIABLE)).then_some(stored).into_iter().collect(),
        layout: Some(&LAYOUT),
        ..Login::default()
    }
}

/// Extracts the login without its refresh token. Codex reads its file again before it would renew a
/// token, and after each refusal.
fn extract(stored: &str) -> Option<Extract> {
    let mut login = loose_json::parse(stored).ok().filter(Value::is_object)?;
    let secrets = secrets_in(&login);
    let mut renewable = None;
    if !text(&login["tokens"]["refresh_token"]).is_empty() {
        login["tokens"]["refresh_token"] = json!("");
        let value = text(&login["tokens"]["access_token"]).to_owned();
        let renewed = time(&login["last_refresh"]).map(|at| Duration::from_millis(at.0));
        let end = expiry(&value).or(renewed.map(|at| at.saturating_add(USUAL_LIFE)));
        let renew_at = end
            .and_then(|end| SystemTime::UNIX_EPOCH.checked_add(end.saturating_sub(RENEWAL_MARGIN)));
        renewable = Some(Token { value, renew_at });
    }
    Some(Extract { content: login.to_string(), secrets, renewable })
}

/// Returns when a JSON Web Token expires, as the time since 1970.
fn expiry(token: &str) -> Option<Duration> {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?;
    serde_json::from_slice::<Value>(&claims).ok()?["exp"].as_u64().map(Duration::from_secs)
}

pub(super) async fn renew(probe: &Probe<'_>) -> Result<()> {
    let question = json!({ "method": "account/read", "params": { "refreshToken": true } });
    let answer = ask_app_server(probe, question).await?;
    ensure!(answer["error"].is_null(), "codex: {}", text(&answer["error"]["message"]));
    Ok(())
}
