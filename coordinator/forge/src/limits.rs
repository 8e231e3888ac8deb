//! GitHub's two rate limits. Every answer reports the primary limit. The secondary limit is not
//! reported, so writes keep to the pace that GitHub's documentation asks for.

use std::collections::VecDeque;
use std::time::{Duration, SystemTime};

use agb_model::{Budget, Timestamp};
use http::HeaderMap;
use tokio::time::Instant;

use crate::Error;

const HOUR: Duration = Duration::from_hours(1);
const WRITE_PAUSE: Duration = Duration::from_secs(1);
/// GitHub allows 500, and the owner may write with the same login.
const MAX_WRITES_AN_HOUR: usize = 450;

#[derive(Default)]
pub(crate) struct Limits {
    pub(crate) budget: Option<Budget>,
    /// No request is sent before this time.
    quiet_until: Option<Instant>,
    /// How many times in a row a rate limit was hit again straight after its pause.
    refusals: u32,
}

impl Limits {
    pub(crate) fn check(&self, request: &str) -> Result<(), Error> {
        hold_until(self.quiet_until, request, "the forge has asked for a pause")
    }

    pub(crate) fn record_headers(&mut self, headers: &HeaderMap) {
        let text = |name| headers.get(format!("x-ratelimit-{name}"))?.to_str().ok();
        let number = |name| text(name)?.parse::<u32>().ok();
        if text("resource").is_none_or(|resource| resource == "core")
            && let (Some(left), Some(limit @ 1..), Some(reset)) =
                (number("remaining"), number("limit"), number("reset"))
        {
            let latest = Timestamp::from(SystemTime::now()) + HOUR;
            self.budget = Some(Budget {
                left_pct: f64::from(left) * 100.0 / f64::from(limit),
                resets_at: Timestamp(u64::from(reset) * 1000).min(latest),
            });
        }
    }

    /// A limit that is hit again straight after its pause doubles the next one.
    pub(crate) fn record_refusal(&mut self, error: &Error) {
        let Some(wait) = error.retry_after() else { return };
        let now = Instant::now();
        let is_again = self.quiet_until.is_some_and(|end| now >= end && now < end + wait);
        self.refusals = if is_again { self.refusals + 1 } else { 0 };
        let wait = wait.saturating_mul(2u32.saturating_pow(self.refusals)).min(HOUR);
        self.quiet_until = self.quiet_until.max(Some(now + wait));
    }
}

/// Spaces writes out. It holds the times at which the latest writes ended.
#[derive(Default)]
pub(crate) struct WritePacer(VecDeque<Instant>);

impl WritePacer {
    pub(crate) async fn await_turn(&self, request: &str) -> Result<(), Error> {
        let oldest = self.0.front().filter(|_| self.0.len() == MAX_WRITES_AN_HOUR);
        let why = "agb has written as much as GitHub allows in an hour";
        hold_until(oldest.map(|&at| at + HOUR), request, why)?;
        if let Some(&last) = self.0.back() {
            tokio::time::sleep_until(last + WRITE_PAUSE).await;
        }
        Ok(())
    }

    pub(crate) fn count_write(&mut self) {
        if self.0.len() == MAX_WRITES_AN_HOUR {
            self.0.pop_front();
        }
        self.0.push_back(Instant::now());
    }
}

fn hold_until(end: Option<Instant>, request: &str, why: &str) -> Result<(), Error> {
    match end.and_then(|end| end.checked_duration_since(Instant::now())) {
        Some(retry_after) if !retry_after.is_zero() => Err(Error::RateLimited {
            request: request.to_owned(),
            answer: why.to_owned(),
            retry_after,
        }),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn writes_are_a_second_apart_and_stop_short_of_the_hourly_limit() {
        let mut pace = WritePacer::default();
        let start = Instant::now();
        while pace.await_turn("POST").await.is_ok() {
            pace.count_write();
        }
        assert_eq!(start.elapsed().as_secs(), 449);
        tokio::time::sleep(pace.await_turn("POST").await.unwrap_err().retry_after().unwrap()).await;
        assert!(start.elapsed() == HOUR && pace.await_turn("POST").await.is_ok());
    }

    #[tokio::test(start_paused = true)]
    async fn a_limit_that_is_hit_again_doubles_the_pause() {
        let mut limits = Limits::default();
        let refusal = Error::RateLimited {
            request: String::new(),
            answer: String::new(),
            retry_after: Duration::from_mins(1),
        };
        for (calm, minutes) in [(0, 1), (0, 2), (0, 4), (5, 1)] {
            tokio::time::sleep(Duration::from_mins(calm)).await;
            limits.record_refusal(&refusal);
            let wait = limits.check("GET").unwrap_err().retry_after().unwrap();
            assert_eq!(wait, Duration::from_mins(minutes));
            tokio::time::sleep(wait).await;
        }
    }
}
