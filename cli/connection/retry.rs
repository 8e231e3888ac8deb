//! Trying again while a coordinator starts, stops or restarts.

use std::time::Duration;

use anyhow::Result;
use backon::{ConstantBuilder, RetryableWithContext};
use tokio::time::Instant;
use tonic::{Code, Status};

pub(super) const RETRY_PAUSE: Duration = Duration::from_millis(25);
/// How long a coordinator may take to start or to stop.
pub(super) const TIMEOUT: Duration = Duration::from_secs(30);

/// Why one attempt failed, and so whether another is worth making.
pub(super) enum AttemptError {
    Transient(anyhow::Error),
    Permanent(anyhow::Error),
}

impl From<Status> for AttemptError {
    fn from(status: Status) -> Self {
        match is_transient(&status) {
            true => Self::Transient(status.into()),
            false => Self::Permanent(status.into()),
        }
    }
}

impl From<anyhow::Error> for AttemptError {
    fn from(error: anyhow::Error) -> Self {
        Self::Permanent(error)
    }
}

/// Whether a call failed because it reached no coordinator, and not because one refused it.
pub(crate) fn is_transient(status: &Status) -> bool {
    status.code() == Code::Unavailable || std::error::Error::source(status).is_some()
}

/// Repeats `attempt` while it fails transiently, for up to [`TIMEOUT`]. Each attempt may change
/// `state`.
pub(super) async fn retry<'a, S, T>(
    state: &'a mut S,
    attempt: impl AsyncFn(&mut S) -> Result<T, AttemptError>,
) -> Result<T> {
    let deadline = Instant::now() + TIMEOUT;
    let attempt = &attempt;
    let attempt_with_state = |state: &'a mut S| async move {
        let result = attempt(state).await;
        (state, result)
    };
    let (_, result) = attempt_with_state
        .retry(ConstantBuilder::new().with_delay(RETRY_PAUSE).without_max_times())
        .context(state)
        .when(|error| matches!(error, AttemptError::Transient(_)) && Instant::now() < deadline)
        .await;
    result.map_err(|(AttemptError::Transient(error) | AttemptError::Permanent(error))| error)
}
