//! Every message that changes the coordinator's state.
//!
//! Most changes are simply one of the core's [`Input`]s. A message is declared here only if it
//! changes what the server itself keeps, or if a check and the input that depends on it must happen
//! in one step, with no other change between them.

use std::collections::BTreeSet;
use std::sync::Arc;

use agb_core::{
    Admission, Input, LeaderClaim, Mode, Reply, ScanId, Scope, Submission, Trigger, Witness,
};
use agb_model::settings::Settings;
use agb_model::{
    Address, AgentName, FromAgent, Hello, KeyId, RepoId, RepoName, Slug, TaskId, Timestamp,
};
use anyhow::{Result, anyhow, ensure};
use tokio_util::sync::CancellationToken;
use tonic::Status;

use super::sessions::Downlink;
use super::{Background, Outline, Session, State};
use crate::commands::AdHocGroup;
use crate::persist::store::Write;
use crate::work::ticket_ops::{Resolved, TicketOp};
use crate::{Host, ServerContext, project, views};

/// A message to the driver. It cannot be implemented elsewhere, since `State` is private.
pub(crate) trait Change: Send + 'static {
    type Reply: Send + 'static;

    /// A standby, and a primary that is handing over, refuse every change that does not set this.
    const IS_ALLOWED_WHEN_READ_ONLY: bool = false;

    fn apply(self, state: &mut State) -> Result<Self::Reply>;
}

impl Change for Input {
    type Reply = Reply;

    fn apply(self, state: &mut State) -> Result<Reply> {
        Ok(state.apply(self)?)
    }
}

/// Returns the value in one of the core's replies.
pub(super) fn value_of<T: TryFrom<Reply, Error = Reply>>(reply: Reply) -> Result<T> {
    T::try_from(reply).map_err(|reply| anyhow!("the core gave the wrong kind of reply: {reply:?}"))
}

// The coordinator itself.

/// Changes nothing. Its reply shows that the driver works.
pub(super) struct Ping;

impl Change for Ping {
    type Reply = ();
    const IS_ALLOWED_WHEN_READ_ONLY: bool = true;

    fn apply(self, _: &mut State) -> Result<()> {
        Ok(())
    }
}

/// Changes nothing, and fails on a standby or on a primary that is handing over.
pub(crate) struct EnsureWritable;

impl Change for EnsureWritable {
    type Reply = ();

    fn apply(self, _: &mut State) -> Result<()> {
        Ok(())
    }
}

/// Takes up changed settings, or records why the file could not be used.
pub(crate) struct Configure(pub(crate) Result<Settings, String>);

impl Change for Configure {
    type Reply = ();
    const IS_ALLOWED_WHEN_READ_ONLY: bool = true;

    fn apply(self, state: &mut State) -> Result<()> {
        state.problems().set(Background::Settings, self.0.as_ref().err().cloned());
        if let Ok(settings) = self.0 {
            state.apply(Input::Configure(Box::new(settings)))?;
        }
        Ok(())
    }
}

/// Records why the settings could not be used, for a command that only reads the store and so
/// keeps no log.
pub(crate) struct ShowSettingsProblem(pub(crate) String);

impl Change for ShowSettingsProblem {
    type Reply = ();
    const IS_ALLOWED_WHEN_READ_ONLY: bool = true;

    fn apply(self, state: &mut State) -> Result<()> {
        state.problems().set_without_logging(Background::Settings, self.0);
        Ok(())
    }
}

/// Sets or clears the problem of one kind of background work.
pub(crate) struct SetProblem(pub(crate) Background, pub(crate) Option<String>);

impl Change for SetProblem {
    type Reply = ();
    const IS_ALLOWED_WHEN_READ_ONLY: bool = true;

    fn apply(self, state: &mut State) -> Result<()> {
        state.problems().set(self.0, self.1);
        Ok(())
    }
}

/// Refuses all new work if no run is under way. The reply is whether it has closed.
pub(crate) struct CloseIfIdle;

