//! Converts a task's progress and its outcome.

use agb_model::text::one_line;
use agb_model::{Commit, Evidence, Failure, Miss, Outcome, OwnerQuestion, Progress, Session};

use super::{Malformed, mirror_enum, mirror_struct, required};
use crate::v1::{self, outcome::Kind};

mirror_struct!(GateRuns: whole, narrowed, baseline);
mirror_enum!(Stage: Planning, Building, Gating, Reviewing);
mirror_enum!(
    Cause: OutOfScope, Rails, EmptyDiff, ConflictMarkers, GateFailed, BuilderBlocked,
    BuilderQuestion, BuilderFailed, CallTimedOut, ProviderUnavailable, ProviderRefused, UsageLimit,
    Machine, LeaseLost, Revoked, Conflict, IntegrationFailed, PublishRefused,
    Protected, Secret, GateTimedOut, BaseRed, TestsWeakened, Untested,
    NotImproved, ReviewFindings, TooLargeToReview, NoAnswer, TooVague, Stale, FixWanted, Unfiltered,
    SubmoduleEdited, NeedsConsent, NothingToDo,
);

impl From<Progress> for v1::Progress {
    fn from(progress: Progress) -> Self {
        Self {
            revision: progress.revision,
            stage: v1::Stage::from(progress.stage).into(),
            round: progress.round,
            calls_asked: progress.calls_asked,
            calls_ended: progress.calls_ended,
            usage: Some(progress.usage.into()),
            miss: progress.miss.map(Into::into),
            session: progress.session.map(Into::into),
            checkpoint: progress.checkpoint.map(Into::into),
            rejection: progress.rejection,
            design: progress.design.map(Into::into),
            write_up: progress.write_up.map(|write_up| (*write_up).into()),
            evidence: progress.evidence.map(|evidence| (*evidence).into()),
            files: progress.files.into_iter().collect(),
            refused_hosts: progress.refused_hosts.into_iter().collect(),
            gate_runs: Some(progress.gate_runs.into()),
            lessons_given: progress.lessons_given.into_iter().collect(),
            lesson: progress.lesson.map(|advice| (*advice).into()),
        }
    }
}

impl TryFrom<v1::Progress> for Progress {
    type Error = Malformed;

    fn try_from(progress: v1::Progress) -> Result<Self, Malformed> {
        Ok(Self {
            revision: progress.revision,
            stage: progress.stage().try_into()?,
            round: progress.round,
            calls_asked: progress.calls_asked,
            calls_ended: progress.calls_ended,
            usage: progress.usage.unwrap_or_default().into(),
            miss: progress.miss.map(Miss::try_from).transpose()?,
            session: progress.session.map(Session::try_from).transpose()?,
            checkpoint: progress.checkpoint.map(Commit::try_from).transpose()?,
            rejection: progress.rejection.map(|text| one_line(&text, 500)),
            design: progress.design.map(Into::into),
            write_up: progress.write_up.map(|write_up| Box::new(write_up.into())),
            evidence: progress.evidence.map(Evidence::try_from).transpose()?.map(Box::new),
            files: progress.files.into_iter().take(Self::MAX_FILES).collect(),
            refused_hosts: (progress.refused_hosts.iter().take(Self::MAX_REFUSED_HOSTS))
                .map(|host| one_line(host, 300))
                .collect(),
            gate_runs: progress.gate_runs.unwrap_or_default().into(),
            lessons_given: progress.lessons_given.into_iter().take(Self::MAX_LESSONS).collect(),
            lesson: progress.lesson.map(|advice| Box::new(advice.into())),
        })
    }
}

impl From<Outcome> for v1::Outcome {
    fn from(outcome: Outcome) -> Self {
        let (kind, rescued, flaky_gates) = match outcome {
            Outcome::Candidate(commit) => (Kind::Candidate(commit.into()), None, Vec::new()),
            Outcome::Passed { platform, flaky_gates } => {
                (Kind::PassedOn(platform), None, flaky_gates)
            }
            Outcome::Failed { failure, rescued } => {
                (Kind::Failure(failure.into()), rescued, Vec::new())
            }
        };
        Self { kind: Some(kind), rescued: rescued.map(Into::into), flaky_gates }
    }
}

impl TryFrom<v1::Outcome> for Outcome {
    type Error = Malformed;

    fn try_from(outcome: v1::Outcome) -> Result<Self, Malformed> {
        Ok(match required(outcome.kind, "outcome")? {
            Kind::Candidate(commit) => Self::Candidate(commit.try_into()?),
            Kind::PassedOn(platform) => {
                Self::Passed { platform: one_line(&platform, 60), flaky_gates: outcome.flaky_gates }
            }
            Kind::Failure(failure) => Self::Failed {
                failure: failure.try_into()?,
                rescued: outcome.rescued.map(Commit::try_from).transpose()?,
            },
        })
    }
}

impl From<Failure> for v1::Failure {
    fn from(Failure { cause, summary, evidence, question }: Failure) -> Self {
        let (question, options) = question.map(|asked| (asked.text, asked.options)).unzip();
        let cause = v1::Cause::from(cause).into();
        Self { cause, summary, evidence, question, options: options.unwrap_or_default() }
    }
}

impl TryFrom<v1::Failure> for Failure {
    type Error = Malformed;

    fn try_from(failure: v1::Failure) -> Result<Self, Malformed> {
        let plain = Self::new(failure.cause().try_into()?, &failure.summary);
        let question =
            failure.question.map(|text| Box::new(OwnerQuestion::new(&text, failure.options)));
        Ok(Self { question, ..plain.with_evidence(&failure.evidence) })
    }
}
