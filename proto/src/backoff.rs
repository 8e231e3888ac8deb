//! Exponential backoff with jitter, for calls that are repeated until they succeed.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use backon::ExponentialBuilder;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// The pauses between tries: 125 to 250 ms at first, doubling up to 15 to 30 seconds, without end.
///
/// Each pause is partly random, so that machines which failed together do not try again together.
pub fn backoff() -> ExponentialBuilder {
    // The jitter adds up to as much again to each pause.
    ExponentialBuilder::new()
        .with_min_delay(FIRST_PAUSE / 2)
        .with_max_delay(LONGEST_PAUSE / 2)
        .with_jitter()
        .without_max_times()
}

/// The pauses after one run of failures. A success calls for a new one.
pub struct Backoff {
    ceiling: Duration,
}

impl Default for Backoff {
    fn default() -> Self {
        Self { ceiling: FIRST_PAUSE }
    }
}

impl Backoff {
    /// How long to wait after one more failure. It is partly random, so that machines which failed
    /// together do not try again together.
    pub fn next_pause(&mut self) -> Duration {
        let percent = 50 + (RandomState::new().hash_one(()) % 50) as u32;
        let pause = self.ceiling * percent / 100;
        self.ceiling = (self.ceiling * 2).min(LONGEST_PAUSE);
        pause
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_half_a_minute() {
        let mut backoff = Backoff::default();
        for ceiling in [250, 500, 1000, 2000, 4000, 8000, 16_000, 30_000, 30_000] {
            let pause = backoff.next_pause().as_millis();
            assert!((ceiling / 2..=ceiling).contains(&pause), "{pause} for {ceiling}");
        }
    }
}
