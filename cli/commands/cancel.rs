//! `agbctl cancel`.

use agb_proto::v1::CancelRequest;
use anyhow::Result;

use crate::connection::call_coordinator;
use crate::home::Home;
use crate::output;
use crate::program::Exit;

#[derive(clap::Args)]
pub(super) struct Args {
    /// A ticket, or the id of a run
    #[arg(value_name = "TICKET")]
    target: String,
}

impl Args {
    pub(super) async fn execute(self, home: &Home) -> Result<Exit> {
        let request = CancelRequest { target: self.target, reason: String::new() };
        let answer =
            call_coordinator(home, async |client| client.cancel(request.clone()).await).await?;
        output::print(answer.message + "\n")?;
        Ok(Exit::Success)
    }
}
