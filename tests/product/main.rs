//! The whole product, through its real binaries, with shell scripts as builders.
#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod backups;
mod bad_input;
mod batches;
mod builders;
mod cheating;
mod compiling;
mod confinement;
mod containers;
mod crashes;
mod daemons;
mod dashboard;
mod demo;
mod doctor;
mod draining;
mod examples;
mod formats;
mod frontier;
mod gates;
mod github;
mod guards;
mod holds;
mod init;
mod intruders;
mod joining;
mod landing;
mod lenses;
mod looking;
mod measuring;
mod money;
mod notifying;
mod pausing;
mod plans;
mod preflight;
mod quota;
mod reporting;
mod reviews;
mod services;
mod set_up;
#[path = "../support/mod.rs"]
mod support;
mod sweeps;
mod torn_writes;
mod watching;
mod worktrees;
