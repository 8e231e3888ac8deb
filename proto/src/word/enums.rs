//! The enums that only the views have. The others are the model's own.

use strum::{Display, IntoStaticStr, VariantArray};

/// How the fleet is doing as a whole.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Health {
    Green,
    /// There is a problem, but work goes on.
    Yellow,
    /// Something has stopped work, or a vital background loop is failing.
    Red,
}

/// Whether the fleet, or one agent, takes new work.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "UPPERCASE")]
pub enum DispatchState {
    Active,
    Draining,
    Paused,
}

/// Whether a coordinator leads the fleet or follows another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum CoordinatorRole {
    Primary,
    Standby,
}

/// What is known of a pool's quota.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum PoolState {
    Metered,
    Unmetered,
    /// No agent has read its quota yet.
    Unread,
    Depleted,
    /// Its provider keeps failing, so it gets no calls for now.
    Suspended,
}

/// Where a run is in its life.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum RunState {
    Running,
    Stopping,
    /// It ended early, and can be resumed.
    Stopped,
    Finished,
}

impl RunState {
    pub fn has_ended(self) -> bool {
        match self {
            Self::Running | Self::Stopping => false,
            Self::Stopped | Self::Finished => true,
        }
    }
}

/// The stages that a ticket passes through, in their order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum TicketStage {
    Queue,
    Plan,
    Build,
    Gate,
    Review,
    /// Its pull request is open.
    Pull,
    Merge,
    Done,
}

/// What a ticket needs from a person.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Need {
    Approval,
    Consent,
    Answer,
    Retry,
    /// It has nothing to do, and its issue is still open.
    Confirmation,
    /// Its pull request waits for something other than an approval.
    Look,
}

/// What would become of a merged change if a builder made it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum RehearsalOutcome {
    Passes,
    NeedsConsent,
    Refused,
}

/// What a lease is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum TaskKind {
    Build,
    /// The gates are run on a commit that is about to merge.
    Check,
}

/// What happened to a lease.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum LeaseChange {
    Granted,
    Released,
    Expired,
    Revoked,
}

/// Whether trackers are being scanned.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum ScannerState {
    Running,
    Paused,
    /// This coordinator is a standby, so its primary scans.
    Following,
    /// No daemon is running.
    Stopped,
}

/// What started a scan.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum ScanTrigger {
    Interval,
    /// A ticket finished.
    Finish,
    Command,
    Webhook,
}

/// Where a labelled issue stands on the frontier.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Bucket {
    Ready,
    /// It waits for an issue that is open.
    Blocked,
    /// It waits for something that will not come by itself.
    Unresolved,
    Spec,
    Excluded,
}

/// How the files that an issue may change are worked out.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum ClumpMode {
    Closure,
    NoIncludeGraph,
    Subtree,
}

/// What triage made of an issue.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum TriageOutcome {
    Ready,
    /// A person should do it.
    Human,
    /// It lacks information.
    Info,
    Skipped,
    /// The model gave no verdict.
    Failed,
}

/// What a section of `agbctl doctor` is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum SectionKind {
    Home,
    Fleet,
    Machine,
    Project,
}
