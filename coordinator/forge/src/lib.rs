//! One repository on GitHub or Gitea: its issues and its pull requests.
//!
//! octocrab is the transport only. Its models reject Gitea's replies, so each module reads the few
//! fields it needs, and says where the two forges differ. Nothing here waits or retries: an
//! [`Error`] tells the caller whether and when to try again, and every call is safe to repeat.

mod client;
mod error;
mod issues;
mod paging;
mod pulls;
mod refusal;
mod repository;

pub use client::{Dialect, Forge};
pub use error::Error;
pub use issues::Issue;
pub use pulls::{NewPull, Pull};
pub use repository::Repository;