impl Change for CloseIfIdle {
    type Reply = bool;

    fn apply(self, state: &mut State) -> Result<bool> {
        Ok(state.close_if_idle())
    }
}

/// Drops some of the history from before that time. The reply is whether there may be more.
pub(crate) struct ForgetHistory(pub(crate) Timestamp);

impl Change for ForgetHistory {
    type Reply = bool;

    fn apply(self, state: &mut State) -> Result<bool> {
        state.forget_history(self.0)
    }
}

// The operator's requests.

/// Starts or resumes a run, unless the coordinator has closed.
pub(crate) struct Submit(pub(crate) Submission);

impl Change for Submit {
    type Reply = Admission;

    fn apply(self, state: &mut State) -> Result<Admission> {
        state.view().ensure_open()?;
        value_of(state.apply(Input::Submit(Box::new(self.0)))?)
    }
}

/// Asks for a scan of each project, unless the coordinator has closed. Each of those scans will
/// have a higher id than the reply.
pub(crate) struct RequestScans(pub(crate) BTreeSet<RepoId>);

impl Change for RequestScans {
    type Reply = ScanId;

    fn apply(self, state: &mut State) -> Result<ScanId> {
        state.view().ensure_open()?;
        let input = Input::RequestScans { trigger: Trigger::Command, scope: Scope::Only(self.0) };
        value_of(state.apply(input)?)
    }
}

/// Opens a group of ad-hoc tasks, unless the coordinator has closed.
pub(crate) struct OpenAdHocGroup(pub(crate) Arc<ServerContext>);

impl Change for OpenAdHocGroup {
    type Reply = AdHocGroup;

    // The handle is made here, so that it closes the group even if the caller has gone meanwhile.
    fn apply(self, state: &mut State) -> Result<AdHocGroup> {
        state.view().ensure_open()?;
        let id = value_of(state.apply(Input::OpenAdHocGroup)?)?;
        Ok(AdHocGroup::new(self.0, id, state.core().settings().pipeline.call_timeout()))
    }
}

/// Stops every run so that it can be resumed. The reply is how many leases were live.
pub(crate) struct StopAllRuns {
    pub(crate) reason: &'static str,
}

impl Change for StopAllRuns {
    type Reply = usize;

    fn apply(self, state: &mut State) -> Result<usize> {
        state.apply(Input::StopAllRuns { reason: self.reason.to_owned() })?;
        Ok(state.core().live_leases().count())
    }
}

/// The reply is what to tell the operator.
impl Change for TicketOp {
    type Reply = String;

    fn apply(self, state: &mut State) -> Result<String> {
        let Resolved { inputs, report } = self.resolve(&state.view())?;
        for input in inputs {
            state.apply(input)?;
        }
        Ok(report(state.core()))
    }
}

/// Pauses or resumes the pool, or one agent. The reply says how things stand then.
pub(crate) struct SetPaused {
    pub(crate) agent: Option<AgentName>,
    pub(crate) is_paused: bool,
    /// Whether resuming the pool also resumes each agent.
    pub(crate) is_for_all: bool,
}

impl Change for SetPaused {
    type Reply = String;

    fn apply(self, state: &mut State) -> Result<String> {
        let subject = self.agent.as_ref().map_or("the pool".to_owned(), ToString::to_string);
        if self.is_paused {
            state.apply(Input::Pause(self.agent))?;
            return Ok(format!("{subject} is paused"));
        }
        let is_of_pool = self.agent.is_none();
        state.apply(if self.is_for_all && is_of_pool {
            Input::ResumeAll
        } else {
            Input::Resume(self.agent)
        })?;
        let is_held = is_of_pool || state.core().mode(None) == Some(Mode::Paused);
        Ok(match views::pauses(state.core()).first().filter(|_| is_held) {
            Some(pause) => format!("{subject} is active, but {pause}"),
            None => format!("{subject} is active"),
        })
    }
}

