//! Who may reach the coordinator over the network: invitations, enrolment and revocation.
//!
//! A member is its key. Only the hashes of public keys are kept, so the store holds no secret.

use std::time::Duration;

use agb_model::{Address, AgentName, KeyId, MemberRole, Timestamp};
use serde::{Deserialize, Serialize};

use crate::record::Record;
use crate::table::{Row, Wrap};
use crate::{Core, Refusal};

/// How many lease periods a transient member may be away without a word.
const ABSENCE: u32 = 20;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub key: KeyId,
    pub name: AgentName,
    pub role: MemberRole,
    pub joined_at: Timestamp,
    /// Where a coordinator listens while it leads.
    pub addresses: Vec<Address>,
    /// Whether it came with a reusable token, and so is forgotten when it has gone.
    pub is_transient: bool,
}

impl Member {
    pub(crate) fn new(key: KeyId, name: AgentName, role: MemberRole, joined_at: Timestamp) -> Self {
        Self { key, name, role, joined_at, addresses: Vec::new(), is_transient: false }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Uses {
    One,
    Many,
}

/// A join token, by the key that it holds.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Invitation {
    key: KeyId,
    role: MemberRole,
    pub(crate) expires_at: Timestamp,
    uses: Uses,
    used_by: Option<KeyId>,
}

pub struct Applicant {
    pub invitation: KeyId,
    pub key: KeyId,
    /// What the applicant takes the invitation to be for, if it minds.
    pub role: Option<MemberRole>,
    pub name: WantedName,
}

pub enum WantedName {
    Exactly(AgentName),
    /// A host name, which gets a number if it is taken or is the coordinator's own.
    Like {
        host: AgentName,
        own: Option<AgentName>,
    },
}

impl Row for Member {
    type Id = KeyId;
    const KIND: &'static str = "member";
    const RECORD: Wrap<Self> = Record::Member;

    fn id(&self) -> KeyId {
        self.key.clone()
    }
}

impl Row for Invitation {
    type Id = KeyId;
    const KIND: &'static str = "invitation";
    const RECORD: Wrap<Self> = Record::Invitation;

    fn id(&self) -> KeyId {
        self.key.clone()
    }
}

impl Core {
    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.members.iter()
    }

    pub fn member(&self, key: &KeyId) -> Option<&Member> {
        self.members.get(key)
    }

    pub fn member_named(&self, name: &AgentName) -> Option<&Member> {
        self.members.iter().find(|member| member.name == *name)
    }

    /// Lets the holder of `key` enrol, and returns until when. A reusable token replaces the last.
    pub fn invite(&mut self, key: KeyId, role: MemberRole, uses: Uses, ttl: Duration) -> Timestamp {
        for earlier in self.invitations.ids_where(|it| uses == Uses::Many && it.uses == uses) {
            self.invitations.remove(&earlier);
        }
        let expires_at = self.now + ttl;
        self.invitations.insert(Invitation { key, role, expires_at, uses, used_by: None });
        expires_at
    }

    /// The same application may be made again, since its answer can be lost.
    pub fn enrol(&mut self, application: Applicant) -> Result<Member, Refusal> {
        let Applicant { invitation, key, role, name } = application;
        let invitation = self.invitations.get(&invitation).ok_or(Refusal::UnknownToken)?.clone();
        if let Some(user) = &invitation.used_by {
            return self.member(user).filter(|_| *user == key).cloned().ok_or(Refusal::UsedToken);
        }
        if invitation.expires_at <= self.now {
            return Err(Refusal::ExpiredToken(invitation.expires_at));
        }
        if role.is_some_and(|role| role != invitation.role) {
            return Err(Refusal::TokenFor(invitation.role));
        }
        if let Some(member) = self.member(&key) {
            let is_repeat = member.is_transient && invitation.uses == Uses::Many;
            return if is_repeat {
                Ok(member.clone())
            } else {
                Err(Refusal::NameTaken(member.name.clone()))
            };
        }
        let name = self.free_name(name, invitation.role)?;
        let is_transient = invitation.uses == Uses::Many;
        let member =
            Member { is_transient, ..Member::new(key.clone(), name, invitation.role, self.now) };
        self.members.insert(member.clone());
        if !is_transient {
            self.invitations.insert(Invitation { used_by: Some(key), ..invitation });
        }
        Ok(member)
    }

    /// Forgets a machine. Its tasks go to others, at no cost to their tickets.
    pub fn revoke(&mut self, name: &AgentName) -> Result<(), Refusal> {
        match (self.member_named(name).map(Row::id), self.agents.get(name)) {
            _ if self.leader() == Some(name) => return Err(Refusal::Leader(name.clone())),
            (Some(key), _) => _ = self.members.remove(&key),
            (None, Some(agent)) if agent.is_online => return Err(Refusal::Local(name.clone())),
            (None, Some(_)) => {}
            (None, None) => return Err(Refusal::UnknownAgent(name.clone())),
        }
        self.revoke_leases(|lease| lease.agent == *name, Duration::ZERO);
        for task in self.leases.ids_where(|lease| lease.agent == *name) {
            self.expire_lease(task, "its agent was revoked");
            self.leases.remove(&task);
        }
        self.agents.remove(name);
        self.output.hang_ups.push(name.clone());
        Ok(())
    }

    pub(crate) fn forget_departed(&mut self) {
        let patience = self.settings.coordinator.lease_ttl() * ABSENCE;
        let is_gone = |member: &&Member| {
            let agent = self.agents.get(&member.name);
            let left = agent.and_then(|agent| agent.left);
            let since = left.map_or(member.joined_at, |it| it.at).max(self.awake_since);
            agent.is_none_or(|agent| !agent.is_online)
                && (left.is_some_and(|it| it.was_announced) || self.now.since(since) >= patience)
        };
        let gone = self.members.iter().filter(|member| member.is_transient).filter(is_gone);
        for name in gone.map(|member| member.name.clone()).collect::<Vec<_>>() {
            _ = self.revoke(&name);
        }
    }

    pub(crate) fn free_name(
        &self,
        wanted: WantedName,
        role: MemberRole,
    ) -> Result<AgentName, Refusal> {
        let is_free =
            |it: &AgentName| self.member_named(it).is_none() && self.agents.get(it).is_none();
        match wanted {
            WantedName::Exactly(name) if is_free(&name) => Ok(name),
            WantedName::Exactly(name) => Err(Refusal::NameTaken(name)),
            WantedName::Like { host, own } => {
                // The same machine may enrol as an agent too.
                let stem = match role {
                    MemberRole::Agent => host.to_string(),
                    MemberRole::Operator => format!("{host}-ctl"),
                    MemberRole::Standby => format!("{host}-coordinator"),
                };
                let numbered = (2..).map(|number| format!("{stem}-{number}"));
                let mut names =
                    std::iter::once(stem.clone()).chain(numbered).map_while(|it| it.parse().ok());
                names
                    .find(|it| is_free(it) && own.as_ref() != Some(it))
                    .ok_or(Refusal::NameTaken(host))
            }
        }
    }
}
