//! The coordinator: the core, the store that keeps it, and all the I/O around them.
//!
//! One thread, the [`driver`], owns the core and the store. Everything else sends it changes and
//! queries, and does the slow work of git, the forge and the network outside it.
//!
//! These modules do the I/O for the part of the core that has the same name:
//!
//! | Module | Job |
//! |---|---|
//! | [`work`] | Turns plans and issues into runs, and keeps what their tasks leave behind |
//! | [`fleet`] | Issues certificates, and fails over to a standby |
//! | [`merge`] | Composes commits, opens pull requests and merges them |
//! | [`tracker`] | Scans trackers, posts on issues and delivers notifications |
//! | [`persist`] | Keeps the store, with its backups and its upkeep |
//!
//! The rest is what only a server has:
//!
//! | Module | Job |
//! |---|---|
//! | [`driver`] | Applies changes to the core, commits them, and answers queries |
//! | [`effects`] | Hands each effect that the core asks for to the module that performs it |
//! | [`env_file`] | Reads a daemon's file of variables |
//! | [`listener`] | Accepts connections, and finds out who is calling |
//! | [`api`] | Serves gRPC to agents, operators and standbys |
//! | [`commands`] | Runs the operator's commands that are no run, such as `review` and `doctor` |
//! | [`project`] | Reaches a repository, and works out how it is set up and tested |
//! | [`views`], [`dashboard`], [`metrics`] | Show the state to people |

mod api;
mod clock;
mod commands;
mod context;
mod coordinator;
mod dashboard;
mod driver;
mod effects;
pub mod env_file;
mod fleet;
mod learn;
mod listener;
mod merge;
mod metrics;
mod persist;
mod project;
mod tracker;
mod views;
mod work;

pub use crate::commands::Preflight;
use crate::context::ServerContext;
pub use crate::coordinator::Coordinator;
use crate::coordinator::Host;
pub use crate::merge::trailers::PUBLISHED_TRAILER;
pub use crate::persist::{Restored, files, restore};
pub use crate::project::access::{check_forge_access, create_labels};
pub use crate::project::test_command::find as find_test_command;
pub use crate::project::{Origin, find as find_project};
pub use crate::tracker::reader::{clumps_of_file, frontier_of_file};
pub use crate::views::ORPHANED;
pub use crate::work::intake::{Inspection, inspect_plan, inspect_sweep, repo_of_plan};
