//! Finding a forge's token. It is looked up each time that it is needed, and never stored.

use std::process::Stdio;
use std::time::Duration;

use agb_model::{Credential, ForgeKind};
use anyhow::{Context, Result};

pub(crate) async fn find(
    forge: ForgeKind,
    api_url: &str,
    credential: &Credential,
) -> Result<String> {
    if let Credential::Variable(name) = credential {
        return variable(name).with_context(|| {
            format!("there is no forge token: set {name} in your shell, or for a coordinator that is running")
        });
    }
    match variable("GH_TOKEN").or_else(|| variable("GITHUB_TOKEN")) {
        None if forge.conventions().has_gh_login => from_gh(api_url).await,
        token => token,
    }
    .context(
        "there is no forge token: set GH_TOKEN for the coordinator, name another variable as the \
         project's `token_env`, or for GitHub run `gh auth login`",
    )
}

pub(crate) fn variable(name: &str) -> Option<String> {
    nonblank(&std::env::var(name).ok()?)
}

/// Returns the token that `gh` has for this very host.
async fn from_gh(api_url: &str) -> Option<String> {
    let api_url = url::Url::parse(api_url).ok()?;
    let host = api_url.host_str()?;
    let mut gh = tokio::process::Command::new("gh");
    gh.args(["auth", "token", "--hostname", host.strip_prefix("api.").unwrap_or(host)]);
    let output = gh.stdin(Stdio::null()).kill_on_drop(true).output();
    let output = tokio::time::timeout(Duration::from_secs(20), output).await.ok()?.ok()?;
    nonblank(&String::from_utf8_lossy(&output.stdout)).filter(|_| output.status.success())
}

fn nonblank(token: &str) -> Option<String> {
    Some(token.trim().to_owned()).filter(|token| !token.is_empty())
}
