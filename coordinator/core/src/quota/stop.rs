//! The reasons for which no call may be made until something changes outside agb.

use std::fmt;

use agb_model::{AgentName, Family, Share, Timestamp, Usd};

use super::Login;
use super::caps::{Level, RESET_MARGIN};

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Stop {
    Depleted {
        login: Login,
        family: Family,
        why: Depletion,
        until: Option<Timestamp>,
    },
    Unreadable {
        login: Login,
        cause: String,
    },
    /// A provider would not serve this machine.
    Refused {
        agent: AgentName,
        summary: String,
        until: Timestamp,
    },
    DailyLimit {
        limit: Usd,
        until: Timestamp,
    },
    CreditSpent {
        agent: AgentName,
        limit: Usd,
        until: Timestamp,
    },
    CreditRefused {
        agent: AgentName,
        summary: String,
        until: Timestamp,
    },
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Depletion {
    Window(Level),
    /// A call met the usage limit.
    Limit {
        resets_at: Option<Timestamp>,
    },
}

impl Stop {
    /// When it ends by itself, if that is known.
    pub(crate) fn until(&self) -> Option<Timestamp> {
        match *self {
            Self::Depleted { until, .. } => until,
            Self::Unreadable { .. } => None,
            Self::Refused { until, .. }
            | Self::DailyLimit { until, .. }
            | Self::CreditSpent { until, .. }
            | Self::CreditRefused { until, .. } => Some(until),
        }
    }

    /// The login whose next reading may end it.
    pub(crate) fn login(&self) -> Option<&Login> {
        match self {
            Self::Depleted { login, .. } | Self::Unreadable { login, .. } => Some(login),
            _ => None,
        }
    }

    /// Whether something is used up, as opposed to broken.
    pub(crate) fn is_spent(&self) -> bool {
        matches!(self, Self::Depleted { .. } | Self::DailyLimit { .. } | Self::CreditSpent { .. })
    }
}

impl Depletion {
    pub(crate) fn resets_at(&self) -> Option<Timestamp> {
        match self {
            Self::Window(level) => level.window.resets_at,
            Self::Limit { resets_at } => *resets_at,
        }
    }
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Depleted { login, family, why, until } => {
                match why {
                    Depletion::Limit { .. } => {
                        write!(f, "{login} is at its usage limit for {family}")
                    }
                    Depletion::Window(Level { window, reserve, .. }) => {
                        let (left, span) = (window.left, window.span);
                        write!(f, "{login} has {left} of its {span} quota for {family} left")?;
                        let is_reserved = left > Share::NONE && left < *reserve;
                        if is_reserved { write!(f, " ({reserve} is reserved)") } else { Ok(()) }
                    }
                }?;
                let reset = why.resets_at();
                if let Some(reset) = reset {
                    write!(f, ", and resets at {reset}")?;
                }
                match until.filter(|until| reset.is_none_or(|it| it + RESET_MARGIN != *until)) {
                    Some(until) => write!(f, ", so work goes on at {until}"),
                    None => Ok(()),
                }
            }
            Self::Unreadable { login, cause } => {
                write!(f, "quota telemetry unavailable from {login}: {cause}")
            }
            Self::Refused { agent, summary, until } => {
                write!(f, "{agent} was refused ({summary}), and tries again at {until}")
            }
            Self::DailyLimit { limit, until } => {
                write!(f, "today's max_daily_usd of {limit} is spent until {until}")
            }
            Self::CreditSpent { agent, limit, until } => {
                write!(f, "the daily credit of {agent}, {limit}, is spent until {until}")
            }
            Self::CreditRefused { agent, summary, until } => {
                write!(f, "the credit of {agent} was refused ({summary}), and rests until {until}")
            }
        }
    }
}
