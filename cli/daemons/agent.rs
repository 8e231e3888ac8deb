//! `agb-agent`.

use agb_agent::Agent;
use anyhow::Result;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::home::{HomeArg, Role};
use crate::interrupts::Interrupts;
use crate::program::Verdict;
use crate::settings;

/// Builds and checks tickets for a coordinator. Serves until it is stopped.
#[derive(clap::Parser)]
#[command(name = "agb-agent", version)]
pub(crate) struct Args {
    #[command(flatten)]
    home: HomeArg,
}

impl Args {
    pub(crate) async fn serve(self) -> Result<Verdict> {
        let home = self.home.open()?;
        let _locks = home.lock_for_daemon(Role::Agent).await?;
        let mut interrupts = Interrupts::listen()?;
        let settings = settings::load(home.path())?;
        let (changes, current) = watch::channel(settings.clone());
        let agent = Agent::open(home.path(), current).await?;

        let shutdown = CancellationToken::new();
        let reload = settings::watch(home.path(), settings, async |settings| match settings {
            Ok(settings) => _ = changes.send_replace(settings),
            Err(problem) => tracing::warn!("{problem}"),
        });
        let stop_when_asked = async {
            tokio::select! {
                _ = interrupts.next() => shutdown.cancel(),
                _ = reload => {}
            }
        };
        tokio::join!(agent.serve(shutdown.clone()), stop_when_asked);
        Ok(Verdict::Good)
    }
}
