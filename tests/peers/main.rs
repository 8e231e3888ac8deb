//! The whole product against real peers. `tests/peers/run` installs them and runs this.
#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod acp;
mod browser;
mod burning;
mod claude;
mod cli;
mod dashboard;
mod development;
mod faults;
mod full_disk;
mod gitea;
mod github;
mod kubernetes;
mod large_files;
mod logins;
mod merging;
mod model_server;
mod monitoring;
mod namespace;
mod narrowing;
mod network;
mod newcomer;
mod projects;
mod proof;
mod providers;
mod pull_requests;
mod python_builds;
mod registries;
mod registry;
mod reviewing;
mod sandbox;
mod scanning;
mod stacks;
#[path = "../support/mod.rs"]
mod support;
mod takeover;
mod tracker;
mod verdicts;
mod workspaces;

use std::path::PathBuf;

/// Where `tests/peers/run` has put something.
fn provided(variable: &str) -> PathBuf {
    std::env::var_os(variable)
        .unwrap_or_else(|| panic!("{variable} is not set; use tests/peers/run"))
        .into()
}
