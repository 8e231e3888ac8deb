//! Converts a task and its parts.

use std::time::Duration;

use agb_model::{
    Brief, Build, Check, Commit, Consent, Failure, Fence, Gate, Gates, Session, Task, TaskId, Work,
};

use super::{Malformed, convert_all, into_all, millis, mirror_struct, required};
use crate::v1::{self, grant};

mirror_struct!(StartKind: is_accepted, is_fix_round, has_others_commits);
mirror_struct!(SetUpStep: command, creates, inputs);
mirror_struct!(CheckPolicy: plans, reviews, is_for_tracker, needs_improvement, test_paths, code_paths, allow_secrets, generator, generated, keep, max_added_mb, local_filters, secrets, hosts, has_open_network, fix, infers_fix, screenshot);
mirror_struct!(Waivers: skips_planner, is_neutral, changes_tests, changes_gates, needs_proof);

impl From<Brief> for v1::Brief {
    fn from(Brief { name, title, body, comments, scope, rails, target: _ }: Brief) -> Self {
        let comments = comments.into_iter().map(Into::into).collect();
        Self { name, title, body, comments, scope, rails }
    }
}

impl From<v1::Brief> for Brief {
    fn from(v1::Brief { name, title, body, comments, scope, rails }: v1::Brief) -> Self {
        let comments = comments.into_iter().map(Into::into).collect();
        Self { name, title, body, comments, scope, rails, target: None }
    }
}

impl From<Gate> for v1::Gate {
    fn from(Gate { name, command, dir, timeout, parser, report, has_network }: Gate) -> Self {
        let timeout_ms = millis(timeout);
        let parser = parser.into();
        Self { name, command, dir, timeout_ms, parser, report, has_network }
    }
}

impl TryFrom<v1::Gate> for Gate {
    type Error = Malformed;

    fn try_from(gate: v1::Gate) -> Result<Self, Malformed> {
        let v1::Gate { name, command, dir, timeout_ms, parser, report, has_network } = gate;
        let parser = required(parser.known(), "parser")?;
        let timeout = Duration::from_millis(timeout_ms);
        Ok(Self { name, command, dir, timeout, parser, report, has_network })
    }
}

impl v1::Grant {
    pub(super) fn new(fence: Fence, task: Task) -> Self {
        Self {
            task: task.id.0,
            fence: fence.0,
            repo: task.repo.into(),
            slug: task.slug.into(),
            run: task.run,
            ticket: task.ticket,
            set_up: task.set_up.into_iter().map(Into::into).collect(),
            gates: task.gates.0.into_iter().map(Into::into).collect(),
            check_policy: Some(task.check_policy.into()),
            work: Some(match task.work {
                Work::Build(build) => grant::Work::Build((*build).into()),
                Work::Check(check) => grant::Work::Check(v1::Check {
                    commit: check.commit.into(),
                    base: check.base.into(),
                    batch: check.batch,
                }),
            }),
        }
    }
}

impl TryFrom<v1::Grant> for Task {
    type Error = Malformed;

    fn try_from(grant: v1::Grant) -> Result<Self, Malformed> {
        Ok(Self {
            id: TaskId(grant.task),
            repo: grant.repo.try_into()?,
            slug: grant.slug.try_into()?,
            run: grant.run,
            ticket: grant.ticket,
            set_up: grant.set_up.into_iter().map(Into::into).collect(),
            gates: Gates(convert_all(grant.gates)?),
            check_policy: required(grant.check_policy, "check_policy")?.into(),
            work: match required(grant.work, "work")? {
                grant::Work::Build(build) => Work::Build(Box::new(build.try_into()?)),
                grant::Work::Check(check) => Work::Check(Check {
                    commit: check.commit.try_into()?,
                    base: check.base.try_into()?,
                    batch: check.batch,
                }),
            },
        })
    }
}

impl From<Build> for v1::Build {
    fn from(build: Build) -> Self {
        Self {
            clump: build.clump.into_iter().map(Into::into).collect(),
            attempt: build.attempt,
            start: build.start.map(Into::into),
            start_kind: Some(build.start_kind.into()),
            write_up: Some(build.write_up.into()),
            points: into_all(build.points),
            left_out: build.left_out,
            consent: build.consent.map(Into::into),
            feedback: build.feedback.map(Into::into),
            session: build.session.map(Into::into),
            rounds: build.rounds,
            waivers: Some(build.waivers.into()),
            needs_design: build.needs_design,
            has_tickets_waiting: build.has_tickets_waiting,
            has_outside_text: build.has_outside_text,
            design: build.design.map(Into::into),
            call_timeout_ms: millis(build.call_timeout),
        }
    }
}

impl TryFrom<v1::Build> for Build {
    type Error = Malformed;

    fn try_from(build: v1::Build) -> Result<Self, Malformed> {
        required(build.clump.first(), "tickets")?;
        Ok(Self {
            clump: build.clump.into_iter().map(Into::into).collect(),
            attempt: build.attempt,
            start: build.start.map(Commit::try_from).transpose()?,
            start_kind: build.start_kind.unwrap_or_default().into(),
            write_up: build.write_up.unwrap_or_default().into(),
            points: into_all(build.points),
            left_out: build.left_out,
            consent: build.consent.map(Consent::try_from).transpose()?,
            feedback: build.feedback.map(Failure::try_from).transpose()?,
            session: build.session.map(Session::try_from).transpose()?,
            rounds: build.rounds,
            waivers: build.waivers.unwrap_or_default().into(),
            needs_design: build.needs_design,
            has_tickets_waiting: build.has_tickets_waiting,
            has_outside_text: build.has_outside_text,
            design: build.design.map(Into::into),
            call_timeout: Duration::from_millis(build.call_timeout_ms),
        })
    }
}
