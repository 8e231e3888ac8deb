//! Who may reach the coordinator over the network: invitations, enrolment and revocation.
//!
//! A member is its key. Only the hashes of public keys are kept, so the store holds no secret.

use std::time::Duration;

use agb_model::{AgentName, KeyId, MemberRole, Timestamp};
use serde::{Deserialize, Serialize};

use crate::record::Record;
use crate::table::Row;
use crate::{Core, Refusal};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub key: KeyId,
    pub name: AgentName,
    pub role: MemberRole,
    pub joined_at: Timestamp,
}

/// A join token, by the key that it holds.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Invitation {
    key: KeyId,
    role: MemberRole,
    pub(crate) expires_at: Timestamp,
    used_by: Option<KeyId>,
}

pub struct Application {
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

    fn id(&self) -> KeyId {
        self.key.clone()
    }

    fn into_record(self) -> Record {
        Record::Member(self)
    }
}

impl Row for Invitation {
    type Id = KeyId;
    const KIND: &'static str = "invitation";

    fn id(&self) -> KeyId {
        self.key.clone()
    }

    fn into_record(self) -> Record {
        Record::Invitation(self)
    }
}

impl Core {
    pub fn members_enrolled(&self) -> impl Iterator<Item = &Member> {
        self.members.iter()
    }

    pub fn member(&self, key: &KeyId) -> Option<&Member> {
        self.members.get(key)
    }

    pub fn member_named(&self, name: &AgentName) -> Option<&Member> {
        self.members.iter().find(|member| member.name == *name)
    }

    /// Lets the holder of `key` enrol once, and returns until when.
    pub fn invite(&mut self, key: KeyId, role: MemberRole, ttl: Duration) -> Timestamp {
        let expires_at = self.now + ttl;
        self.invitations.insert(Invitation { key, role, expires_at, used_by: None });
        expires_at
    }

    /// The same application may be made again, since its answer can be lost.
    pub fn enrol(&mut self, application: Application) -> Result<Member, Refusal> {
        let Application { invitation, key, role, name } = application;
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
            return Err(Refusal::NameTaken(member.name.clone()));
        }
        let name = self.free_name(name, invitation.role)?;
        let member = Member { key: key.clone(), name, role: invitation.role, joined_at: self.now };
        self.members.insert(member.clone());
        self.invitations.insert(Invitation { used_by: Some(key), ..invitation });
        Ok(member)
    }

    /// Forgets a machine. Its tasks go to others, at no cost to their tickets.
    pub fn revoke(&mut self, name: &AgentName) -> Result<(), Refusal> {
        match (self.member_named(name).map(Row::id), self.agents.get(name)) {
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

    fn free_name(&self, wanted: WantedName, role: MemberRole) -> Result<AgentName, Refusal> {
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
