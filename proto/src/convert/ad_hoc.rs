//! Converts ad-hoc tasks and their results.

use std::time::Duration;

use agb_model::{
    AdHocId, AdHocResult, AdHocTask, CheckoutSetup, Diagnosis, FromAgent, GateCheck, Gates, Grade,
    Question, Reply, Revision,
};

use super::{Malformed, convert_all, into_all, millis, required};
use crate::v1;
use crate::v1::ad_hoc_task::Work;
use crate::v1::reply::Answer;

impl v1::AdHocTask {
    pub(super) fn new(id: AdHocId, ad_hoc: AdHocTask) -> Self {
        let work = match ad_hoc {
            AdHocTask::Calls { callee, question, width } => Work::Calls(v1::Calls {
                callee: Some(callee.into()),
                width,
                topic: question.topic.into(),
                subject: question.subject,
                prompt: question.prompt,
                revision: question.revision.map(Into::into),
                time_limit_ms: millis(question.time_limit),
                set_up: into_all(question.checkout_setup.set_up),
                gates: into_all(question.checkout_setup.gates.0),
                check_policy: Some(question.checkout_setup.check_policy.into()),
            }),
            AdHocTask::MachineCheck(providers) => {
                Work::MachineCheck(v1::MachineCheck { providers: into_all(providers) })
            }
            AdHocTask::GateCheck(GateCheck { revision, set_up, gates, check_policy }) => {
                let revision = Some(revision.into());
                Work::GateCheck(v1::GateCheck {
                    revision,
                    set_up: into_all(set_up),
                    gates: into_all(gates.0),
                    check_policy: Some(check_policy.into()),
                })
            }
        };
        Self { id: id.0, work: Some(work) }
    }
}

impl TryFrom<v1::AdHocTask> for AdHocTask {
    type Error = Malformed;

    fn try_from(ad_hoc: v1::AdHocTask) -> Result<Self, Malformed> {
        Ok(match required(ad_hoc.work, "work")? {
            Work::Calls(calls) => Self::Calls {
                callee: required(calls.callee, "callee")?.try_into()?,
                width: calls.width,
                question: Question {
                    topic: required(calls.topic.known(), "topic")?,
                    subject: calls.subject,
                    prompt: calls.prompt,
                    revision: calls.revision.map(Revision::try_from).transpose()?,
                    checkout_setup: Box::new(CheckoutSetup {
                        set_up: into_all(calls.set_up),
                        gates: Gates(convert_all(calls.gates)?),
                        check_policy: calls.check_policy.unwrap_or_default().into(),
                    }),
                    time_limit: Duration::from_millis(calls.time_limit_ms),
                },
            },
            Work::MachineCheck(machine_check) => {
                Self::MachineCheck(convert_all(machine_check.providers)?)
            }
            Work::GateCheck(gate_check) => Self::GateCheck(GateCheck {
                revision: required(gate_check.revision, "revision")?.try_into()?,
                set_up: into_all(gate_check.set_up),
                gates: Gates(convert_all(gate_check.gates)?),
                check_policy: required(gate_check.check_policy, "check_policy")?.into(),
            }),
        })
    }
}

impl From<Revision> for v1::Revision {
    fn from(Revision { repo, commit }: Revision) -> Self {
        Self { repo: repo.into(), commit: commit.into() }
    }
}

impl TryFrom<v1::Revision> for Revision {
    type Error = Malformed;

    fn try_from(v1::Revision { repo, commit }: v1::Revision) -> Result<Self, Malformed> {
        Ok(Self { repo: repo.try_into()?, commit: commit.try_into()? })
    }
}

impl v1::AdHocDone {
    pub(super) fn new(id: AdHocId, AdHocResult { replies, diagnoses }: AdHocResult) -> Self {
        Self { id: id.0, replies: into_all(replies), diagnoses: into_all(diagnoses) }
    }
}

impl TryFrom<v1::AdHocDone> for FromAgent {
    type Error = Malformed;

    fn try_from(done: v1::AdHocDone) -> Result<Self, Malformed> {
        let replies = convert_all(done.replies)?;
        let diagnoses = into_all(done.diagnoses);
        Ok(Self::AdHocDone { id: AdHocId(done.id), result: AdHocResult { replies, diagnoses } })
    }
}

impl From<Reply> for v1::Reply {
    fn from(Reply { time, usage, answer }: Reply) -> Self {
        let answer = answer.map_or_else(|miss| Answer::Miss(miss.into()), Answer::Text);
        Self { time_ms: millis(time), usage: Some(usage.into()), answer: Some(answer) }
    }
}

impl TryFrom<v1::Reply> for Reply {
    type Error = Malformed;

    fn try_from(reply: v1::Reply) -> Result<Self, Malformed> {
        Ok(Self {
            time: Duration::from_millis(reply.time_ms),
            usage: reply.usage.unwrap_or_default().into(),
            answer: match required(reply.answer, "answer")? {
                Answer::Text(text) => Ok(text),
                Answer::Miss(miss) => Err(miss.try_into()?),
            },
        })
    }
}

impl From<Diagnosis> for v1::Diagnosis {
    fn from(Diagnosis { grade, subject, detail, fix }: Diagnosis) -> Self {
        Self { grade: grade.into(), subject, detail, fix }
    }
}

impl From<v1::Diagnosis> for Diagnosis {
    /// A grade that this version does not know counts as a failure.
    fn from(v1::Diagnosis { grade, subject, detail, fix }: v1::Diagnosis) -> Self {
        match grade.known().unwrap_or(Grade::Fail) {
            Grade::Pass => Self::pass(subject, detail),
            grade => Self::new(grade, subject, detail, fix.unwrap_or_default()),
        }
    }
}
