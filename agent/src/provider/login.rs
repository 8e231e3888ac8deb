//! Asking a coding CLI whether it has a login, which calls no model.

use std::process::Stdio;
use std::time::Duration;

use agb_model::{Provider, ProviderKind};
use anyhow::{Context, Result, ensure};

const PATIENCE: Duration = Duration::from_secs(20);

/// Says whether a login was found, or `false` for a provider that cannot be asked.
pub async fn check_login(provider: &Provider) -> Result<bool> {
    let has_key = provider.kind.key_variable().is_some_and(|it| std::env::var_os(it).is_some());
    let (question, remedy) = match provider.kind {
        ProviderKind::Claude => (["auth", "status"], "claude auth login"),
        ProviderKind::Codex if has_key => return Ok(true),
        ProviderKind::Codex => (["login", "status"], "codex login"),
        ProviderKind::Gemini | ProviderKind::Agy | ProviderKind::Command => return Ok(false),
    };
    let mut command = tokio::process::Command::new(&provider.program);
    command.args(&provider.args).args(question).stdin(Stdio::null()).kill_on_drop(true);
    let answer = tokio::time::timeout(PATIENCE, command.output()).await;
    ensure!(
        answer.context("it did not answer")??.status.success(),
        "it has no login; run `{remedy}`"
    );
    Ok(true)
}
