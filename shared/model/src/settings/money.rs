//! `[prices]` and `[agent.credit]`: what models cost, and what a machine may pay for by itself.

use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::Settings;
use crate::{ProviderName, Usage, Usd};

/// What a million tokens cost.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Price {
    /// The price of input, in dollars. Required.
    #[serde(deserialize_with = "dollars")]
    #[schemars(with = "f64")]
    input: Usd,
    /// The price of input that is read from a cache. Default: as `input`.
    #[serde(default, deserialize_with = "some_dollars")]
    #[schemars(with = "Option<f64>")]
    cached: Option<Usd>,
    /// The price of output, in dollars. Required.
    #[serde(deserialize_with = "dollars")]
    #[schemars(with = "f64")]
    output: Usd,
}

impl Price {
    pub fn of(&self, usage: Usage) -> Usd {
        let parts = [
            (usage.input_tokens.saturating_sub(usage.cached_tokens), self.input),
            (usage.cached_tokens, self.cached.unwrap_or(self.input)),
            (usage.output_tokens, self.output),
        ];
        let millions = parts.map(|(tokens, price)| tokens as f64 / 1e6 * price.dollars());
        Usd::from_dollars(millions.iter().sum())
    }
}

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CreditEntry {
    /// The provider that the key is for. Required.
    pub provider: ProviderName,
    /// How many further builds may run at once. Required.
    pub slots: NonZeroU32,
    /// The most that they may cost in a day. Required.
    #[serde(rename = "daily_usd", deserialize_with = "dollars")]
    #[schemars(with = "f64")]
    pub daily_limit: Usd,
    /// The variable with the key. Default: the provider's usual one.
    key_env: Option<String>,
}

impl Settings {
    /// The variable that holds the key of this machine's credit slots.
    pub fn credit_key_env(&self) -> Option<&str> {
        let credit = self.agent.credit.as_ref()?;
        let usual =
            self.provider(&credit.provider).and_then(|provider| provider.kind.key_variable());
        credit.key_env.as_deref().or(usual)
    }
}

pub(super) fn check(settings: &Settings) -> Option<String> {
    let credit = settings.agent.credit.as_ref().filter(|_| settings.credit_key_env().is_none())?;
    Some(format!(
        "agent.credit: needs `key_env`, since agb knows no variable for the key of `{}`",
        credit.provider
    ))
}

fn dollars<'de, D: Deserializer<'de>>(input: D) -> Result<Usd, D::Error> {
    let dollars = f64::deserialize(input).ok().filter(|dollars| *dollars >= 0.0);
    let mistake = || D::Error::custom("expected dollars as a plain number, such as 2.5");
    dollars.map(Usd::from_dollars).ok_or_else(mistake)
}

pub(super) fn some_dollars<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Usd>, D::Error> {
    dollars(input).map(Some)
}
