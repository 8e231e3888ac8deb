//! Everything that can be put to the core, and what it answers.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use agb_model::settings::Settings;
use agb_model::{
    AdHocId, Address, AgentName, Budget, ChangeKind, Commit, FromAgent, Hello, KeyId, MemberRole,
    Remark, RepoId, RunId, TaskId, Term, TicketId, TicketSpec, Timestamp, UtcOffset,
};

use crate::work::{HandBack, PullEnd, SeenPull};
use crate::{
    AdHocGroupId, AdHocRequest, Admission, Applicant, Drain, EffectId, EffectResult, Lesson,
    Listing, Member, Notification, PostFailure, ScanId, ScanReport, ScanResult, Submission,
    Trigger, Uses, Witness,
};

/// Something that has happened, or that somebody asks for. The reply is [`Reply::Done`] unless the
/// variant names another.
#[allow(
    clippy::large_enum_variant,
    reason = "messages from agents are both the largest and the most common"
)]
pub enum Input {
    // The coordinator itself.
    /// Takes up changed settings. Runs under way keep the gates and policy that they started with.
    Configure(Box<Settings>),
    /// Says where the owner's days and working hours lie.
    SetUtcOffset(UtcOffset),
    /// Says that this core is a daemon's, which scans by itself and waits for ever.
    RunAsDaemon,
    /// Forgets what is long over. It looks at every run, so it is for upkeep and not for each step.
    ForgetOld,

    // Runs and tickets.
    /// Starts or resumes a run. The reply is [`Reply::Admitted`].
    Submit(Box<Submission>),
    /// Adds a late ticket to the burn that `unblocks` is in. It goes first, and waits for no hold.
    AdmitLate {
        ticket: Box<TicketSpec>,
        listing: Listing,
        unblocks: TicketId,
    },
    /// Stops a run so that it can be resumed. Its work is rescued, and nothing is a strike.
    StopRun {
        run: RunId,
        reason: String,
    },
    /// Stops every run in the same way.
    StopAllRuns {
        reason: String,
    },
    /// Gives up on one ticket. The rest of its runs goes on.
    Cancel(TicketId),
    /// Forgets a ticket's failures and what it has cost, and builds it again.
    Retry(TicketId),
    /// Does the same, starting from a person's work.
    RetryFrom {
        ticket: TicketId,
        work: HandBack,
    },
    /// Gives a ticket's builder remarks, before any more of its work is published.
    Tell {
        ticket: TicketId,
        remarks: Vec<Remark>,
    },
    /// Answers the question that a ticket is parked on.
    Answer {
        ticket: TicketId,
        by: String,
        text: String,
    },
    /// Consents to the change that a ticket is waiting with, if that is the one that was `seen`.
    Allow {
        ticket: TicketId,
        seen: Option<Commit>,
    },
    /// Approves the change that a ticket's pull request has now.
    Approve(TicketId),
    /// Approves it, and all that it rests on.
    ApproveStack(TicketId),
    /// Approves these diffs, unless one has changed. With grace, no merge starts for a few seconds.
    ApproveSeen {
        pulls: Vec<SeenPull>,
        has_grace: bool,
    },
    /// The owner has been shown this diff.
    Look(SeenPull),
    /// Closes a waiting ticket's pull request, or else its issue. With grace, that waits a few seconds.
    Close {
        ticket: TicketId,
        has_grace: bool,
    },
    /// Takes back an approval, or a closing that is still in its grace.
    TakeBack(TicketId),

    // Agents.
    /// An agent has connected.
    Connect(Hello),
    /// A connected agent has sent a message.
    Receive {
        from: AgentName,
        message: FromAgent,
    },
    /// An agent's connection has ended. It keeps its leases until they expire.
    Disconnect(AgentName),
    /// An agent has sent more of a task's log, which shows that the task is getting on.
    LogReceived {
        from: AgentName,
        task: TaskId,
    },

    // The pool, or one agent of it.
    /// Starts a drain. The reply is [`Reply::Draining`].
    Drain(Drain),
    /// Starts no new build until it is resumed. Builds under way finish and land.
    Pause(Option<AgentName>),
    /// Ends a pause. For the whole pool, it also gives every provider that said no another try.
    Resume(Option<AgentName>),
    /// Ends the pause of the pool, and that of each agent.
    ResumeAll,
    /// While parallel dispatch is off, a build starts only if no other is under way in the fleet.
    SetParallel(bool),

