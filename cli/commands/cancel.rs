//! `agbctl cancel`.

use agb_proto::v1::CancelRequest;
use anyhow::Result;

use crate::fleet::visit;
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
        let answer = visit::ask(home, async |client| client.cancel(request.clone()).await).await?;
        output::print(answer.message + "\n")?;
        Ok(Verdict::Good)
    }
}
