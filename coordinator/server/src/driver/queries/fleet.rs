//! Queries about agents, their leases and ad-hoc tasks, members, and failover.

use agb_core::{AdHocReport, Agent, LeaderClaim, Lease, Member, Mode, Run, Witness};
use agb_model::{AdHocId, AgentName, KeyId, Needs, Revision, TaskId};
use tonic::Status;

use super::Queries;
use crate::driver::View;
use crate::fleet::CertificateTerms;

impl Queries {
    /// Returns whether any agent is connected and has sent a heartbeat.
    pub(crate) async fn has_live_agent(&self) -> Result<bool, Status> {
        self.driver.read(|view| view.core.agents().any(has_sent_heartbeat)).await
    }

    /// Waits for the first heartbeat of the named agent, or of any agent.
    pub(crate) async fn wait_for_heartbeat(&self, name: Option<AgentName>) -> Result<(), Status> {
        let has_arrived = move |view: &View| {
            let mut live = view.core.agents().filter(|agent| has_sent_heartbeat(agent));
            live.any(|agent| name.as_ref().is_none_or(|name| agent.name == *name)).then_some(())
        };
        self.driver.wait_for(has_arrived).await
    }

    /// Waits for a heartbeat of every connected agent, and with `includes_offline` of every other.
    pub(crate) async fn wait_for_all_heartbeats(
        &self,
        includes_offline: bool,
    ) -> Result<(), Status> {
        let is_awaited = move |agent: &Agent| {
            !has_sent_heartbeat(agent) && (agent.is_online || includes_offline)
        };
        self.driver.wait_for(move |view| (!view.core.agents().any(is_awaited)).then_some(())).await
    }

    /// Waits until the named agent, or the whole pool, is no longer draining.
    pub(crate) async fn wait_for_drain(&self, agent: Option<AgentName>) -> Result<(), Status> {
        let has_ended = move |view: &View| {
            let is_draining = view.core.mode(agent.as_ref()).is_some_and(Mode::is_draining);
            (!is_draining).then_some(())
        };
        self.driver.wait_for(has_ended).await
    }

    /// Returns each live agent that `needs` allows by name, with why it is unsuitable, if it is.
    pub(crate) async fn agents_for(
        &self,
        needs: Needs,
    ) -> Result<Vec<(AgentName, Option<String>)>, Status> {
        let read = move |view: &View| {
            let live = view.core.agents().filter(|agent| has_sent_heartbeat(agent));
            let allowed = live.filter(|agent| needs.allows(&agent.name));
            allowed.map(|agent| (agent.name.clone(), agent.misfit(&needs))).collect()
        };
        self.driver.read(read).await
    }

    /// Returns an agent's lease on a task, and the run that it belongs to.
    pub(crate) async fn lease(
        &self,
        agent: AgentName,
        task: TaskId,
    ) -> Result<Option<(Lease, Run)>, Status> {
        let read = move |view: &View| {
            let lease = view.core.lease_of(&agent, task)?;
            Some((lease.clone(), view.core.run(&lease.run)?.clone()))
        };
        self.driver.read(read).await
    }

    /// Returns the revision that an agent may read for one of its ad-hoc tasks.
    pub(crate) async fn ad_hoc_revision(
        &self,
        agent: AgentName,
        id: AdHocId,
    ) -> Result<Option<Revision>, Status> {
        self.driver
            .read(move |view| view.core.ad_hoc_task_of(&agent, id)?.revision().cloned())
            .await
    }

    /// Returns an ad-hoc task's report, or why it could not be done, once it has ended.
    pub(crate) async fn ad_hoc_report(
        &self,
        id: AdHocId,
    ) -> Result<Option<Result<AdHocReport, String>>, Status> {
        self.driver.read(move |view| view.core.ad_hoc_report(id)).await
    }

    /// Returns the member that has `key`, unless it has been revoked.
    pub(crate) async fn member(&self, key: Option<KeyId>) -> Result<Option<Member>, Status> {
        self.driver.read(move |view| view.core.member(&key?).cloned()).await
    }

    pub(crate) async fn certificate_terms(&self) -> Result<CertificateTerms, Status> {
        self.driver.read(|view| CertificateTerms::of(view.core)).await
    }

    pub(crate) async fn has_witness(&self) -> Result<bool, Status> {
        self.driver.read(|view| view.core.witness().is_some()).await
    }

    /// Returns the witness if there is a standby, since only then can another coordinator lead.
    pub(crate) async fn witness_in_use(&self) -> Result<Option<Witness>, Status> {
        let read = |view: &View| {
            let has_standby = view.core.standbys().next().is_some();
            view.core.witness().filter(|_| has_standby).cloned()
        };
        self.driver.read(read).await
    }

    /// Returns the claim that this coordinator should make at a witness that now has `current`.
    /// There is none if another coordinator leads.
    pub(crate) async fn own_claim(
        &self,
        current: Option<LeaderClaim>,
    ) -> Result<Option<LeaderClaim>, Status> {
        let read = move |view: &View| {
            let term = view.core.term_to_hold(current.as_ref())?;
            Some(LeaderClaim { term, holder: view.core.leader()?.clone() })
        };
        self.driver.read(read).await
    }

    /// Returns whether every standby has reported lately, or `None` if there is no standby.
    pub(crate) async fn are_standbys_following(&self) -> Result<Option<bool>, Status> {
        let read = |view: &View| {
            let mut standbys = view.core.standbys().peekable();
            standbys.peek()?;
            Some(standbys.all(|standby| view.is_standby_following(&standby.name)))
        };
        self.driver.read(read).await
    }
}

fn has_sent_heartbeat(agent: &Agent) -> bool {
    agent.machine.is_some()
}
