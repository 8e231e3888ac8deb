//! What is true after every step, whatever led to it.
//!
//! Slots and caps are counted here from the leases, without the core's own counting.

use std::collections::BTreeSet;

use agb_model::{Bytes, Permit, Review, ToAgent};

use super::driver::Store;
use super::quota_rules::QuotaRules;
use crate::explain::{Collision, HoldKind, Reason};
use crate::fleet::LeaseState;
use crate::merge::{Purpose, QueueEntry, Step};
use crate::status;
use crate::table::Row;
use crate::work::State;
use crate::{Checks, Core, Effect, Lease, LeaseChange, Mode, Output, Record, RunState, Ticket};

/// Checks what a step hands out, against the store as it was before that step.
pub(super) fn check_output(core: &Core, output: &Output, before: &Store) {
    let (mut fence, mut seq) = match before.get("meta") {
        Some(Record::Meta(meta)) => (meta.last_fence, meta.last_event),
        _ => (0, 0),
    };
    for event in &output.events {
        assert_eq!(event.seq, core.term().next_after(seq), "the lease stream has a gap");
        seq = event.seq;
        if event.change == LeaseChange::Granted {
            assert!(event.fence.0 > fence, "a fence did not rise");
            fence = event.fence.0;
        }
    }

    let stored = |key: &str| match output.changes.iter().find(|change| change.key == key) {
        Some(change) => change.record.as_ref(),
        None => before.get(key),
    };
    let rules = QuotaRules { settings: core.settings(), now: core.cx.now, stored: &stored };
    let mut probed = BTreeSet::new();
    for (to, message) in &output.messages {
        match message {
            ToAgent::Grant { task, .. } => check_grant(core, &core.fleet.leases()[&task.id]),
            ToAgent::Probe { callee, .. } => {
                let login = (&core.fleet.agents()[to].account, &callee.provider.name);
                assert!(probed.insert(login), "{login:?} is probed twice at once");
            }
            ToAgent::Permit { task, permit } => {
                let is_repeat = matches!(before.get(&format!("lease/{task}")),
                    Some(Record::Lease(lease)) if lease.permit.as_ref() == Some(permit));
                if !is_repeat {
                    check_permit(core, &core.fleet.leases()[task], permit, &rules);
                    check_holds(core, &core.fleet.leases()[task], before);
                }
            }
            _ => {}
        }
    }

    for run in &output.ended_runs {
        let is_settled = core.tickets_of(run).all(|ticket| ticket.state().is_settled());
        let is_finished = core.work.runs()[run].state == RunState::Finished;
        assert!(
            is_finished == is_settled || core.work.runs()[run].is_burn(),
            "{run} ended wrongly"
        );
    }
}

fn count(core: &Core, matches: impl Fn(&Lease) -> bool) -> u32 {
    core.live_leases().filter(|lease| matches(lease)).count().try_into().unwrap()
}

fn check_grant(core: &Core, lease: &Lease) {
    let agent = &core.fleet.agents()[&lease.agent];
    assert!(agent.is_online && agent.mode == Mode::Active, "{} may get no work", agent.name);
    check_guards(core, lease);
    let is_alike = |other: &Lease| {
        (other.is_build(), other.is_on_credit) == (lease.is_build(), lease.is_on_credit)
    };
    let alike = count(core, |other| other.agent == lease.agent && is_alike(other));
    if !lease.is_build() {
        return assert_eq!(alike, 1, "a grant exceeds the check slot");
    }
    let slots = if lease.is_on_credit { agent.credit().unwrap().slots } else { agent.slots };
    assert!(alike <= slots, "a grant exceeds the slots of {}", agent.name);
    assert!(
        core.fleet.mode() == Mode::Active && core.work.runs().is_running(&lease.run),
        "a build out of turn"
    );
    assert!(
        !core.work.tickets()[&lease.ticket].is_barred_from(&lease.run),
        "a barred ticket starts"
    );

    check_footing(core, lease);

    let max_total = core.cx.settings.coordinator.max_total.map_or(u32::MAX, u32::from);
    assert!(lease.is_on_credit || count(core, is_alike) <= max_total, "a grant exceeds max_total");
    let max_parallel = core.work.runs()[&lease.run].spec.max_parallel.unwrap_or(u32::MAX);
    let in_run = count(core, |other| other.is_build() && other.run == lease.run);
    assert!(in_run <= max_parallel, "a grant exceeds max_parallel");
}

/// Nothing is built on a pull request that was last seen with an objection or a failed check.
fn check_footing(core: &Core, lease: &Lease) {
    for layer in core.layers_under(&lease.ticket) {
        let lower = &layer.pull.ticket;
        let seen = core.work.tickets()[lower].issue.pull_state.snapshot.as_ref().unwrap();
        let objects =
            |review: &Review| !review.approves && review.commit == Some(seen.head.clone());
        assert!(
            !seen.reviews.iter().any(objects) && !matches!(seen.checks, Checks::Failed { .. }),
            "{} is built on {lower}, which is in trouble",
            lease.ticket
        );
    }
}