/// Clears the breaker of the named project, or of all. The reply has those that had tripped.
pub(crate) struct ClearBreakers {
    pub(crate) project: Option<String>,
}

impl Change for ClearBreakers {
    type Reply = Vec<RepoName>;

    fn apply(self, state: &mut State) -> Result<Vec<RepoName>> {
        let mut cleared = Vec::new();
        for (name, entry) in project::listed(state.core().settings(), self.project.as_deref())? {
            let Some(repo) = entry.repo_id() else { continue };
            let was_tripped: bool = value_of(state.apply(Input::ClearBreaker(repo))?)?;
            if was_tripped {
                cleared.push(name);
            }
        }
        Ok(cleared)
    }
}

// The agents' sessions.

/// Opens an agent's session, unless its name belongs to another machine or process.
pub(crate) struct Connect {
    pub(crate) hello: Hello,
    /// The key of the caller's certificate. A local caller has none.
    pub(crate) key: Option<KeyId>,
    pub(crate) downlink: Downlink,
}

impl Change for Connect {
    type Reply = ();

    fn apply(self, state: &mut State) -> Result<()> {
        let name = &self.hello.name;
        if state.core().member_named(name).map(|member| &member.key) != self.key.as_ref() {
            let why = format!("the name {name} is another machine's; set `name` under [agent]");
            return Err(Status::failed_precondition(why).into());
        }
        state.sessions().open(&self.hello, self.downlink)?;
        state.apply(Input::Connect(self.hello))?;
        Ok(())
    }
}

/// Passes on an agent's message, if it came over the agent's current session.
pub(crate) struct Receive {
    pub(crate) agent: AgentName,
    pub(crate) session: Session,
    pub(crate) message: FromAgent,
}

impl Change for Receive {
    type Reply = ();

    fn apply(self, state: &mut State) -> Result<()> {
        if state.sessions().is_current(&self.agent, &self.session) {
            state.apply(Input::Receive { from: self.agent, message: self.message })?;
        }
        Ok(())
    }
}

/// Says that a piece of a task's log has come. The reply names the task's ticket, if the agent has
/// a lease on the task.
pub(crate) struct ReceiveLog {
    pub(crate) agent: AgentName,
    pub(crate) task: TaskId,
}

impl Change for ReceiveLog {
    type Reply = Option<Slug>;

    fn apply(self, state: &mut State) -> Result<Option<Slug>> {
        state.apply(Input::LogReceived { from: self.agent.clone(), task: self.task })?;
        Ok(state.core().lease_of(&self.agent, self.task).map(|lease| lease.ticket.slug()))
    }
}

/// Closes a session, unless a newer one has replaced it.
pub(crate) struct Disconnect {
    pub(crate) agent: AgentName,
    pub(crate) session: Session,
}

impl Change for Disconnect {
    type Reply = ();

    fn apply(self, state: &mut State) -> Result<()> {
        if state.sessions().is_current(&self.agent, &self.session) {
            state.disconnect(&self.agent)?;
        }
        Ok(())
    }
}

// Failover, on the primary.

/// Records where the leader listens. It does nothing without a leader or without an address.
pub(crate) struct SetLeaderAddresses(pub(crate) Vec<Address>);

impl Change for SetLeaderAddresses {
    type Reply = ();

    fn apply(self, state: &mut State) -> Result<()> {
        if let Some(member) = state.core().leader().cloned()
            && !self.0.is_empty()
        {
            state.apply(Input::SetAddresses { member, addresses: self.0 })?;
        }
        Ok(())
    }
}

/// Revokes a member. If it was a standby, the reply is the claim to the next term, and the witness
/// at which to make that claim.
pub(crate) struct Revoke(pub(crate) AgentName);

impl Change for Revoke {
    type Reply = Option<(Witness, LeaderClaim)>;

