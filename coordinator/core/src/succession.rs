//! Who leads. The witness decides: it holds one claim, which is replaced by compare-and-swap. These
//! are the rules for reading it, and what a coordinator does when a term becomes its own.

use std::collections::BTreeSet;
use std::time::Duration;

use agb_model::{
    Address, AgentName, Commit, Destination, KeyId, MemberRole, Project, RepoId, Term, Timestamp,
};
use serde::{Deserialize, Serialize};

use crate::wait::Wait;
use crate::{Core, Member, Output, Refusal, Run, WantedName};

/// How long a new primary waits for all agents to say what they have, before it starts anything.
const GATHERING: Duration = Duration::from_secs(3);

/// What a witness holds.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LeaderClaim {
    pub term: Term,
    pub holder: AgentName,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Witness {
    pub url: String,
    /// The project whose credential opens it.
    pub project: Option<Project>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Succession {
    /// The primary's name. A fleet that never had a standby needs none.
    leader: Option<AgentName>,
    /// Fixed while there are standbys, since two witnesses would be none.
    witness: Option<Witness>,
    began_at: Option<Timestamp>,
    /// Whether it came from a backup, and so takes the lead from whoever has it.
    is_restored: bool,
}

impl Core {
    pub fn leader(&self) -> Option<&AgentName> {
        self.meta.succession.leader.as_ref()
    }

    pub fn witness(&self) -> Option<&Witness> {
        self.meta.succession.witness.as_ref()
    }

    /// The coordinators that do not lead.
    pub fn standbys(&self) -> impl Iterator<Item = &Member> {
        self.members
            .iter()
            .filter(|it| it.role == MemberRole::Standby && Some(&it.name) != self.leader())
    }

    pub fn coordinator_addresses(&self) -> Vec<Address> {
        self.members.iter().flat_map(|member| member.addresses.clone()).collect()
    }

    /// Makes this coordinator a member, under a name like `host` unless it is one, and the leader.
    pub fn take_seat(&mut self, key: KeyId, host: AgentName) -> Result<AgentName, Refusal> {
        if self.member(&key).is_none() {
            let name = self.free_name(WantedName::Like { host, own: None }, MemberRole::Standby)?;
            self.members.insert(Member::new(key.clone(), name, MemberRole::Standby, self.now));
        }
        let name = self.members[&key].name.clone();
        for id in self.runs.ids_where(|run| run.home.is_none()) {
            self.runs.get_mut(&id).into_iter().for_each(|run| run.home = Some(name.clone()));
        }
        self.meta.succession.leader = Some(name.clone());
        Ok(name)
    }

    pub fn set_witness(&mut self, witness: Option<Witness>) {
        self.meta.succession.witness = witness;
    }

    /// Says where a coordinator listens while it leads.
    pub fn locate(&mut self, name: &AgentName, addresses: Vec<Address>) {
        let moved = self.member_named(name).filter(|it| it.addresses != addresses).cloned();
        if let Some(member) = moved {
            self.members.insert(Member { addresses, ..member });
            self.brief_agents();
        }
    }

    /// For a primary: the term that the witness must show as its own, or `None` if another leads.
    pub fn term_to_hold(&self, claim: Option<&LeaderClaim>) -> Option<Term> {
        let own = self.meta.term;
        match claim {
            None => Some(own),
            Some(it) if Some(&it.holder) == self.leader() || it.term < own => {
                Some(own.max(it.term))
            }
            Some(it) => self.meta.succession.is_restored.then(|| it.term.next()),
        }
    }

    /// The witness has confirmed this coordinator in `term`.
    pub fn hold_term(&mut self, term: Term) {
        (self.meta.term, self.meta.succession.is_restored) = (term.max(self.meta.term), false);
    }

    /// For the copy that the standby `name` has: the term that it may bid for. There is none unless
    /// the copy is of the present primary, or two that cannot see each other would take turns for ever.
    pub fn term_to_bid(&self, name: &AgentName, claim: Option<&LeaderClaim>) -> Option<Term> {
        let own = self.meta.term;
        self.member_named(name)?;
        match claim {
            Some(it) if it.holder == *name && it.term >= own => Some(it.term),
            Some(it) if it.term >= own && (it.term, Some(&it.holder)) != (own, self.leader()) => {
                None
            }
            _ => Some(own.next()),
        }
    }

    /// Makes a standby's copy the state of a primary. Store what it returns, and load that.
    pub fn take_over(mut self, LeaderClaim { term, holder }: LeaderClaim) -> Output {
        let earlier = self.meta.succession.leader.replace(holder.clone());
        self.meta.scanner.is_paused = false;
        self.begin_term(term);
        // What has landed there meanwhile is read from the base, when the run is submitted.
        let is_back = |run: &Run| run.has_checkout() && !self.is_away(run) && earlier != run.home;
        for id in self.runs.ids_where(is_back) {
            self.stop_run(&id, "another coordinator has led since it began");
        }
        for id in self.runs.ids_where(|run| self.is_away(run)) {
            self.revoke_leases(|lease| lease.run == id, Duration::ZERO);
        }
        self.into_changes()
    }

    /// The same for a backup, whose term is to be above `floor` too.
    pub fn restart(mut self, floor: Term) -> Output {
        self.meta.succession.is_restored = true;
        self.begin_term(self.meta.term.max(floor).next());
        for id in self.runs.ids_where(|run| !run.follows_scans()) {
            self.stop_run(&id, "the store was restored from a backup");
        }
        self.into_changes()
    }

    /// The last primary may have done more than is known here. So nothing that it had begun is
    /// carried on, and no issue is built or published before a scan has seen it.
    fn begin_term(&mut self, term: Term) {
        (self.meta.term, self.meta.succession.began_at) = (term, Some(self.now));
        self.outbox.iter_volatile().for_each(|pending| pending.is_started = false);
        for repo in self.landings.ids_where(|_| true) {
            self.abandon_landing(&repo);
        }
        for id in self.outbox.ids_where(|pending| self.is_away(&self.runs[&pending.run])) {
            self.outbox.remove(&id);
        }
        for id in self.tickets.proposals().map(|it| it.id.clone()).collect::<Vec<_>>() {
            self.doubt_sight(&id);
        }
        for run in self.running_runs() {
            let repo = self.runs[&run].repo.clone();
            for id in self.tickets.unsettled(&run).cloned().collect::<Vec<_>>() {
                self.await_scan(&id, &repo);
            }
        }
    }

    fn into_changes(mut self) -> Output {
        self.collect_changes();
        self.output
    }

    /// Whether a run's repository is a checkout on another coordinator's machine.
    fn is_away(&self, run: &Run) -> bool {
        run.has_checkout() && run.home.as_ref() != self.leader()
    }

    /// Why a change of primary keeps a run from building and landing.
    pub(crate) fn wait_of_term(&self, run: &Run) -> Option<Wait> {
        if self.is_away(run) {
            return run.home.clone().map(Wait::Away);
        }
        let is_new = self.meta.succession.began_at.is_some_and(|at| self.is_within(at, GATHERING));
        (is_new && self.agents.iter().any(|agent| !agent.is_online)).then_some(Wait::Gathering)
    }

    /// The commits that a standby needs of each forge's repository, beside those that refs name.
    pub fn commits_in_use(&self) -> Vec<(RepoId, BTreeSet<Commit>)> {
        let on_forges = self.runs.iter().filter(|run| !run.has_checkout());
        let repos: BTreeSet<_> = on_forges.map(|run| &run.repo).collect();
        let of = |repo: &RepoId| {
            let own = self
                .tickets
                .proposals()
                .filter(|it| it.runs.keys().any(|run| self.runs[run].repo == *repo));
            let commits = own.flat_map(|it| it.tracking.proposal.commits().chain(&it.start));
            (repo.clone(), commits.cloned().collect())
        };
        repos.into_iter().map(of).collect()
    }
}

impl Run {
    fn has_checkout(&self) -> bool {
        matches!(self.spec.destination, Destination::Checkout { .. })
    }
}