fn check_guards(core: &Core, granted: &Lease) {
    let machine = core.fleet.agents()[&granted.agent].machine.as_ref().unwrap();
    let guards = machine.guards.over(core.cx.settings.guards);
    let is_short = machine.headroom.disk_free.is_some_and(|free| free < guards.min_disk());
    assert!(!is_short, "a grant on a full disk");
    // A later grant of this step may have been weighed by another run's rules.
    let jobs = || {
        core.live_leases()
            .filter(|other| other.agent == granted.agent && other.fence <= granted.fence)
    };
    let memory: Bytes = jobs().map(|job| job.weight.memory).sum();
    assert!(memory <= guards.max_memory(), "a grant exceeds the memory ceiling");
    let run = &core.work.runs()[&granted.run];
    if granted.is_build() {
        let others = run.spec.assumed_processes.or(machine.headroom.other_coding_processes());
        let peak = others.unwrap() + jobs().map(|job| job.weight.processes).sum::<u32>();
        assert!(peak <= guards.max_agent_processes(), "a grant exceeds the process limit");
        let is_sibling = |other: &Lease| {
            core.work.runs()[&other.run].repo == run.repo && other.fence <= granted.fence
        };
        let max = run.spec.max_in_project.unwrap_or(u32::MAX);
        assert!(
            granted.is_on_credit
                || count(core, |other| other.is_build()
                    && !other.is_on_credit
                    && is_sibling(other))
                    <= max,
            "a grant exceeds its project's cap"
        );
    }
}

fn check_permit(core: &Core, lease: &Lease, permit: &Permit, rules: &QuotaRules) {
    let pool = core.cx.pools.named(permit.callee.pool.as_str()).unwrap();
    let is_in_pool =
        |lease: &Lease| lease.open_permit().is_some_and(|permit| permit.callee.pool == pool.name);
    let cap = core.work.runs()[&lease.run].spec.caps.get(&pool.name).copied().unwrap_or(u32::MAX);
    let in_run = count(core, |other| is_in_pool(other) && other.run == lease.run);
    assert!(in_run <= cap, "a permit exceeds its run's cap on {}", pool.name);
    if permit.is_on_credit {
        let standing = core.credit_of(&core.fleet.agents()[&lease.agent]).unwrap();
        return assert!(
            lease.is_on_credit && standing.reason.is_none(),
            "a permit on closed credit"
        );
    }

    let account = &core.fleet.agents()[&lease.agent].account;
    let is_of_account =
        |other: &Lease| other.quota_key.as_ref().is_some_and(|draw| draw.account == *account);
    let in_pool = count(core, |other| is_in_pool(other) && is_of_account(other));
    assert!(in_pool <= pool.cap, "a permit exceeds the cap of {}", pool.name);
    let allowed = rules.allowed(account, &permit.callee.provider, &pool.family);
    assert!(allowed.calls > 0, "a permit on depleted quota");
    assert!(allowed.is_read, "a permit on unread quota");
    assert!(
        allowed.is_fresh || lease.progress.revision > 0,
        "a build starts on a stale or failed reading"
    );
    let in_family =
        count(core, |other| other.open_permit().is_some() && other.quota_key == lease.quota_key);
    assert!(in_family <= allowed.calls, "a permit exceeds the cap of the family {}", pool.family);
}

/// A ticket's first builder gets no file that an earlier build has named.
fn check_holds(core: &Core, lease: &Lease, before: &Store) {
    let is_first = |lease: &Lease| {
        let stored = before.get(&format!("ticket/{}", lease.ticket));
        let ticket = &core.work.tickets()[&lease.ticket];
        !matches!(stored, Some(Record::Ticket(earlier)) if earlier.hold.has_built)
            && ticket.hold.has_built
            && !(ticket.hold.is_admitted || core.work.tickets().spec(&ticket.id).is_urgent)
            && ticket.issue.pull.is_none()
            && core.work.runs()[&lease.run].spec.policy.holds
    };
    let files = |lease: &Lease| -> BTreeSet<_> {
        let planned =
            core.work.tickets()[&lease.ticket].design.iter().flat_map(|design| &design.files);
        core.work.tickets().spec(&lease.ticket).files.iter().chain(planned).cloned().collect()
    };
    let others = core.live_leases().filter(|other| other.is_working() && other.fence < lease.fence);
    for other in others
        .filter(|other| core.work.runs()[&other.run].repo == core.work.runs()[&lease.run].repo)
    {
        let is_apart = !core.work.tickets()[&other.ticket].hold.has_built
            || files(lease).is_disjoint(&files(other));
        assert!(is_apart || !is_first(lease), "{} builds on held files", lease.ticket);
    }
}

pub(super) fn check_state(core: &Core) {
    check_leases(core);
    check_tickets(core);
    check_queues(core);
    check_landings(core);
}

