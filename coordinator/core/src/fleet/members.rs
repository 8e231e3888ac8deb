//! Who may reach the coordinator over the network: invitations and enrolment.
//!
//! A member is known by its key. Only the hashes of public keys are kept, so the store holds no
//! secret.

use std::sync::Arc;
use std::time::Duration;

use agb_model::{Address, AgentName, KeyId, MemberRole, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Agent, Event, Fleet};
use crate::explain::Refusal;
use crate::table::{Changes, Row, Table};

/// For this long after a token has expired, a late user is told what became of it.
const INVITATION_RETENTION: Duration = Duration::from_hours(7 * 24);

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

/// How often a join token may be used.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Uses {
    One,
    Many,
}

/// A join token, known by the key that it holds.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Invitation {
    key: KeyId,
    role: MemberRole,
    expires_at: Timestamp,
    uses: Uses,
    used_by: Option<KeyId>,
}

/// A machine that wants to enrol.
pub struct Applicant {
    pub invitation: KeyId,
    pub key: KeyId,
    /// The role that it expects the invitation to give, if it minds.
    pub role: Option<MemberRole>,
    pub name: WantedName,
}

pub enum WantedName {
    Exactly(AgentName),
    /// A host name, which gets a number if it is taken or is the coordinator's `own`.
    Like {
        host: AgentName,
        own: Option<AgentName>,
    },
}

#[derive(Clone)]
pub(crate) struct Members {
    members: Table<Member>,
    invitations: Table<Invitation>,
}

impl Members {
    pub(super) fn restore(members: Table<Member>, invitations: Table<Invitation>) -> Self {
        Self { members, invitations }
    }

