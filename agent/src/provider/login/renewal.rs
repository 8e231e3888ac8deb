//! Having the owner's own CLI renew its token, outside the sandbox and in the owner's folder, with
//! the locks and the store that it always uses. This agent lets only one do so at a time.

use std::time::{Duration, Instant};

use agb_model::ProviderKind;
use anyhow::Result;
use tokio::sync::{Mutex, MutexGuard};

use super::Token;
use crate::provider::probe::Probe;
use crate::provider::{claude, codex};

/// The pause before another try at renewing the same token.
const RETRY_PAUSE: Duration = Duration::from_secs(30);
/// A service that refuses again within this time does not do so because the token is old.
const REFUSAL_PAUSE: Duration = Duration::from_mins(10);

#[derive(Default)]
pub(crate) struct Renewals {
    claude: Mutex<History>,
    codex: Mutex<History>,
}

#[derive(Default)]
pub(in crate::provider) struct History {
    /// The token that was last due, and when it was tried.
    due: Option<(String, Instant)>,
    refused: Option<Instant>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Occasion {
    Due,
    Refused,
}

impl Renewals {
    /// Hold this while the owner's CLI runs outside the sandbox, since it may renew its token.
    /// `None` for a CLI whose tokens do not rotate.
    pub(in crate::provider) async fn turn(
        &self,
        kind: ProviderKind,
    ) -> Option<MutexGuard<'_, History>> {
        match kind {
            ProviderKind::Claude => Some(self.claude.lock().await),
            ProviderKind::Codex => Some(self.codex.lock().await),
            ProviderKind::Gemini | ProviderKind::Agy | ProviderKind::Command => None,
        }
    }
}

impl History {
    /// Does nothing if the same has been tried lately. The owner's store shows whether it worked.
    pub(super) async fn renew(
        &mut self,
        probe: &Probe<'_>,
        token: &Token,
        occasion: Occasion,
    ) -> Result<()> {
        let (kind, now) = (probe.callee.provider.kind, Instant::now());
        match occasion {
            Occasion::Due => {
                let is_recent = |(value, at): &(String, Instant)| {
                    *value == token.value && now - *at < RETRY_PAUSE
                };
                if self.due.as_ref().is_some_and(is_recent) {
                    return Ok(());
                }
                self.due = Some((token.value.clone(), now));
            }
            Occasion::Refused if self.refused.is_some_and(|at| now - at < REFUSAL_PAUSE) => {
                return Ok(());
            }
            Occasion::Refused => self.refused = Some(now),
        }
        match (kind, occasion) {
            (ProviderKind::Claude, Occasion::Due) => {
                claude::quota::ask_for_usage(probe).await.map(drop)
            }
            // It renews a token that has not expired only when its own call is refused.
            (ProviderKind::Claude, Occasion::Refused) => {
                claude::quota::call_for_one_turn(probe).await.map(drop)
            }
            _ => codex::login::renew(probe).await,
        }
    }
}
