//! Model calls: their permits, what they used, and bursts of them.

use std::time::Duration;

use agb_model::text::one_line;
use agb_model::{
    Burst, Callee, Miss, Permit, Provider, Session, TaskId, Timestamp, Trial, Usage, Usd,
};

use super::{Malformed, millis, mirror_enum, required};
use crate::v1;

mirror_enum!(ProviderKind: Claude, Codex, Gemini, Agy, Command);

impl v1::Permit {
    pub(super) fn new(task: TaskId, Permit { call, callee, is_on_credit }: Permit) -> Self {
        Self { task: task.0, call, callee: Some(callee.into()), on_credit: is_on_credit }
    }
}

impl TryFrom<v1::Permit> for Permit {
    type Error = Malformed;

    fn try_from(permit: v1::Permit) -> Result<Self, Malformed> {
        let callee = required(permit.callee, "callee")?.try_into()?;
        Ok(Self { call: permit.call, callee, is_on_credit: permit.on_credit })
    }
}

impl From<Callee> for v1::Callee {
    fn from(Callee { pool, model, provider }: Callee) -> Self {
        let Provider { name, kind, program, args, quota_command } = provider;
        let (name, kind) = (name.into(), v1::ProviderKind::from(kind).into());
        let provider = v1::Provider { name, kind, program, args, quota_command };
        Self { pool: pool.into(), model, provider: Some(provider) }
    }
}

impl TryFrom<v1::Callee> for Callee {
    type Error = Malformed;

    fn try_from(v1::Callee { pool, model, provider }: v1::Callee) -> Result<Self, Malformed> {
        let provider = required(provider, "provider")?;
        let kind = provider.kind().try_into()?;
        let v1::Provider { name, program, args, quota_command, .. } = provider;
        let provider = Provider { name: name.try_into()?, kind, program, args, quota_command };
        Ok(Self { pool: pool.try_into()?, model, provider })
    }
}

impl From<Usage> for v1::Usage {
    fn from(Usage { input_tokens, cached_tokens, output_tokens, cost }: Usage) -> Self {
        Self { input_tokens, cached_tokens, output_tokens, cost_micro_usd: cost.0 }
    }
}

impl From<v1::Usage> for Usage {
    fn from(usage: v1::Usage) -> Self {
        let v1::Usage { input_tokens, cached_tokens, output_tokens, cost_micro_usd } = usage;
        Self { input_tokens, cached_tokens, output_tokens, cost: Usd(cost_micro_usd) }
    }
}

impl From<Usage> for v1::UsageView {
    fn from(Usage { input_tokens, output_tokens, cost, .. }: Usage) -> Self {
        Self { input_tokens, output_tokens, cost_usd: cost.dollars() }
    }
}

impl From<Session> for v1::ModelSession {
    fn from(Session { provider, id, worktree, usage }: Session) -> Self {
        Self { provider: provider.into(), id: id.into(), worktree, usage: Some(usage.into()) }
    }
}

impl TryFrom<v1::ModelSession> for Session {
    type Error = Malformed;

    fn try_from(session: v1::ModelSession) -> Result<Self, Malformed> {
        Ok(Self {
            provider: session.provider.try_into()?,
            id: session.id.try_into()?,
            worktree: one_line(&session.worktree, 200),
            usage: session.usage.unwrap_or_default().into(),
        })
    }
}

impl From<Miss> for v1::Miss {
    fn from(Miss { cause, summary, resets_at }: Miss) -> Self {
        Self {
            cause: v1::Cause::from(cause).into(),
            summary,
            resets_at_ms: resets_at.map(|it| it.0),
        }
    }
}

impl TryFrom<v1::Miss> for Miss {
    type Error = Malformed;

    fn try_from(miss: v1::Miss) -> Result<Self, Malformed> {
        Ok(Self {
            cause: miss.cause().try_into()?,
            summary: one_line(&miss.summary, 500),
            resets_at: miss.resets_at_ms.map(Timestamp),
        })
    }
}

impl From<Burst> for v1::Burst {
    fn from(Burst { id, callee, width, time_limit }: Burst) -> Self {
        Self { id, callee: Some(callee.into()), width, time_limit_ms: millis(time_limit) }
    }
}

impl TryFrom<v1::Burst> for Burst {
    type Error = Malformed;

    fn try_from(
        v1::Burst { id, callee, width, time_limit_ms }: v1::Burst,
    ) -> Result<Self, Malformed> {
        let callee = required(callee, "callee")?.try_into()?;
        Ok(Self { id, callee, width, time_limit: Duration::from_millis(time_limit_ms) })
    }
}

impl From<Trial> for v1::Trial {
    fn from(Trial { time, usage, miss }: Trial) -> Self {
        Self { time_ms: millis(time), usage: Some(usage.into()), miss: miss.map(Into::into) }
    }
}

impl TryFrom<v1::Trial> for Trial {
    type Error = Malformed;

    fn try_from(trial: v1::Trial) -> Result<Self, Malformed> {
        Ok(Self {
            time: Duration::from_millis(trial.time_ms),
            usage: trial.usage.unwrap_or_default().into(),
            miss: trial.miss.map(Miss::try_from).transpose()?,
        })
    }
}