    // Members and failover.
    /// Lets the holder of `key` enrol. The reply is [`Reply::InvitedUntil`].
    Invite {
        key: KeyId,
        role: MemberRole,
        uses: Uses,
        ttl: Duration,
    },
    /// Enrols the holder of an invitation. The reply is [`Reply::Enrolled`].
    Enrol(Applicant),
    /// Forgets a machine. Its tasks go to others, at no cost to their tickets.
    Revoke(AgentName),
    /// Makes this coordinator a member, under a name like `host` unless it is one already, and the
    /// leader. The reply is [`Reply::Leader`].
    BecomeLeader {
        key: KeyId,
        host: AgentName,
    },
    /// Chooses the repository that decides which coordinator leads.
    SetWitness(Option<Witness>),
    /// Says where a coordinator listens while it leads.
    SetAddresses {
        member: AgentName,
        addresses: Vec<Address>,
    },
    /// The witness has confirmed this coordinator in that term.
    ConfirmTerm(Term),

    // Quota.
    /// Has each login read again before anything new starts on it.
    RefreshQuota,
    /// Forgets a project's failures. The reply is [`Reply::WasTripped`].
    ClearBreaker(RepoId),

    // What agb has learnt.
    AddLesson(Box<Lesson>),
    /// Removes the lessons with these ids, as the owner asks or because they have lapsed.
    ForgetLessons(Vec<String>),
    /// Lets `auto` merge a kind of ticket again, after a revert.
    ResumeAuto {
        repo: RepoId,
        kind: ChangeKind,
    },

    // The tracker.
    /// A paused scanner reads no tracker unless it is told to, and its runs start nothing.
    PauseScanner(bool),
    /// Asks for scans. The reply is [`Reply::ScansAfter`].
    RequestScans {
        trigger: Trigger,
        scope: Scope,
    },
    /// What a forge last said of the requests that a project's login has left.
    SetBudget {
        repo: RepoId,
        budget: Option<Budget>,
    },

    // The results of what the core has had the server do.
    /// `result` is `None` if the scan failed, or only counted.
    ScanEnded {
        repo: RepoId,
        id: ScanId,
        report: ScanReport,
        result: Option<Box<ScanResult>>,
    },
    /// A scan that feeds no run has found that these pull requests and parked issues have ended.
    EndingsSeen {
        repo: RepoId,
        pulls: BTreeMap<TicketId, PullEnd>,
        issues: Vec<TicketId>,
    },
    /// `result` is `None` if the effect was no longer wanted.
    EffectEnded {
        id: EffectId,
        result: Option<EffectResult>,
    },
    /// The pull requests that a ticket is being built on do not go together, from that of `at` on.
    FootingClashes {
        ticket: TicketId,
        at: TicketId,
    },
    /// That revision of an issue's post has been made, or has failed.
    PostEnded {
        ticket: TicketId,
        revision: u32,
        failure: Option<PostFailure>,
    },
    /// A notification has been delivered, or has failed. The reply is [`Reply::NextNotification`].
    NotificationEnded {
        sent: Box<Notification>,
        error: Option<String>,
    },

    // Ad-hoc tasks.
    /// Opens a group for one command's ad-hoc tasks. The reply is [`Reply::GroupOpened`].
    OpenAdHocGroup,
    /// Asks for an ad-hoc task. The reply is [`Reply::TaskQueued`].
    RequestAdHocTask {
        group: AdHocGroupId,
        request: AdHocRequest,
    },
    /// Calls off whatever is left of a group.
    CloseAdHocGroup(AdHocGroupId),
}

/// Which projects a request for scans is about.
#[derive(Debug, Clone)]
pub enum Scope {
    All,
    Only(BTreeSet<RepoId>),
}

impl Scope {
    pub(crate) fn covers(&self, repo: &RepoId) -> bool {
        match self {
            Self::All => true,
            Self::Only(repos) => repos.contains(repo),
        }
    }
}

/// Declares [`Reply`], and lets a caller take out the value that its input is answered with.
macro_rules! replies {
    ($($(#[$doc:meta])* $variant:ident($value:ty),)*) => {
        /// The answer to an [`Input`] that was carried out. `try_into` takes out its value.
        #[derive(Debug)]
        pub enum Reply {
            Done,
            $($(#[$doc])* $variant($value),)*
        }

        $(impl TryFrom<Reply> for $value {
            type Error = Reply;

            fn try_from(reply: Reply) -> Result<Self, Reply> {
                match reply {
                    Reply::$variant(value) => Ok(value),
                    other => Err(other),
                }
            }
        })*
    };
}

replies! {
    Admitted(Admission),
    /// How many leases the drain covers.
    Draining(usize),
    InvitedUntil(Timestamp),
    Enrolled(Member),
    /// The name under which this coordinator leads.
    Leader(AgentName),
    /// Whether the project, or a machine in it, had tripped the breaker.
    WasTripped(bool),
    /// Each scan that was asked for will have a higher id than this.
    ScansAfter(ScanId),
    /// The notification that the same receiver is to get now.
    NextNotification(Option<Box<Notification>>),
    GroupOpened(AdHocGroupId),
    TaskQueued(AdHocId),
}
