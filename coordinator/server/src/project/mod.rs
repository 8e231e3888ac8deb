//! A repository that agb works on: which one is meant, how to reach it, its mirror, and what its
//! files say about how it is set up and tested.

pub(crate) mod access;
pub(crate) mod checkout_setup;
mod context;
pub(crate) mod layout;
mod lookup;
mod packages;
mod repos;
pub(crate) mod set_up;
pub(crate) mod test_command;
pub(crate) mod token;

pub(crate) use self::access::{Access, Forges};
pub(crate) use self::context::ProjectContext;
pub(crate) use self::lookup::listed;
pub use self::lookup::{Origin, find};
pub(crate) use self::repos::{Repo, Repos};
