//! The reasons for which no call may be made until something changes outside agb.

use std::fmt;

use agb_model::{Account, AgentName, Family, ProviderName, Share, Tier, Timestamp, Usd, Window};

use crate::accounts::Login;

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Stop {
    Depleted {
        login: Login,
        /// The name of the family, or of the one model, whose quota it is.
        models: String,
        why: Depletion,
        until: Option<Timestamp>,
        /// Whether `until` is simply the reset, and so need not be said twice.
        ends_at_reset: bool,
    },
    Unreadable {
        login: Login,
        fault: ProbeFault,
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
    /// What is left of the window is no more than the share that agb leaves to the owner.
    Window { window: Window, reserve: Share },
    /// A call met the usage limit.
    Limit { resets_at: Option<Timestamp> },
}

/// Why a login's quota is not known.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum ProbeFault {
    Reported(String),
    NoAnswer,
    NoWindow(Family),
}

/// Why a machine's credit is of no use for a call.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum NoCredit {
    NoKey,
    TierUnserved { provider: ProviderName, tier: Tier },
    NoPrice { model: String },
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
            Self::Window { window, .. } => window.resets_at,
            Self::Limit { resets_at } => *resets_at,
        }
    }
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Depleted { login, models, why, until, ends_at_reset } => {
                match why {
                    Depletion::Limit { .. } if login.provider.as_str() == models => {
                        write!(f, "{login} is at its usage limit")?
                    }
                    Depletion::Limit { .. } => {
                        write!(f, "{login} is at its usage limit for {models}")?
                    }
                    Depletion::Window { window: Window { left, span, .. }, reserve } => {
                        write!(f, "{login} has {left} of its {span} quota for {models} left")?;
                        if *left > Share::NONE && left < reserve {
                            write!(f, " ({reserve} is reserved)")?;
                        }
                    }
                }
                if let Some(reset) = why.resets_at() {
                    write!(f, ", and resets at {reset}")?;
                }
                match until {
                    Some(until) if !ends_at_reset => write!(f, ", but has room again at {until}"),
                    _ => Ok(()),
                }
            }
            Self::Unreadable { login, fault } => {
                write!(f, "quota telemetry unavailable from {login}: {fault}")
            }
            Self::Refused { agent, summary, until } => {
                write!(f, "{agent} was refused ({summary}), and rests until {until}")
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

impl fmt::Display for ProbeFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Reported(cause) => f.write_str(cause),
            Self::NoAnswer => f.write_str("the agent did not answer"),
            Self::NoWindow(family) => write!(f, "its report has no window for the family {family}"),
        }
    }
}

impl fmt::Display for NoCredit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoKey => f.write_str("its key is not set"),
            Self::TierUnserved { provider, tier } => {
                write!(f, "{provider} builds no {} ticket there", tier.as_str())
            }
            Self::NoPrice { model } => write!(f, "[prices] has no entry for {model}"),
        }
    }
}

impl fmt::Display for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.account == Account::default() {
            self.provider.fmt(f)
        } else {
            write!(f, "{} (account {})", self.provider, self.account)
        }
    }
}
