//! Which coordinator leads.
//!
//! The witness decides. It holds one claim, which is replaced by compare-and-swap. These are the
//! rules for reading that claim.

use std::time::Duration;

use agb_model::{AgentName, MemberRole, Project, Term, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Fleet, Member};
use crate::context::Context;
use crate::mutant::Mutant;

/// How long a new primary waits for all agents to say what they have, before it starts anything.
const RETURN_PERIOD: Duration = Duration::from_secs(3);

/// What a witness holds.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LeaderClaim {
    pub term: Term,
    pub holder: AgentName,
}

/// The git repository that holds the claim.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Witness {
    pub url: String,
    /// The project whose credential opens it.
    pub project: Option<Project>,
}

/// What is stored of the leadership, besides its term.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Failover {
    /// The primary's name. A fleet that never had a standby needs none.
    leader: Option<AgentName>,
    /// This is fixed while there are standbys, since two witnesses could confirm two primaries.
    witness: Option<Witness>,
    /// When the present term began, if it began with a takeover or a restore.
    began_at: Option<Timestamp>,
    /// Whether the store came from a backup, and so takes the lead from whoever has it.
    is_restored: bool,
}

#[derive(Clone)]
pub(crate) struct Leadership {
    term: Term,
    failover: Failover,
}

impl Leadership {
    pub(super) fn restore(term: Term, failover: Failover) -> Self {
        Self { term, failover }
    }

    pub(crate) fn term(&self) -> Term {
        self.term
    }

    pub(crate) fn failover(&self) -> &Failover {
        &self.failover
    }

    pub(crate) fn leader(&self) -> Option<&AgentName> {
        self.failover.leader.as_ref()
    }

    pub(super) fn set_leader(&mut self, name: AgentName) {
        self.failover.leader = Some(name);
    }

    pub(crate) fn witness(&self) -> Option<&Witness> {
        self.failover.witness.as_ref()
    }

    pub(crate) fn set_witness(&mut self, witness: Option<Witness>) {
        self.failover.witness = witness;
    }

    /// The term that the witness must show as this primary's own, or `None` if another leads.
    pub(crate) fn term_to_hold(&self, claim: Option<&LeaderClaim>) -> Option<Term> {
        let Some(claim) = claim else { return Some(self.term) };
        if Some(&claim.holder) == self.leader() || claim.term < self.term {
            Some(self.term.max(claim.term))
        } else {
            self.failover.is_restored.then(|| claim.term.next())
        }
    }

    /// The term that the standby `name`, which has this copy, may bid for. There is none unless the
    /// copy is of the present primary. Otherwise two coordinators that cannot see each other would
    /// take the lead from each other for ever.
    pub(crate) fn term_to_bid(
        &self,
        name: &AgentName,
        claim: Option<&LeaderClaim>,
    ) -> Option<Term> {
        let Some(claim) = claim.filter(|claim| claim.term >= self.term) else {
            return Some(self.term.next());
        };
        if claim.holder == *name {
            return Some(claim.term);
        }
        let is_copy_of_primary = claim.term == self.term && Some(&claim.holder) == self.leader();
        (is_copy_of_primary || Mutant::StaleCopyBids.is_active()).then(|| claim.term.next())
    }

    /// The witness has confirmed this coordinator in `term`.
    pub(crate) fn confirm(&mut self, term: Term) {
        self.term = term.max(self.term);
        self.failover.is_restored = false;
    }

    /// Starts the term that a standby has won, and returns the previous leader.
    pub(crate) fn take_over(&mut self, claim: LeaderClaim, now: Timestamp) -> Option<AgentName> {
        self.term = claim.term;
        self.failover.began_at = Some(now);
        self.failover.leader.replace(claim.holder)
    }

    /// Starts a term for a restored backup, above both its own term and `floor`.
    pub(crate) fn restart(&mut self, floor: Term, now: Timestamp) {
        self.term = self.term.max(floor).next();
        self.failover.began_at = Some(now);
        self.failover.is_restored = true;
    }
}

impl Fleet {
    /// The coordinators that do not lead.
    pub(crate) fn standbys(&self) -> impl Iterator<Item = &Member> {
        let leader = self.leadership.leader();
        self.members.iter().filter(move |member| {
            member.role == MemberRole::Standby && Some(&member.name) != leader
        })
    }

    /// Whether this primary is new, and some agents have yet to tell it what they have.
    pub(crate) fn awaits_agents(&self, cx: &Context) -> bool {
        let is_new =
            self.leadership.failover.began_at.is_some_and(|at| cx.is_within(at, RETURN_PERIOD));
        is_new && self.agents.iter().any(|agent| !agent.is_online)
    }
}
