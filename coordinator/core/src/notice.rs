//! What an issue should say of its ticket. It follows from the ticket's state alone, so no way out
//! of a build can leave a claim behind.

use agb_model::{AgentName, Cause, Commit, RunId, TicketId, Timestamp};
use serde::{Deserialize, Serialize};

use crate::ticket::State;
use crate::{Core, Delivery, Ticket};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    pub run: RunId,
    pub news: News,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum News {
    /// From its build to its pull request. `failure` is of the attempt before.
    Claimed {
        machine: AgentName,
        attempt: u32,
        failure: Option<String>,
    },
    Waiting {
        failure: Option<String>,
        until: Option<Timestamp>,
    },
    Opened {
        url: String,
        /// Its head, if agb has not checked that.
        #[serde(default)]
        unchecked: Option<Commit>,
    },
    Parked {
        reason: String,
        questions: Option<String>,
        work: Option<Commit>,
        /// Whether `reason` is its builder's question.
        is_asking: bool,
    },
    Ended {
        reason: String,
    },
}

impl Notice {
    pub fn claim(&self) -> Option<&AgentName> {
        match &self.news {
            News::Claimed { machine, .. } => Some(machine),
            _ => None,
        }
    }

    pub(crate) fn is_parked(&self) -> bool {
        matches!(self.news, News::Parked { .. })
    }
}

impl Core {
    /// The machine whose claim an issue shows.
    pub fn claim_on(&self, id: &TicketId) -> Option<&AgentName> {
        self.tickets.get(id)?.tracking.told.as_ref()?.claim()
    }

    /// `None` leaves the issue as it is.
    pub(crate) fn notice_for(&self, ticket: &Ticket) -> Option<Notice> {
        let tracking = &ticket.tracking;
        let (told, failure) = (tracking.told.as_ref(), tracking.failure.clone());
        if ticket.state == State::Joined {
            return self.notice_for_follower(ticket);
        }
        let ended = |reason: &str| News::Ended { reason: reason.to_owned() };
        let news = match (&ticket.state, &tracking.builder) {
            (State::Building { .. } | State::Candidate { .. }, Some((machine, _)))
                if self.goes_on(ticket) =>
            {
                News::Claimed { machine: machine.clone(), attempt: ticket.attempts, failure }
            }
            (State::Parked { reason } | State::Failed { reason }, _) => {
                let vague = ticket.feedback.as_ref().filter(|it| it.cause == Cause::TooVague);
                let questions = vague.map(|failure| failure.evidence.clone());
                let (work, is_asking) = (ticket.last_work.clone(), ticket.is_asking());
                News::Parked { reason: reason.clone(), questions, work, is_asking }
            }
            (State::Cancelled, _) => ended("it was cancelled"),
            _ if told.is_none() => return None,
            (State::Withdrawn { reason }, _) => ended(reason),
            (State::Delivered(Delivery::PullRequest(pull)), _) => {
                let lead = &self.tickets[&self.lead_of(&ticket.id)];
                let unchecked = lead.tracking.proposal.unchecked_head().cloned();
                News::Opened { url: pull.url.clone(), unchecked }
            }
            (State::Delivered(Delivery::Merged { .. }), _) => match &told?.news {
                // The forge shows the merge by itself.
                News::Opened { .. } => return None,
                _ => ended("its pull request was merged"),
            },
            (State::Backoff { until, .. }, _) => News::Waiting { failure, until: Some(*until) },
            // The end of a backoff is not worth a write.
            _ => match &told?.news {
                News::Waiting { failure: known, .. } if *known == failure => return None,
                _ => News::Waiting { failure, until: None },
            },
        };
        let run = tracking.builder.as_ref().map(|(_, run)| run).or(ticket.runs.keys().next())?;
        Some(Notice { run: run.clone(), news })
    }

    /// It is claimed when its lead is, and keeps its ready label if that one is parked.
    fn notice_for_follower(&self, ticket: &Ticket) -> Option<Notice> {
        let lead = Some(self.lead_of(&ticket.id)).filter(|lead| *lead != ticket.id)?;
        let notice = self.notice_for(&self.tickets[&lead]);
        let Notice { run, news } = notice.or(self.tickets[&lead].tracking.told.clone())?;
        let news = match news {
            News::Claimed { .. } | News::Waiting { .. } => news,
            _ => {
                let failure = format!("{}: {}", lead.cited(), self.standing(&lead).reason);
                News::Waiting { failure: Some(failure), until: None }
            }
        };
        Some(Notice { run, news })
    }

    /// Has the claims on a run's candidates looked at again, since the run has started or stopped.
    pub(crate) fn review_claims(&mut self, run: &RunId) {
        for id in self.tickets.candidates(run).cloned().collect::<Vec<_>>() {
            self.tickets.edit(&id, |_| {});
        }
    }
}
