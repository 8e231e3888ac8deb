//! `[quota]`: how much of an account's quota agb may spend, and when.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::Period;
use crate::{DAY, Family, Share, Timestamp, Usd, UtcOffset};

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Quota {
    /// The age at which a reading is taken again. Default: 5m.
    interval: Option<Period>,
    /// How long one reading of the quota may take. Default: 1m.
    probe_timeout: Option<Period>,
    /// With at least this much quota left, a family's cap is its base. Default: 50.
    #[serde(rename = "full_pct", deserialize_with = "percent")]
    #[schemars(with = "f64")]
    pub full: Share,
    /// With at least this much left, the cap is half of the base. Default: 25.
    #[serde(rename = "half_pct", deserialize_with = "percent")]
    #[schemars(with = "f64")]
    pub half: Share,
    /// What is kept for you. Default: 10.
    #[serde(rename = "reserve_pct", deserialize_with = "percent")]
    #[schemars(with = "f64")]
    pub reserve: Share,
    /// Each family's calls at once while it has quota to spare. Default: gemini 12, claude_gpt 4.
    pub(super) bases: BTreeMap<Family, u32>,
    /// Whether to go on past a spent window, where the service bills for that. Default: false.
    pub allow_overage: bool,
    /// Whether each day of a weekly window unlocks a seventh of it. Default: false.
    pub pace: bool,
    /// Whether a window that is about to reset is spent to the end. Default: false.
    pub spend_expiring: bool,
    /// A greater reserve for when you are at work.
    pub working: Option<Working>,
    /// The cost at which a day's calls end. Default: none.
    #[serde(rename = "max_daily_usd", deserialize_with = "super::money::some_dollars")]
    #[schemars(with = "Option<f64>")]
    pub max_daily_cost: Option<Usd>,
}

impl Default for Quota {
    fn default() -> Self {
        Self {
            interval: None,
            probe_timeout: None,
            full: Share::from_percent(50.0),
            half: Share::from_percent(25.0),
            reserve: Share::from_percent(10.0),
            bases: BTreeMap::new(),
            allow_overage: false,
            pace: false,
            spend_expiring: false,
            working: None,
            max_daily_cost: None,
        }
    }
}

impl Quota {
    /// The age at which a reading is taken again. It is at least a second, so that probes never
    /// spin.
    pub fn interval(&self) -> Duration {
        Period::or(self.interval, Duration::from_mins(5)).max(Duration::from_secs(1))
    }

    pub fn probe_timeout(&self) -> Duration {
        Period::or(self.probe_timeout, Duration::from_mins(1))
    }
}

/// When the owner is at work, and what is kept for them meanwhile.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Working {
    /// Local time, such as `"09:00-18:00"`. Required.
    #[schemars(with = "String")]
    hours: Hours,
    /// The days on which you work. Default: mon to fri.
    #[serde(default = "monday_to_friday")]
    days: BTreeSet<Weekday>,
    /// What is kept for you during those hours. Required.
    #[serde(rename = "reserve_pct", deserialize_with = "percent")]
    #[schemars(with = "f64")]
    pub reserve: Share,
}

impl Working {
    /// If `time` is within working hours, returns when they end. Hours past midnight belong to the
    /// day before.
    pub fn end_after(&self, time: Timestamp, offset: UtcOffset) -> Option<Timestamp> {
        let today = offset.midnight_before(time);
        [today, today - DAY].into_iter().find_map(|day| {
            let hours = day + self.hours.from..day + self.hours.to;
            let is_working_day = self.days.contains(&Weekday::of(offset.day_of(day)));
            (is_working_day && hours.contains(&time)).then_some(hours.end)
        })
    }
}

/// A time that is measured from midnight, and written like `"08:00"`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct TimeOfDay(pub Duration);

impl TimeOfDay {
    fn parse(text: &str) -> Option<Self> {
        let (hours, minutes) = text.trim().split_once(':').unwrap_or((text.trim(), "0"));
        let (hours, minutes) = (hours.parse::<u8>().ok()?, minutes.parse::<u8>().ok()?);
        let time = Duration::from_mins(u64::from(hours) * 60 + u64::from(minutes));
        (minutes < 60 && time <= DAY).then_some(Self(time))
    }
}

impl<'de> Deserialize<'de> for TimeOfDay {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let time = String::deserialize(input).ok().and_then(|text| Self::parse(&text));
        let time = time.filter(|time| time.0 < DAY);
        time.ok_or_else(|| D::Error::custom(r#"expected a time of day such as "08:00""#))
    }
}

/// A range of times, measured from one midnight and written like `"09:00-18:00"`.
#[derive(Debug, Clone, Copy, PartialEq)]
struct Hours {
    from: Duration,
    to: Duration,
}

impl Hours {
    fn parse(text: &str) -> Option<Self> {
        let time = |text: &str| TimeOfDay::parse(text).map(|time| time.0);
        let (from, to) = text.split_once(['-', '–'])?;
        let (from, to) = (time(from)?, time(to)?);
        (from != to).then_some(Self { from, to: if to < from { to + DAY } else { to } })
    }
}

impl<'de> Deserialize<'de> for Hours {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let hours = String::deserialize(input).ok().and_then(|text| Self::parse(&text));
        hours.ok_or_else(|| D::Error::custom(r#"expected hours such as "09:00-18:00""#))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Weekday {
    Mon,
    Tue,
    Wed,
    Thu,
    Fri,
    Sat,
    Sun,
}

impl Weekday {
    const ALL: [Self; 7] =
        [Self::Mon, Self::Tue, Self::Wed, Self::Thu, Self::Fri, Self::Sat, Self::Sun];

    fn of(days_since_1970: u64) -> Self {
        Self::ALL[((days_since_1970 + Self::Thu as u64) % 7) as usize]
    }
}

fn monday_to_friday() -> BTreeSet<Weekday> {
    Weekday::ALL.into_iter().filter(|day| *day <= Weekday::Fri).collect()
}

fn percent<'de, D: Deserializer<'de>>(input: D) -> Result<Share, D::Error> {
    let percent = f64::deserialize(input).ok().filter(|percent| (0.0..=100.0).contains(percent));
    let mistake = || D::Error::custom("expected a percentage as a plain number from 0 to 100");
    percent.map(Share::from_percent).ok_or_else(mistake)
}

pub(super) fn check(quota: &Quota) -> Option<String> {
    let (half, full) = (quota.half.percent(), quota.full.percent());
    (half > full).then(|| format!("quota.half_pct: {half} is above full_pct, which is {full}"))
}
