//! A model owner, who submits and edits runs, stops them, cancels, drains and changes the settings.
//!
//! Two plans share a checkout, and a burn shares its issues with a run of one, and with scans.

use std::collections::BTreeSet;

use agb_model::settings::Settings;
use agb_model::{AgentName, Merge, Source, Tier, Usd};

use super::coordinator::Coordinator;
use super::dice::Dice;
use crate::explain::Unfit;
use crate::tests::fixtures::{self, drain, gates, run_id, secs};
use crate::tests::inputs::Inputs;
use crate::work::State;
use crate::{Input, Mode, Submission, Ticket};

/// A run as it stands in the owner's files.
struct Draft {
    source: Source,
    entries: Vec<String>,
    /// Counts the edits to the tickets' text.
    edition: u32,
}

pub(super) struct Owner {
    drafts: Vec<Draft>,
    agents: Vec<AgentName>,
}

pub(super) fn settings(dice: &mut Dice, dispatch: bool) -> Settings {
    let max_total = dice.roll(1..=6);
    let claude = dice.roll(1..=3);
    let local = dice.roll(0..=2);
    let processes = dice.roll(7..=12);
    let memory = dice.roll(2..=8);
    let small = dice.roll(0..=2);
    let base = dice.roll(1..=4);
    let project = fixtures::project(dispatch);
    fixtures::settings(&format!(
        r#"coordinator = {{ lease_ttl = "5s", scan_interval = "6s", max_total = {max_total} }}
           guards = {{ max_agent_processes = {processes}, max_memory_gb = {memory} }}
           providers.local = {{ command = ["local"], sub_agents = true }}
           pools.claude.cap = {claude}
           pools.local.cap = {local}
           pools.small = {{ provider = "claude", cap = {small} }}
           pipeline.breaker_cooldown = "10s"
           {project}
           tiers.frontier = ["claude"]
           quota = {{ interval = "8s", probe_timeout = "3s", bases.claude_gpt = {base} }}"#
    ))
}

impl Draft {
    fn new(source: Source, dice: &mut Dice) -> Self {
        let mut draft = Self { source, entries: Vec::new(), edition: 0 };
        draft.rewrite(dice);
        draft
    }

    /// Chooses the run's tickets, and the edges between them, again.
    fn rewrite(&mut self, dice: &mut Dice) {
        let numbers: Vec<_> = match self.source {
            Source::Plan(_) => (1..=5).filter(|_| dice.chance(75)).collect(),
            Source::Burn | Source::Scan => (1..=3).filter(|_| dice.chance(75)).collect(),
            Source::Issue(number) => vec![number],
        };
        let has_edges = matches!(self.source, Source::Plan(_));
        let entry = |number: &u64| {
            let needs =
                numbers.iter().filter(|&earlier| has_edges && earlier < number && dice.chance(25));
            let needs: Vec<_> = needs.map(u64::to_string).collect();
            format!("{number} in {} needs {}", dice.files::<Vec<_>>().join(" "), needs.join(" "))
        };
        self.entries = numbers.iter().map(entry).collect();
    }

    fn submission(&self) -> Submission {
        match &self.source {
            Source::Plan(file) => fixtures::plan(file.to_str().unwrap(), &self.entries),
            source => fixtures::issues(source.clone(), &self.entries),
        }
    }

