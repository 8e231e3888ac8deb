//! `agbctl retry`, `approve`, `answer` and `admit`: the commands that act on one ticket.

use agb_proto::v1::{AdmitRequest, AnswerRequest, ApproveRequest, RetryRequest};
use anyhow::Result;
use tonic::Status;

use crate::connection::{Connection, call_coordinator};
use crate::home::Home;
use crate::interrupts::Interrupts;
use crate::output;
use crate::program::Exit;

#[derive(clap::Args)]
pub(super) struct TicketArg {
    /// A plan's id, 821, shop#821 or acme/shop#821
    ticket: String,
}

#[derive(clap::Args)]
pub(super) struct AnswerArgs {
    #[command(flatten)]
    target: TicketArg,
    /// The answer
    #[arg(required = true, allow_hyphen_values = true, trailing_var_arg = true)]
    text: Vec<String>,
}

#[derive(clap::Args)]
pub(super) struct AdmitArgs {
    /// The late issue: 821, shop#821 or acme/shop#821
    ticket: String,
    /// The ticket of the burn that needs it
    #[arg(long, value_name = "TICKET")]
    unblocks: String,
}

pub(super) async fn retry(TicketArg { ticket }: TicketArg, home: &Home) -> Result<Exit> {
    let request = RetryRequest { ticket, since: None };
    call_and_relabel(home, async |connection| {
        Ok(connection.client.retry(request.clone()).await?.into_inner().message)
    })
    .await
}

pub(super) async fn answer(AnswerArgs { target, text }: AnswerArgs, home: &Home) -> Result<Exit> {
    let request = AnswerRequest { ticket: target.ticket, text: text.join(" "), question: None };
    call_and_relabel(home, async |connection| {
        Ok(connection.client.answer(request.clone()).await?.into_inner().message)
    })
    .await
}

pub(super) async fn approve(TicketArg { ticket }: TicketArg, home: &Home) -> Result<Exit> {
    let request = ApproveRequest { ticket, head: None, base: None };
    print_message(
        call_coordinator(home, async |client| client.approve(request.clone()).await).await?.message,
    )
}

pub(super) async fn admit(AdmitArgs { ticket, unblocks }: AdmitArgs, home: &Home) -> Result<Exit> {
    let request = AdmitRequest { ticket, unblocks };
    print_message(
        call_coordinator(home, async |client| client.admit(request.clone()).await).await?.message,
    )
}

/// Makes a call after which an issue's label must be put back, which needs a running coordinator.
async fn call_and_relabel(
    home: &Home,
    call: impl AsyncFn(&mut Connection) -> Result<String, Status>,
) -> Result<Exit> {
    let mut interrupts = Interrupts::listen()?;
    let mut connection = interrupts.cancellable(Connection::open(home)).await?;
    let message = interrupts.cancellable(connection.call(call)).await;
    connection.close(&mut interrupts).await?;
    print_message(message?)
}

fn print_message(message: String) -> Result<Exit> {
    output::print(message + "\n")?;
    Ok(Exit::Success)
}
