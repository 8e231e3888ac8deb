//! The types that every part of agb shares: ids, tickets, tasks, outcomes, settings and the plan
//! format. Nothing here does I/O or reads a clock.

mod ad_hoc;
pub mod answer;
mod attachments;
mod bytes;
mod call;
mod check_policy;
mod consent;
mod diagnosis;
pub mod diff;
mod evidence;
mod forge;
mod gate;
mod host;
mod ids;
mod lesson;
mod link;
mod money;
mod needs;
mod outcome;
pub mod paths;
pub mod plan;
mod private_keys;
mod provider_kind;
mod pull;
mod question;
mod quota;
mod remark;
mod run;
pub mod schema;
mod scope;
mod secrets;
pub mod settings;
mod task;
pub mod text;
mod ticket;
mod time;
mod tracking;
mod words;
mod write_up;

pub use ad_hoc::{
    AdHocId, AdHocResult, AdHocTask, CheckoutSetup, GateCheck, Question, Rehearsal, Reply,
    Revision, Topic,
};
pub use attachments::{Artifacts, Attachments, Image, QuotedIssue, plain_file_name};
pub use bytes::Bytes;
pub use call::{Callee, Miss, Permit, Provider, Session};
pub use check_policy::{CheckPolicy, Waivers};
pub use consent::{Consent, ConsentItem, ConsentTopic};
pub use diagnosis::{Diagnosis, Grade};
pub use evidence::{
    Better, ChangeKind, Design, Evidence, Finding, GateResult, Lane, Metric, RedThenGreen, Role,
    Severity, TestChange, TestCounts, Verdict,
};
pub use forge::{ForgeConventions, ForgeKind};
pub use gate::{Gate, GateEntry, GateRuns, Gates, Parser};
pub use host::{Host, InvalidHost};
pub use ids::{
    Account, Address, AgentName, Branch, Commit, EntryId, Family, Fence, InvalidId, KeyId,
    PoolName, ProviderName, RepoId, RepoName, RunId, SessionId, Slug, Tag, TaskId, Term, TicketId,
    Tree,
};
pub use lesson::{Advice, GivenLesson};
pub use link::{Briefing, Credit, FromAgent, Headroom, Hello, Machine, MemberRole, Offer, ToAgent};
pub use money::{Usage, Usd};
pub use needs::{Needs, SetUpStep, TOOLCHAINS};
pub use outcome::{Cause, Failure, Outcome};
pub use private_keys::KeyMask;
pub use provider_kind::{BuiltInFamily, BuiltInPool, CliProfile, PoolOffer, ProviderKind};
pub use pull::{CheckState, ForgeCheck, Merge, MergeMethod, PullOptions, Review};
pub use question::OwnerQuestion;
pub use quota::{Group, Reading, Share, Span, Window};
pub use remark::{CommentId, CommentKind, CommentedLine, Intent, Remark};
pub use run::{Credential, Destination, Identity, Project, RunSpec, Source, TreeGuard};
pub use scope::{Globs, InvalidGlob};
pub use secrets::Secrets;
pub use task::{Build, Check, Policy, Progress, Stage, StartKind, Task, Work};
pub use ticket::{Brief, Phase, Route, Slice, TicketSpec, Tier};
pub use time::{DAY, Timestamp, UtcOffset};
pub use tracking::{Approval, Bookmark, Budget, Command, PullLink, Rank};
pub use write_up::WriteUp;
