//! The model tracker behind a network: scans and posts take time, can fail, and are lost in a
//! crash.

use std::collections::VecDeque;

use agb_model::{Command, Intent, Merge, RepoId, TicketId, Usd};

use super::dice::Dice;
use crate::tests::fixtures::secs;
use crate::tests::inputs::Inputs;
use crate::tests::tracker::Tracker;
use crate::{Core, Output, PostFailure, ScanId, ScanReport, ScanResult};

#[derive(Default)]
pub(super) struct Forge {
    pub(super) tracker: Tracker,
    requests: VecDeque<Request>,
}

enum Request {
    Scan(RepoId, ScanId),
    Scanned(RepoId, ScanId, ScanReport, Option<Box<ScanResult>>),
    Post(TicketId),
    Posted(TicketId, u32, Option<PostFailure>),
}

impl Forge {
    pub(super) fn take(&mut self, output: &Output) {
        self.requests
            .extend(output.scans.iter().map(|(repo, id)| Request::Scan(repo.clone(), *id)));
        self.requests.extend(output.posts.iter().map(|(_, ticket)| Request::Post(ticket.clone())));
    }

    pub(super) fn crash(&mut self) {
        self.requests.clear();
    }

    pub(super) fn is_idle(&self) -> bool {
        self.requests.is_empty()
    }

    /// Takes some requests one step further, in any order.
    /// Before each scan, `show` puts the pull requests into the tracker.
    pub(super) fn serve(&mut self, core: &mut Core, show: impl Fn(&mut Tracker), dice: &mut Dice) {
        while !self.requests.is_empty() && dice.chance(75) {
            self.tracker.is_down = dice.fault(30);
            let next = match self.requests.remove(dice.index(self.requests.len())).unwrap() {
                Request::Scan(repo, id) => {
                    show(&mut self.tracker);
                    let (report, scan_result) = self.tracker.scan(core);
                    Request::Scanned(repo, id, report, scan_result.map(Box::new))
                }
                Request::Post(ticket) => {
                    let post = core.post(&ticket).unwrap();
                    Request::Posted(ticket, post.revision, self.tracker.take(post))
                }
                Request::Scanned(repo, id, report, scan_result) => {
                    core.finish_scan(&repo, id, report, scan_result.map(|boxed| *boxed));
                    continue;
                }
                Request::Posted(ticket, revision, failure) => {
                    core.finish_post(&ticket, revision, failure);
                    continue;
                }
            };
            self.requests.push_back(next);
        }
    }

    /// Acts as the maintainers, who label, hold, block, edit, discuss and cancel issues.
    pub(super) fn suffer_people(&mut self, is_daemon: bool, dice: &mut Dice) {
        let tracker = &mut self.tracker;
        let number = dice.roll(1..=4).into();
        let policy = &mut tracker.spec.policy;
        policy.backoff = Some(secs(2));
        policy.landing_timeout = secs(10);
        policy.hold_ttl = secs(30);
        policy.max_ticket_cost = Some(Usd(4000));
        match dice.roll(0..=40) {
            0..=5 => tracker.label(number),
            6 => tracker.issue(number).ready = None,
            7 => tracker.issue(number).is_held ^= true,
            8 => tracker.issue(number).is_blocked ^= true,
            9 => tracker.issue(number).body += "more",
            11 => tracker.issue(number).files = dice.files(),
            12 => tracker.spec.merge = dice.pick(&[Merge::Approved, Merge::Auto]),
            13 => tracker.commands.push((number, Command::Answer("Yes.".to_owned()))),
            10 => tracker.commands.push((number, Command::Cancel)),
            // A burn here has only some of the issues, and would leave a request on another unanswered.
            14 if is_daemon => {
                let intent = dice.pick(&[Intent::Comment, Intent::Question, Intent::Finding]);
                tracker.remarks.push((number, intent, "Hm.".to_owned()));
            }
            15 if is_daemon => tracker.commands.push((number, Command::Fix("Again.".to_owned()))),
            _ => {}
        }
    }

    /// Takes away every obstacle, and moves the base on.
    pub(super) fn calm_down(&mut self, dice: &mut Dice) {
        for issue in self.tracker.issues.values_mut() {
            issue.is_held = false;
            issue.is_blocked = false;
            issue.is_parked = false;
        }
        self.tracker.base = dice.pick(&["base", "later"]);
    }
}