    fn apply(self, state: &mut State) -> Result<Self::Reply> {
        let was_standby = state.core().standbys().any(|standby| standby.name == self.0);
        let witness = state.core().witness().filter(|_| was_standby).cloned();
        let leader = state.core().leader().cloned();
        state.apply(Input::Revoke(self.0))?;
        let term = state.core().term().next();
        Ok(witness.zip(leader.map(|holder| LeaderClaim { term, holder })))
    }
}

/// Records a standby's report, unless the standby has seen a later term than this coordinator.
pub(crate) struct RecordStandbyReport {
    pub(crate) standby: AgentName,
    pub(crate) term: u64,
    pub(crate) addresses: Vec<Address>,
    pub(crate) problem: Option<String>,
}

impl Change for RecordStandbyReport {
    type Reply = ();
    const IS_ALLOWED_WHEN_READ_ONLY: bool = true;

    fn apply(self, state: &mut State) -> Result<()> {
        let Self { standby, term, addresses, problem } = self;
        let own_term = state.core().term();
        ensure!(term <= own_term.0, "that one is still in term {own_term}");
        if state.ensure_writable().is_ok() {
            state.apply(Input::SetAddresses { member: standby.clone(), addresses })?;
        }
        state.standbys().record(standby, problem);
        Ok(())
    }
}

/// Makes the state read-only for a handover, unless the owner has resumed the scanner meanwhile.
pub(crate) struct Freeze;

impl Change for Freeze {
    type Reply = ();
    const IS_ALLOWED_WHEN_READ_ONLY: bool = true;

    fn apply(self, state: &mut State) -> Result<()> {
        ensure!(state.core().scanner().is_paused, "the scanner is no longer paused");
        state.make_read_only(Status::unavailable("the lead is being handed over"));
        Ok(())
    }
}

/// Stops leading, because another coordinator does. A daemon becomes read-only, and a command
/// stops its runs.
pub(crate) struct StepDown {
    pub(crate) host: Host,
    pub(crate) reason: String,
}

impl Change for StepDown {
    type Reply = ();
    const IS_ALLOWED_WHEN_READ_ONLY: bool = true;

    fn apply(self, state: &mut State) -> Result<()> {
        let Self { host, reason } = self;
        match host {
            Host::Daemon => state.make_read_only(Status::unavailable(reason)),
            Host::Command | Host::Nobody => _ = state.apply(Input::StopAllRuns { reason })?,
        }
        Ok(())
    }
}

// Failover, on a standby.

/// Stores writes from the primary. The reply is the store's new position, and its outline.
pub(crate) struct StoreCopy {
    pub(crate) writes: Vec<Write>,
    /// Whether the writes are the primary's whole store, and replace this one.
    pub(crate) is_snapshot: bool,
    /// This is cancelled once the standby has won a term. From then on, nothing is copied.
    pub(crate) has_taken_over: CancellationToken,
}

impl Change for StoreCopy {
    type Reply = (u64, Outline);
    const IS_ALLOWED_WHEN_READ_ONLY: bool = true;

    fn apply(self, state: &mut State) -> Result<Self::Reply> {
        ensure!(!self.has_taken_over.is_cancelled(), "it has taken over");
        let position = state.store_copy(self.writes, self.is_snapshot)?;
        Ok((position, state.load_outline()?))
    }
}

/// Loads an [`Outline`] from the store. It is no query, because before any query a standby has to
/// load its whole core again.
pub(crate) struct LoadOutline;

impl Change for LoadOutline {
    type Reply = Outline;
    const IS_ALLOWED_WHEN_READ_ONLY: bool = true;

    fn apply(self, state: &mut State) -> Result<Outline> {
        state.load_outline()
    }
}

/// Turns the copy into a primary's store, after the witness has accepted the claim.
pub(crate) struct TakeOver(pub(crate) LeaderClaim);

impl Change for TakeOver {
    type Reply = ();
    const IS_ALLOWED_WHEN_READ_ONLY: bool = true;

    fn apply(self, state: &mut State) -> Result<()> {
        state.take_over(self.0)
    }
}
