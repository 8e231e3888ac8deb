//! One repository on GitHub or Gitea: its issues, their comments and labels, and its pull requests
//! with their checks and reviews.
//!
//! octocrab is the transport only. Its models reject Gitea's replies, so each module reads the few
//! fields it needs, and says where the two forges differ. Nothing here retries: an [`Error`] tells
//! the caller whether and when to try again, and every call is safe to repeat.

mod app;
mod cache;
mod checks;
mod comments;
mod connection;
mod error;
mod history;
mod issues;
mod labels;
mod limits;
mod merging;
mod paging;
mod people;
mod pulls;
mod refusal;
mod repository;
mod reviews;
mod rights;

pub use app::App;
pub use connection::{Connection, Login};
pub use error::Error;
pub use merging::{Merged, NewMerge, Rules};
pub use pulls::NewPull;
pub use repository::{Forge, Repository};
