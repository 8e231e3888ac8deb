//! The words that every part of agb shares: ids, tickets, tasks, outcomes, settings and the plan
//! format. Nothing here does I/O or reads a clock.

mod bytes;
mod ids;
mod link;
mod needs;
mod outcome;
pub mod plan;
mod run;
mod scope;
pub mod settings;
mod task;
pub mod text;
mod ticket;
mod time;

pub use bytes::Bytes;
pub use ids::{
    Address, AgentName, Branch, Commit, EntryId, Fence, InvalidId, KeyId, PoolName, RepoId,
    RepoName, RunId, Slug, Tag, TaskId, Term, TicketId, Tree,
};
pub use link::{Briefing, FromAgent, Headroom, Hello, Machine, MemberRole, ToAgent};
pub use needs::{Needs, SetUpStep, TOOLCHAINS};
pub use outcome::{Cause, Failure, Outcome, Usage};
pub use run::{Destination, ForgeKind, Identity, Project, RunSpec, Source, TreeGuard};
pub use scope::{Globs, InvalidGlob};
pub use task::{
    Build, Check, Gate, Gates, Permit, Policy, Progress, Provider, ProviderKind, Stage, Task, Work,
};
pub use ticket::{Brief, Phase, Route, TicketSpec, Tier};
pub use time::Timestamp;
