//! Exponential backoff, as plain arithmetic. The core has no clock to sleep on.

use std::time::Duration;

use agb_model::Timestamp;
use serde::{Deserialize, Serialize};

/// The wait after `failures` failures in a row. It is `first` after one, and doubles up to `max`.
pub(crate) fn backoff(failures: u32, first: Duration, max: Duration) -> Duration {
    let factor = 2u32.saturating_pow(failures.saturating_sub(1));
    first.saturating_mul(factor).min(max)
}

/// The record of something that keeps failing, and will be tried again.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Retry {
    /// Why the last try failed.
    pub(crate) reason: String,
    pub(crate) failures: u32,
    /// When it began to fail.
    pub(crate) since: Timestamp,
    /// When the next try may start.
    pub(crate) due: Timestamp,
}
