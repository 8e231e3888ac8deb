//! What a daemon can reach from inside its service, which only the daemon itself can find out.
//!
//! The installer leaves a request in the home and starts the service. The daemon answers it there.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use agb_model::settings::{ProjectEntry, SandboxMode, Settings};
use agb_process::Sandbox;
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};

use super::Daemon;
use crate::home::Home;

/// How long a service may take to start, and then to make its checks.
const START_PATIENCE: Duration = Duration::from_secs(15);
const CHECK_PATIENCE: Duration = Duration::from_mins(3);
const PAUSE: Duration = Duration::from_millis(50);

#[derive(Serialize, Deserialize)]
pub(crate) struct Finding {
    pub(crate) grade: Grade,
    pub(crate) subject: String,
    pub(crate) detail: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Grade {
    Pass,
    Warn,
    Fail,
}

impl Finding {
    fn of(subject: &str, outcome: Result<String>, if_failed: Grade) -> Self {
        let grade = if outcome.is_ok() { Grade::Pass } else { if_failed };
        Self {
            grade,
            subject: subject.to_owned(),
            detail: outcome.unwrap_or_else(|it| format!("{it:#}")),
        }
    }
}

fn files(home: &Home, daemon: Daemon) -> [PathBuf; 2] {
    ["request", "answer"].map(|part| home.path().join(format!("{daemon}.check-{part}")))
}

/// `None` if the daemon that `start` starts never took the request.
pub(crate) async fn ask(
    home: &Home,
    daemon: Daemon,
    start: impl FnOnce() -> Result<()>,
) -> Result<Option<Vec<Finding>>> {
    let [request, answer] = files(home, daemon);
    _ = fs::remove_file(&answer);
    fs::write(&request, "")?;
    let until = async |holds: &dyn Fn() -> bool| {
        while !holds() {
            sleep(PAUSE).await;
        }
    };
    let started = start();
    if started.is_err() || timeout(START_PATIENCE, until(&|| !request.exists())).await.is_err() {
        _ = fs::remove_file(&request);
        return started.map(|()| None);
    }
    timeout(CHECK_PATIENCE, until(&|| answer.exists()))
        .await
        .context("the service's checks did not finish")?;
    let findings = serde_json::from_slice(&fs::read(&answer)?)?;
    fs::remove_file(answer)?;
    Ok(Some(findings))
}

pub(super) fn answer_if_asked(home: &Home, daemon: Daemon, settings: &Settings, is_worker: bool) {
    let ([request, answer], settings) = (files(home, daemon), settings.clone());
    if fs::remove_file(request).is_err() {
        return;
    }
    let home = home.path().to_owned();
    tokio::spawn(async move {
        let mut findings = vec![Finding::of("git", find("git"), Grade::Fail)];
        findings.extend(match daemon {
            Daemon::Coordinator => forges(&home, &settings).await,
            Daemon::Agent => providers(&settings, is_worker).await,
        });
        findings.extend(sandbox(&settings).filter(|_| matches!(daemon, Daemon::Agent)));
        let json = serde_json::to_vec(&findings).map_err(Into::into);
        if let Err(error) = json.and_then(|it| agb_proto::remote::write_private(&answer, &it)) {
            tracing::warn!("could not write {}: {error}", answer.display());
        }
    });
}

fn find(program: &str) -> Result<String> {
    let found = which::which(program).ok().context("it is not on the service's PATH")?;
    Ok(found.display().to_string())
}

fn sandbox(settings: &Settings) -> Option<Finding> {
    let try_it =
        || Sandbox::find().map(|_| format!("{} works", Sandbox::NAME)).map_err(anyhow::Error::msg);
    let is_wanted = settings.agent.confinement().mode() != SandboxMode::Off;
    is_wanted.then(|| Finding::of("sandbox", try_it(), Grade::Warn))
}

async fn forges(home: &Path, settings: &Settings) -> Vec<Finding> {
    if settings.projects.is_empty() {
        // Plans need no token.
        let found = agb_server::check_forge_access(home, &ProjectEntry::default()).await;
        return vec![Finding::of("forge token", found.map(|()| "found".to_owned()), Grade::Warn)];
    }
    let mut findings = Vec::new();
    for (name, project) in &settings.projects {
        let taken = agb_server::check_forge_access(home, project).await;
        findings.push(Finding::of(
            name,
            taken.map(|()| "its forge takes the token".to_owned()),
            Grade::Fail,
        ));
    }
    findings
}

async fn providers(settings: &Settings, is_worker: bool) -> Vec<Finding> {
    let (pools, mut findings, mut missing) = (settings.pools(), Vec::<Finding>::new(), Vec::new());
    for provider in pools.providers() {
        let name = provider.program.as_str();
        match find(name) {
            _ if findings.iter().any(|it| it.subject == name) || missing.contains(&name) => {}
            Err(_) => missing.push(name),
            Ok(path) => {
                let login = agb_agent::check_login(provider).await;
                let login = login
                    .map(|has_login| if has_login { format!("{path} has a login") } else { path });
                findings.push(Finding::of(name, login, Grade::Fail));
            }
        }
    }
    if findings.is_empty() {
        // A worker's coordinator may name providers that this machine's own settings do not.
        let grade = if is_worker { Grade::Warn } else { Grade::Fail };
        let detail = format!("the service's PATH has no {}", missing.join(" or "));
        findings.push(Finding { grade, subject: "providers".to_owned(), detail });
    }
    findings
}
