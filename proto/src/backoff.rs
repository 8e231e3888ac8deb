//! Exponential backoff with jitter, for calls that are repeated until they succeed.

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

#[cfg(test)]
mod tests {
    use backon::BackoffBuilder;

    use super::*;

    #[test]
    fn pauses_double_up_to_half_a_minute() {
        let mut pauses = backoff().build();
        for ceiling in [250, 500, 1000, 2000, 4000, 8000, 16_000, 30_000, 30_000] {
            let pause = pauses.next().unwrap().as_millis();
            assert!((ceiling / 2..=ceiling).contains(&pause), "{pause} for {ceiling}");
        }
    }
}