    fn submit(&self, coordinator: &mut Coordinator, dice: &mut Dice) {
        let mut submission = self.submission();
        let spec = &mut submission.spec;
        spec.gates = gates(dice.pick(&["make test", "make test", "make test lint"]));
        spec.policy.rounds = dice.roll(1..=3);
        spec.policy.strikes = dice.roll(1..=3);
        spec.check_policy.plans = dice.chance(30);
        spec.check_policy.reviews = dice.roll(0..=1);
        spec.policy.landing_timeout = secs(10);
        spec.policy.hold_ttl = secs(30);
        spec.merge = dice.pick(&[Merge::Approved, Merge::Auto]);
        spec.policy.quota_timeout = secs(dice.pick(&[5, 50, 5000]));
        spec.policy.max_ticket_cost = dice.chance(15).then_some(Usd(3000));
        spec.max_parallel = dice.chance(30).then(|| dice.roll(1..=2));
        spec.max_in_project = dice.chance(20).then(|| dice.roll(1..=2));
        spec.caps.extend(dice.chance(30).then(|| ("claude".parse().unwrap(), 1)));

        let repository = coordinator.repositories.entry(spec.destination.repo_id()).or_default();
        for ticket in &mut submission.tickets {
            ticket.brief.body = format!("edition {}", self.edition);
            ticket.route.tier = dice.pick(&Tier::ALL);
            ticket.climbs = dice.chance(50);
            submission.delivered.extend(
                repository.delivery(&ticket.id).map(|delivery| (ticket.id.clone(), delivery)),
            );
        }
        if self.source == Source::Burn {
            coordinator.forge.tracker.mirror(&mut submission);
        }
        let core = &coordinator.driver.core;
        for spec in &submission.tickets {
            let has_stopped = |ticket: &Ticket| ticket.state().is_dead_end() || ticket.has_merged();
            let is_new_work =
                matches!(self.source, Source::Plan(_)) && core.work.tickets().is_edited(spec);
            if is_new_work || core.ticket(&spec.id).is_some_and(has_stopped) {
                coordinator.ledger.see_retry(core, &spec.id);
            }
        }
        let answer = coordinator.driver.core.submit(submission);
        coordinator.trace(("submit", &self.entries, self.edition, answer));
    }
}

fn give_consent(coordinator: &mut Coordinator) {
    let awaiting = coordinator.driver.core.tickets().filter_map(|ticket| match ticket.state() {
        State::AwaitingConsent { commit, .. } => Some((ticket.id.clone(), commit.clone())),
        _ => None,
    });
    for (ticket, commit) in awaiting.collect::<Vec<_>>() {
        coordinator.audit.see_consent(&commit);
        let answer = coordinator.driver.core.allow(&ticket, Some(commit));
        coordinator.trace(("allow", ticket, answer));
    }
}

/// Labels or retries each ticket that has stopped, if other work has to be built on its pull request.
fn revive_footings(coordinator: &mut Coordinator) {
    let lowers_that_are = |why| -> BTreeSet<_> {
        let waits = coordinator.driver.core.tickets().flat_map(|ticket| &ticket.hold.collision);
        let lowers = waits.flat_map(|wait| &wait.unready).filter(|lower| lower.why == why);
        lowers.map(|lower| lower.ticket.clone()).collect()
    };
    let [on_hold, stopped] = [Unfit::OnHold, Unfit::Stopped].map(lowers_that_are);
    for issue in on_hold.iter().filter_map(|ticket| ticket.issue_number()) {
        if coordinator.forge.tracker.issue(issue).ready.is_none() {
            coordinator.forge.tracker.label(issue);
        }
    }
    for ticket in stopped {
        let answer = coordinator.driver.core.retry(&ticket);
        coordinator.ledger.see_retry(&coordinator.driver.core, &ticket);
        coordinator.trace(("retry", ticket, answer));
    }
}

impl Owner {
    pub(super) fn new(agents: Vec<AgentName>, dice: &mut Dice) -> Self {
        let plan = |file: &str| Source::Plan(file.into());
        let sources = match dice.roll(0..=4) {
            0 | 1 => vec![plan("first.json")],
            2 => vec![plan("first.json"), plan("second.json")],
            3 => vec![Source::Burn, Source::Issue(1)],
            _ => vec![plan("first.json"), Source::Burn, Source::Issue(1)],
        };
        let drafts = sources.into_iter().map(|source| Draft::new(source, dice)).collect();
        Self { drafts, agents }
    }

    pub(super) fn submit_all(&self, coordinator: &mut Coordinator, dice: &mut Dice) {
        for draft in &self.drafts {
            draft.submit(coordinator, dice);
        }
    }