    pub(super) fn collect_changes<Record>(&mut self, changes: &mut Changes<Record>)
    where
        Record: From<Arc<Member>> + From<Arc<Invitation>>,
    {
        self.members.collect_changes(changes);
        self.invitations.collect_changes(changes);
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Member> {
        self.members.iter()
    }

    pub(crate) fn get(&self, key: &KeyId) -> Option<&Member> {
        self.members.get(key)
    }

    pub(crate) fn named(&self, name: &AgentName) -> Option<&Member> {
        self.members.iter().find(|member| member.name == *name)
    }

    /// Every address at which a coordinator may be found.
    pub(crate) fn addresses(&self) -> Vec<Address> {
        self.members.iter().flat_map(|member| member.addresses.clone()).collect()
    }

    /// Says whether there was such a member.
    pub(super) fn remove(&mut self, name: &AgentName) -> bool {
        let key = self.named(name).map(Row::id);
        key.and_then(|key| self.members.remove(&key)).is_some()
    }

    fn invite(&mut self, key: KeyId, role: MemberRole, uses: Uses, expires_at: Timestamp) {
        if uses == Uses::Many {
            self.invitations.remove_where(|earlier| earlier.uses == Uses::Many);
        }
        self.invitations.insert(Invitation { key, role, expires_at, uses, used_by: None });
    }

    fn enrol(
        &mut self,
        applicant: Applicant,
        agents: &Table<Agent>,
        now: Timestamp,
    ) -> Result<Member, Refusal> {
        let Applicant { invitation, key, role, name } = applicant;
        let invitation = self.invitations.get(&invitation).ok_or(Refusal::UnknownToken)?.clone();
        if let Some(user) = &invitation.used_by {
            return self.get(user).filter(|_| *user == key).cloned().ok_or(Refusal::UsedToken);
        }
        if invitation.expires_at <= now {
            return Err(Refusal::ExpiredToken(invitation.expires_at));
        }
        if role.is_some_and(|role| role != invitation.role) {
            return Err(Refusal::TokenFor(invitation.role));
        }
        let is_transient = invitation.uses == Uses::Many;
        match self.get(&key) {
            Some(member) if member.is_transient && is_transient => return Ok(member.clone()),
            Some(member) => return Err(Refusal::NameTaken(member.name.clone())),
            None => {}
        }
        let name = self.free_name(name, invitation.role, agents)?;
        let member = Member {
            key: key.clone(),
            name,
            role: invitation.role,
            joined_at: now,
            addresses: Vec::new(),
            is_transient,
        };
        self.members.insert(member.clone());
        if !is_transient {
            self.invitations.insert(Invitation { used_by: Some(key), ..invitation });
        }
        Ok(member)
    }

    /// Makes a coordinator a member unless it is one, and returns its name.
    fn add_coordinator(
        &mut self,
        key: KeyId,
        host: AgentName,
        agents: &Table<Agent>,
        now: Timestamp,
    ) -> Result<AgentName, Refusal> {
        if let Some(member) = self.get(&key) {
            return Ok(member.name.clone());
        }
        let role = MemberRole::Standby;
        let name = self.free_name(WantedName::Like { host, own: None }, role, agents)?;
        self.members.insert(Member {
            key,
            name: name.clone(),
            role,
            joined_at: now,
            addresses: Vec::new(),
            is_transient: false,
        });
        Ok(name)
    }

    fn free_name(
        &self,
        wanted: WantedName,
        role: MemberRole,
        agents: &Table<Agent>,
    ) -> Result<AgentName, Refusal> {
        let is_free = |name: &AgentName| self.named(name).is_none() && agents.get(name).is_none();
        match wanted {
            WantedName::Exactly(name) if is_free(&name) => Ok(name),
            WantedName::Exactly(name) => Err(Refusal::NameTaken(name)),
            WantedName::Like { host, own } => {
                // The same machine may enrol as an agent too, so other roles get a suffix.
                let stem = match role {
                    MemberRole::Agent => host.to_string(),
                    MemberRole::Operator => format!("{host}-ctl"),
                    MemberRole::Standby => format!("{host}-coordinator"),
                };
                let numbered = (2..).map(|number| format!("{stem}-{number}"));
                let mut names = std::iter::once(stem.clone())
                    .chain(numbered)
                    .map_while(|name| name.parse().ok());
                names
                    .find(|name| is_free(name) && own.as_ref() != Some(name))
                    .ok_or(Refusal::NameTaken(host))
            }
        }
    }
}

impl Fleet {
    /// Lets the holder of `key` enrol. A reusable token replaces the previous reusable one.
    pub(crate) fn invite(
        &mut self,
        key: KeyId,
        role: MemberRole,
        uses: Uses,
        expires_at: Timestamp,
    ) {
        self.members.invite(key, role, uses, expires_at);
    }

    /// The same applicant may ask again, since the answer can be lost.
    pub(crate) fn enrol(
        &mut self,
        applicant: Applicant,
        now: Timestamp,
    ) -> Result<Member, Refusal> {
        self.members.enrol(applicant, &self.agents, now)
    }

    /// Makes this coordinator a member and the leader, and returns its name.
    pub(crate) fn become_leader(
        &mut self,
        key: KeyId,
        host: AgentName,
        now: Timestamp,
    ) -> Result<AgentName, Refusal> {
        let name = self.members.add_coordinator(key, host, &self.agents, now)?;
        self.leadership.set_leader(name.clone());
        Ok(name)
    }

    pub(crate) fn set_addresses(&mut self, name: &AgentName, addresses: Vec<Address>) {
        if let Some(member) =
            self.members.named(name).filter(|member| member.addresses != addresses).cloned()
        {
            self.members.members.insert(Member { addresses, ..member });
            self.events.push(Event::AddressesChanged);
        }
    }

    pub(crate) fn forget_old_invitations(&mut self, now: Timestamp) {
        self.members
            .invitations
            .remove_where(|invitation| now.since(invitation.expires_at) > INVITATION_RETENTION);
    }
}

impl Row for Member {
    type Id = KeyId;
    const KIND: &'static str = "member";

    fn id(&self) -> KeyId {
        self.key.clone()
    }
}

impl Row for Invitation {
    type Id = KeyId;
    const KIND: &'static str = "invitation";

    fn id(&self) -> KeyId {
        self.key.clone()
    }
}