fn check_leases(core: &Core) {
    let mut leased = BTreeSet::new();
    for Lease { ticket, run, .. } in core.live_leases() {
        assert!(leased.insert(ticket), "{ticket} has two live leases");
        assert!(core.work.runs().is_active(run), "{run} has ended with a live lease");
    }
    for lease in core.live_leases().filter(|lease| lease.state == LeaseState::Held) {
        let is_wanted = if lease.is_build() {
            *core.work.tickets()[&lease.ticket].state() == State::Building { task: lease.task }
        } else {
            let landing = core.merge.landings().get(&core.work.runs()[&lease.run].repo);
            landing.is_some_and(|landing| landing.awaits_check(lease.task))
        };
        assert!(
            is_wanted && core.work.runs().is_running(&lease.run),
            "nothing waits for {lease:?}"
        );
    }
}

fn check_tickets(core: &Core) {
    for ticket in core.tickets() {
        let id = &ticket.id;
        assert!(!ticket.runs.is_empty(), "{id} is in no run");
        let needs: Vec<_> = core.work.tickets().unmet_needs(id).collect();
        match ticket.state() {
            State::Waiting => {
                let may_merge = |need: &&_| !core.work.tickets()[*need].state().is_dead_end();
                assert!(!needs.is_empty() && needs.iter().all(may_merge), "{id} waits in vain");
            }
            State::Building { task } => {
                assert!(core.fleet.leases()[task].is_live(), "{id} has no lease")
            }
            _ => {}
        }
        let lead = &core.work.tickets()[&core.lead_of(id)];
        assert!(*ticket.state() != State::Joined || lead.id != *id, "{id} follows nobody");
        if let Some(Collision { holder, kind, .. }) = &ticket.hold.collision
            && *kind != HoldKind::Footing
        {
            let is_held = core.work.tickets().get(holder).is_some_and(Ticket::may_hold);
            assert!(
                is_held || core.work.runs().running_ids().is_empty(),
                "{id} waits for a hold that is gone"
            );
        }
        let is_at_work = matches!(lead.state(), State::Building { .. } | State::Candidate { .. });
        assert!(is_at_work || core.claim_on(id).is_none(), "{id} is still claimed");
        let has_started = *ticket.state() != State::Waiting && !ticket.state().is_settled();
        assert!(!has_started || needs.is_empty(), "{id} went ahead of {needs:?}");
        let (_, reason) = status::explain(id, &core.schedule, core.env());
        assert!(!matches!(reason, Reason::ReadyToStart), "{id} waits with no reason");
    }
}

fn check_queues(core: &Core) {
    for run in core.runs().map(|run| &run.id) {
        let mut members: Vec<_> =
            core.tickets().filter(|ticket| ticket.runs.contains_key(run)).collect();
        members.sort_by_key(|ticket| ticket.runs[run]);
        let having = |matches: fn(&State) -> bool| {
            members.iter().filter(move |ticket| matches(ticket.state())).map(|ticket| &ticket.id)
        };
        let unbarred = |id: &&_| !core.work.tickets()[*id].is_barred_from(run);
        assert!(core.work.tickets().members(run).eq(having(|_| true)));
        assert!(core.work.tickets().unsettled(run).eq(having(|state| !state.is_settled())));
        let candidates = having(|state| matches!(state, State::Candidate { .. })).filter(unbarred);
        assert!(core.work.tickets().candidates(run).eq(candidates));
        let first_ready = having(|state| *state == State::Ready)
            .filter(|id| core.work.tickets()[*id].hold.collision.is_none())
            .filter(unbarred)
            .min_by_key(|id| core.work.tickets()[*id].hold.is_deferred);
        assert_eq!(core.work.tickets().frontier_heads(run).first(), first_ready);
        assert!(
            core.foreground(run).is_sorted_by(|a, b| (a.runs[run], &a.id) < (b.runs[run], &b.id))
        );
    }
}

fn check_landings(core: &Core) {
    for landing in core.merge.landings().iter() {
        assert!(core.work.runs().is_active(&landing.run), "{landing:?} outlives its run");
        for QueueEntry { ticket, candidate, .. } in landing.entries() {
            match (core.work.tickets()[ticket].state(), landing.purpose) {
                (State::Candidate { commit }, Purpose::Publish) if commit == candidate => {}
                (State::Delivered(_), Purpose::Merge | Purpose::Rebase | Purpose::Audit) => {}
                (state, _) => panic!("{ticket} is {state:?} in {landing:?}"),
            }
        }
        let is_under_way = match &landing.step {
            Step::Composing(effect) | Step::Delivering(effect) => {
                core.merge.outbox().get(*effect).is_some()
            }
            Step::Checking {} => !landing.awaits_agent() || landing.wait.is_some(),
        };
        assert!(is_under_way, "{landing:?} waits for nothing");
        let has_lease = |task| core.fleet.leases().get(task).is_some_and(Lease::is_live);
        assert!(landing.batch.tasks().values().all(has_lease), "{landing:?} has lost a check");
    }
    for pending in core.merge.outbox().iter() {
        let effect = core.effect_input(pending.id()).map(|job| job.effect);
        let is_awaited = core.merge.awaits(&core.work.runs()[&pending.run].repo, pending.id());
        let needs_no_landing = matches!(
            effect,
            None | Some(
                Effect::Quarantine { .. } | Effect::FileLeftovers { .. } | Effect::TidyUp { .. }
            )
        );
        assert!(is_awaited || needs_no_landing, "no landing waits for {pending:?}");
    }
}