    pub(super) fn meddle(&mut self, coordinator: &mut Coordinator, dice: &mut Dice) {
        for repository in coordinator.repositories.values_mut() {
            repository.suffer_owner(dice);
        }
        let is_standing = coordinator.driver.core.cx.is_daemon;
        coordinator.forge.suffer_people(coordinator.driver.core.cx.is_daemon, dice);
        let chosen = dice.index(self.drafts.len());
        let draft = &mut self.drafts[chosen];
        if dice.chance(20) {
            draft.edition += u32::from(dice.chance(25));
            if dice.chance(25) {
                draft.rewrite(dice);
            }
            draft.submit(coordinator, dice);
        }

        if dice.chance(10) {
            give_consent(coordinator);
        }

        let core = &mut coordinator.driver.core;
        let agent = dice.chance(50).then(|| dice.pick(&self.agents));
        if dice.fault(8) {
            let run = run_id(&draft.submission().spec);
            core.stop_run(&run, "interrupted");
            coordinator.trace(("stop", run));
        } else if dice.fault(10) && core.tickets().next().is_some() {
            let ticket = dice.pick(&core.tickets().collect::<Vec<_>>()).id.clone();
            // The model forge cannot close a pull request.
            let can_close = core.ticket(&ticket).is_some_and(|own| core.pull_of(own).is_none());
            let answer = match can_close && dice.chance(50) {
                true => core.attempt(Input::Close { ticket: ticket.clone(), has_grace: true }),
                false => core.cancel_ticket(&ticket),
            };
            coordinator.trace(("cancel", ticket, answer));
        } else if dice.fault(10) && core.tickets().next().is_some() {
            let ticket = dice.pick(&core.tickets().collect::<Vec<_>>()).id.clone();
            // The model repository takes each ticket once.
            if coordinator
                .repositories
                .values()
                .all(|repository| repository.delivery(&ticket).is_none())
            {
                let answer = core.retry(&ticket);
                coordinator.ledger.see_retry(core, &core.lead_of(&ticket));
                coordinator.trace(("retry", ticket, answer));
            }
        } else if dice.fault(6) {
            let grace = dice.chance(70).then(|| secs(dice.roll(0..=5).into()));
            let drain = drain(agent.as_ref().map(AgentName::as_str), grace, dice.chance(25));
            let answer = core.drain(&drain);
            coordinator.trace((drain, answer));
        } else if dice.fault(3) {
            let answer = core.pause(agent.as_ref());
            coordinator.trace(("pause", agent, answer));
        } else if dice.fault(3) {
            let dispatch = is_standing && dice.chance(80);
            core.configure(settings(dice, dispatch));
            coordinator.trace("configure");
        } else if dice.chance(20) {
            let answer = core.resume(agent.as_ref());
            coordinator.trace(("resume", agent, answer));
        }
    }

    /// Does only what agb asks of a person: gives consent, ends pauses, and resumes runs that ended
    /// early.
    pub(super) fn tidy_up(&self, coordinator: &mut Coordinator, dice: &mut Dice) {
        give_consent(coordinator);
        revive_footings(coordinator);
        let core = &mut coordinator.driver.core;
        for agent in self.agents.iter().map(Some).chain([None]) {
            if core.mode(agent) == Some(Mode::Paused) {
                core.resume(agent).unwrap();
            }
        }
        let is_wanted =
            core.cx.is_daemon && core.tickets().any(|ticket| !ticket.state().is_settled());
        if is_wanted != core.settings().projects["shop"].dispatch {
            core.configure(settings(dice, is_wanted));
        }
        coordinator.forge.calm_down(dice);
        coordinator.repositories.values_mut().for_each(|repository| repository.pulls.mend_checks());
        for draft in &self.drafts {
            let core = &coordinator.driver.core;
            let run = core.runs().find(|run| run.spec.source == draft.source);
            let is_unfinished = |id| core.tickets_of(id).any(|ticket| !ticket.state().is_settled());
            if run.is_none_or(|run| run.state.has_ended() && is_unfinished(&run.id)) {
                draft.submit(coordinator, dice);
            }
        }
    }
}
