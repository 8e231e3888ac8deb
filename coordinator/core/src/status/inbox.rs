//! What waits for the owner, in the order that frees the most work.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use agb_model::{DAY, TicketId};

use super::{attention_for, stoppages};
use crate::explain::{Attention, Digest, DigestItem};
use crate::schedule::{Env, Schedule};
use crate::work::{State, Ticket, Tickets};

pub struct Inbox<'a> {
    pub items: Vec<InboxItem<'a>>,
    /// The stopped and the waiting tickets that hold up others, each with how many, the most first.
    pub hold_ups: Vec<(&'a TicketId, usize)>,
}

pub struct InboxItem<'a> {
    pub ticket: &'a Ticket,
    pub attention: Attention,
    /// How many tickets wait for it, directly or not.
    pub frees: usize,
    /// One ticket of its stack, and the same for all the others in that.
    pub stack: Option<&'a TicketId>,
}

/// A stack stays together, lowest first, and stands where its most urgent pull request would.
pub(crate) fn inbox(env: Env<'_>) -> Inbox<'_> {
    let tickets = env.work.tickets();
    let mut dependents = Dependents::new(tickets);
    let stacks = stacks(tickets);
    let mut items = Vec::new();
    let mut hold_ups = Vec::new();
    for ticket in tickets.iter() {
        let attention = attention_for(ticket, env);
        let has_stopped = ticket.state().is_dead_end() && ticket.blocked_by().is_none();
        if attention.is_none() && !has_stopped {
            continue;
        }
        let frees = dependents.count(&ticket.id);
        // A pull request that rests on another is held up itself.
        if frees > 0 && (has_stopped || tickets.rests_on(&ticket.id).is_empty()) {
            hold_ups.push((&ticket.id, frees));
        }
        let stack = stacks.get(&ticket.id).copied();
        items.extend(attention.map(|attention| InboxItem { ticket, attention, frees, stack }));
    }
    hold_ups.sort_by_key(|&(_, count)| Reverse(count));

    let group_of = |item: &InboxItem| item.stack.unwrap_or(&item.ticket.id).clone();
    let mut places = BTreeMap::new();
    for item in &items {
        let own = (Reverse(item.frees), item.attention.rank());
        let place = places.entry(group_of(item)).or_insert(own);
        *place = own.min(*place);
    }
    // Going down from each top, the deepest first, keeps the pull requests of one chain together.
    let mut tops: Vec<_> = stacks.keys().copied().collect();
    tops.sort_by_cached_key(|id| Reverse(tickets.stack_under([*id]).len()));
    let heights: BTreeMap<_, _> =
        tickets.stack_under(tops).into_iter().map(|ticket| &ticket.id).zip(0..).collect();
    items.sort_by_cached_key(|item| {
        let group = group_of(item);
        (places[&group], group, heights.get(&item.ticket.id).copied())
    });
    Inbox { items, hold_ups }
}

pub(crate) fn digest<'a>(schedule: &Schedule, env: Env<'a>) -> Digest<'a> {
    let tickets = env.work.tickets();
    let item = |InboxItem { ticket, attention, .. }: InboxItem<'a>| DigestItem {
        id: &ticket.id,
        title: &tickets.spec(&ticket.id).brief.title,
        attention,
    };
    let has_just_landed = |ticket: &&Ticket| {
        ticket.has_merged() && ticket.stage_times.since.is_some_and(|at| env.cx.is_within(at, DAY))
    };
    Digest {
        items: inbox(env).items.into_iter().map(item).collect(),
        landed: tickets.iter().filter(has_just_landed).count(),
        problem: stoppages(schedule, env).first().map(ToString::to_string),
    }
}

/// Maps each open pull request that rests on another, or has another on it, to one of their stack.
fn stacks(tickets: &Tickets) -> BTreeMap<&TicketId, &TicketId> {
    let mut stacks = BTreeMap::new();
    for upper in tickets.with_pulls().map(|ticket| &ticket.id) {
        for lower in tickets.rests_on(upper) {
            let kept = *stacks.entry(lower).or_insert(lower);
            let joining = *stacks.entry(upper).or_insert(upper);
            stacks.values_mut().filter(|stack| **stack == joining).for_each(|stack| *stack = kept);
        }
    }
    stacks
}

/// Which tickets wait for which. The tickets that a count reaches get numbers, so that counting
/// from many tickets over one large plan stays cheap.
struct Dependents<'a> {
    tickets: &'a Tickets,
    /// The issues that each issue blocks, and the pull requests that rest on its own.
    issues: BTreeMap<&'a TicketId, Vec<&'a TicketId>>,
    numbers: BTreeMap<&'a TicketId, usize>,
    nodes: Vec<Node<'a>>,
}

struct Node<'a> {
    id: &'a TicketId,
    /// This is `None` until a count has come here.
    waiting: Option<Vec<usize>>,
    /// The node whose count has come here last.
    counted_for: Option<usize>,
}

impl<'a> Dependents<'a> {
    fn new(tickets: &'a Tickets) -> Self {
        let mut issues = BTreeMap::<_, Vec<_>>::new();
        for ticket in tickets.iter().filter(|ticket| is_waiting(ticket)) {
            for earlier in ticket.issue.blockers.iter().chain(&ticket.issue.pull_state.lowers) {
                issues.entry(tickets.lead_of(earlier)).or_default().push(&ticket.id);
            }
        }
        Self { tickets, issues, numbers: BTreeMap::new(), nodes: Vec::new() }
    }

    fn count(&mut self, id: &'a TicketId) -> usize {
        let root = self.number(id);
        self.nodes[root].counted_for = Some(root);
        let mut unvisited = vec![root];
        let mut count = 0;
        while let Some(node) = unvisited.pop() {
            let waiting = self.nodes[node].waiting.take().unwrap_or_else(|| self.waiting_for(node));
            for &next in &waiting {
                if self.nodes[next].counted_for.replace(root) != Some(root) {
                    count += 1;
                    unvisited.push(next);
                }
            }
            self.nodes[node].waiting = Some(waiting);
        }
        count
    }

    fn waiting_for(&mut self, node: usize) -> Vec<usize> {
        let (tickets, id) = (self.tickets, self.nodes[node].id);
        let issues = self.issues.get(id).cloned().unwrap_or_default();
        let all = tickets.successors_of(id).chain(tickets.waiters_of(id)).chain(issues);
        all.filter(|id| is_waiting(&tickets[id])).map(|id| self.number(id)).collect()
    }

    fn number(&mut self, id: &'a TicketId) -> usize {
        *self.numbers.entry(id).or_insert_with(|| {
            self.nodes.push(Node { id, waiting: None, counted_for: None });
            self.nodes.len() - 1
        })
    }
}

/// Whether a ticket is still meant to land.
fn is_waiting(ticket: &Ticket) -> bool {
    !ticket.is_done() && !matches!(ticket.state(), State::Cancelled | State::Withdrawn { .. })
}
