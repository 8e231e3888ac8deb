//! Points in time, as values. Whoever owns a clock makes them.

use std::fmt;
use std::ops::{Add, Sub};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

/// Milliseconds since the Unix epoch on the coordinator's clock.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Timestamp(pub u64);

impl Timestamp {
    /// The time from `earlier` to this, or zero if the clock went back.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0))
    }
}

impl Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(duration.as_millis().try_into().unwrap_or(u64::MAX)))
    }
}

impl Sub<Duration> for Timestamp {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(duration.as_millis().try_into().unwrap_or(u64::MAX)))
    }
}

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        Self(0) + time.duration_since(UNIX_EPOCH).unwrap_or_default()
    }
}

/// RFC 3339 in UTC, to the second.
impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A provider may name any reset, and the format ends with the year 9999.
        const LAST: u64 = 253_402_300_799_000;
        humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_millis(self.0.min(LAST)))
            .fmt(f)
    }
}

pub const DAY: Duration = Duration::from_hours(24);

/// The owner's time zone, as the seconds that it is ahead of UTC.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct UtcOffset(pub i32);

impl UtcOffset {
    /// The local day that `time` is in, counted from 1970-01-01.
    pub fn day_of(self, time: Timestamp) -> u64 {
        self.local_millis(time) / DAY.as_millis() as u64
    }

    /// The start of the local day that `time` is in.
    pub fn midnight_before(self, time: Timestamp) -> Timestamp {
        time - Duration::from_millis(self.local_millis(time) % DAY.as_millis() as u64)
    }

    fn local_millis(self, time: Timestamp) -> u64 {
        time.0.saturating_add_signed(i64::from(self.0) * 1000)
    }
}
