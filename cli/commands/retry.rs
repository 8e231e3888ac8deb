//! `agbctl retry`.

use agb_proto::v1::RetryRequest;
use anyhow::Result;

use crate::fleet::Fleet;
use crate::home::Home;
use crate::interrupts::Interrupts;
use crate::output;
use crate::program::Verdict;
use crate::run::ORPHANED;

#[derive(clap::Args)]
pub(super) struct Args {
    /// A plan's id, 821, shop#821 or acme/shop#821
    ticket: String,
}

impl Args {
    /// It needs a coordinator at work, to put an issue's label back.
    pub(super) async fn execute(self, home: &Home) -> Result<Verdict> {
        let (request, mut interrupts) =
            (RetryRequest { ticket: self.ticket }, Interrupts::listen()?);
        let mut fleet = interrupts.unless(Fleet::engage(home, ORPHANED)).await?;
        let retry = fleet.call(async |fleet| fleet.client.retry(request.clone()).await);
        let answer = interrupts.unless(retry).await;
        fleet.leave(&mut interrupts).await?;
        output::print(answer?.into_inner().message + "\n")?;
        Ok(Verdict::Good)
    }
}
