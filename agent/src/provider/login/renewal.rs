//! Has the owner's own CLI renew its token, outside the sandbox and in the owner's folder, with the
//! locks and the store that it always uses. This agent lets only one do so at a time.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use agb_model::ProviderKind;
use anyhow::Result;
use tokio::sync::{Mutex, MutexGuard};

use super::Token;
use crate::coding_cli;
use crate::provider::probe::Probe;

/// The pause before another try at renewing the same token.
const RETRY_PAUSE: Duration = Duration::from_secs(30);
/// A service that refuses again within this time does not do so because the token is old.
const REFUSAL_PAUSE: Duration = Duration::from_mins(10);

/// The renewals so far of each CLI whose tokens rotate, by the CLI's name.
pub(crate) struct Renewals(BTreeMap<&'static str, Mutex<History>>);

impl Default for Renewals {
    fn default() -> Self {
        let rotating = coding_cli::all().filter(|cli| cli.login.renew.is_some());
        Self(rotating.map(|cli| (cli.profile.name, Mutex::default())).collect())
    }
}

#[derive(Default)]
pub(crate) struct History {
    /// The token that was last due, and when it was tried.
    due: Option<(String, Instant)>,
    refused: Option<Instant>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum RenewalReason {
    Due,
    Refused,
}

impl Renewals {
    /// Locks a CLI's history. Hold the lock while the owner's CLI runs outside the sandbox, since
    /// it may renew its token. Returns `None` for a CLI whose tokens do not rotate.
    pub(crate) async fn turn(&self, kind: ProviderKind) -> Option<MutexGuard<'_, History>> {
        Some(self.0.get(kind.name())?.lock().await)
    }
}

impl History {
    /// Has the CLI renew `token`, unless that was tried lately. The owner's store shows whether it
    /// worked.
    pub(super) async fn renew(
        &mut self,
        probe: &Probe<'_>,
        token: &Token,
        reason: RenewalReason,
    ) -> Result<()> {
        let kind = probe.callee.provider.kind;
        let now = Instant::now();
        match reason {
            RenewalReason::Due => {
                let is_recent = |(value, at): &(String, Instant)| {
                    *value == token.value && now - *at < RETRY_PAUSE
                };
                if self.due.as_ref().is_some_and(is_recent) {
                    return Ok(());
                }
                self.due = Some((token.value.clone(), now));
            }
            RenewalReason::Refused if self.refused.is_some_and(|at| now - at < REFUSAL_PAUSE) => {
                return Ok(());
            }
            RenewalReason::Refused => self.refused = Some(now),
        }
        match coding_cli::of(kind).and_then(|cli| cli.login.renew) {
            Some(renew) => renew(probe, reason).await,
            None => Ok(()),
        }
    }
}
