//! Tasks.

use std::time::Duration;

use agb_model::{Build, Check, Commit, Failure, Fence, Gate, Gates, Session, Task, TaskId, Work};

use super::{Malformed, millis, mirror_struct, required};
use crate::v1::{self, grant};

mirror_struct!(Brief: name, title, body, scope, rails);
mirror_struct!(SetUpStep: command, creates, inputs);

impl v1::Grant {
    pub(super) fn new(fence: Fence, task: Task) -> Self {
        let gate = |Gate { name, command, timeout }| v1::Gate {
            name,
            command,
            timeout_ms: millis(timeout),
        };
        Self {
            task: task.id.0,
            fence: fence.0,
            repo: task.repo.into(),
            slug: task.slug.into(),
            set_up: task.set_up.into_iter().map(Into::into).collect(),
            gates: task.gates.0.into_iter().map(gate).collect(),
            work: Some(match task.work {
                Work::Build(build) => grant::Work::Build((*build).into()),
                Work::Check(check) => grant::Work::Check(v1::Check { commit: check.commit.into() }),
            }),
        }
    }
}

impl TryFrom<v1::Grant> for Task {
    type Error = Malformed;

    fn try_from(grant: v1::Grant) -> Result<Self, Malformed> {
        let gate = |v1::Gate { name, command, timeout_ms }| Gate {
            name,
            command,
            timeout: Duration::from_millis(timeout_ms),
        };
        Ok(Self {
            id: TaskId(grant.task),
            repo: grant.repo.try_into()?,
            slug: grant.slug.try_into()?,
            set_up: grant.set_up.into_iter().map(Into::into).collect(),
            gates: Gates(grant.gates.into_iter().map(gate).collect()),
            work: match required(grant.work, "work")? {
                grant::Work::Build(build) => Work::Build(Box::new(build.try_into()?)),
                grant::Work::Check(check) => {
                    Work::Check(Check { commit: check.commit.try_into()? })
                }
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
            feedback: build.feedback.map(Into::into),
            session: build.session.map(Into::into),
            rounds: build.rounds,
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
            feedback: build.feedback.map(Failure::try_from).transpose()?,
            session: build.session.map(Session::try_from).transpose()?,
            rounds: build.rounds,
            call_timeout: Duration::from_millis(build.call_timeout_ms),
        })
    }
}
