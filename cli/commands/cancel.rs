//! `agbctl cancel`.

use agb_proto::v1::CancelRequest;
use anyhow::Result;

use crate::fleet::Fleet;
use crate::home::Home;
use crate::output;
use crate::program::Verdict;

#[derive(clap::Args)]
pub(super) struct Args {
    /// A ticket, or the id of a run
    #[arg(value_name = "TICKET")]
    target: String,
}

impl Args {
    pub(super) async fn execute(self, home: &Home) -> Result<Verdict> {
        let request = CancelRequest { target: self.target, reason: String::new() };
        let answer = Fleet::visit(home, async |fleet| fleet.client.cancel(request.clone()).await).await?;
        output::print(answer.into_inner().message + "\n")?;
        Ok(Verdict::Good)
    }
}
