//! The commands that act on tickets, such as `agbctl approve` and `agbctl retry`.

use agb_model::Branch;
use agb_proto::v1::{
    AdmitRequest, AllowRequest, AnswerRequest, ApproveRequest, CloseRequest, RetryRequest,
    TakeBackRequest, TellRequest,
};
use anyhow::Result;
use tonic::Status;

use super::handover;
use crate::connection::{Connection, call_coordinator};
use crate::home::Home;
use crate::interrupts::Interrupts;
use crate::output;
use crate::program::{self, Exit};

#[derive(clap::Args)]
struct TicketArg {
    /// A plan's id, 821, shop#821 or acme/shop#821
    ticket: String,
}

#[derive(clap::Args)]
pub(super) struct RetryArgs {
    #[command(flatten)]
    target: TicketArg,
    /// Go on from this branch of the current checkout. Its work is judged before any builder is called
    #[arg(long, value_name = "BRANCH")]
    from: Option<Branch>,
}

#[derive(clap::Args)]
pub(super) struct TellArgs {
    #[command(flatten)]
    target: TicketArg,
    /// The message
    #[arg(required = true, allow_hyphen_values = true, trailing_var_arg = true)]
    text: Vec<String>,
}

#[derive(clap::Args)]
pub(super) struct TicketsArg {
    /// Each is a plan's id, 821, shop#821 or acme/shop#821
    #[arg(required = true, value_name = "TICKET")]
    tickets: Vec<String>,
}

#[derive(clap::Args)]
pub(super) struct ApproveArgs {
    /// Each is 821, shop#821 or acme/shop#821
    #[arg(required = true, value_name = "TICKET")]
    tickets: Vec<String>,
    /// Also approve every pull request that they rest on
    #[arg(long)]
    stack: bool,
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

pub(super) async fn retry(RetryArgs { target, from }: RetryArgs, home: &Home) -> Result<Exit> {
    if let Some(branch) = from {
        return handover::hand_back(&target.ticket, &branch, home).await;
    }
    let request = RetryRequest { ticket: target.ticket, ..Default::default() };
    call_and_post(home, async |connection| {
        Ok(connection.client.retry(request.clone()).await?.into_inner().message)
    })
    .await
    .and_then(print_message)
}

pub(super) async fn answer(AnswerArgs { target, text }: AnswerArgs, home: &Home) -> Result<Exit> {
    let request = AnswerRequest { ticket: target.ticket, text: text.join(" "), question: None };
    call_and_post(home, async |connection| {
        Ok(connection.client.answer(request.clone()).await?.into_inner().message)
    })
    .await
    .and_then(print_message)
}

pub(super) async fn tell(TellArgs { target, text }: TellArgs, home: &Home) -> Result<Exit> {
    let request = TellRequest { ticket: target.ticket, text: text.join(" "), ..Default::default() };
    call_and_post(home, async |connection| {
        Ok(connection.client.tell(request.clone()).await?.into_inner().message)
    })
    .await
    .and_then(print_message)
}

pub(super) async fn allow(TicketsArg { tickets }: TicketsArg, home: &Home) -> Result<Exit> {
    for_each(tickets, async |ticket| {
        let request = AllowRequest { ticket, commit: None };
        Ok(call_coordinator(home, async |client| client.allow(request.clone()).await)
            .await?
            .message)
    })
    .await
}

pub(super) async fn approve(
    ApproveArgs { tickets, stack }: ApproveArgs,
    home: &Home,
) -> Result<Exit> {
    for_each(tickets, async |ticket| {
        let request = ApproveRequest { ticket, stack: Some(stack), ..Default::default() };
        let call = call_coordinator(home, async |client| client.approve(request.clone()).await);
        Ok(call.await?.message)
    })
    .await
}

pub(super) async fn unapprove(TicketsArg { tickets }: TicketsArg, home: &Home) -> Result<Exit> {
    for_each(tickets, async |ticket| {
        let request = TakeBackRequest { ticket };
        let call = call_coordinator(home, async |client| client.take_back(request.clone()).await);
        Ok(call.await?.message)
    })
    .await
}

pub(super) async fn close(TicketsArg { tickets }: TicketsArg, home: &Home) -> Result<Exit> {
    for_each(tickets, async |ticket| {
        let request = CloseRequest { ticket, ..Default::default() };
        call_and_post(home, async |connection| {
            Ok(connection.client.close(request.clone()).await?.into_inner().message)
        })
        .await
    })
    .await
}

/// Acts on each ticket, and prints what came of it. One that fails does not keep the others waiting.
async fn for_each(
    tickets: Vec<String>,
    act: impl AsyncFn(String) -> Result<String>,
) -> Result<Exit> {
    let mut last_error = None;
    for ticket in tickets {
        match act(ticket).await {
            Ok(message) => output::print(message + "\n")?,
            Err(error) => {
                let earlier = last_error.replace(error);
                earlier.iter().map(program::describe_error).for_each(output::error);
            }
        }
    }
    last_error.map_or(Ok(Exit::Success), Err)
}

pub(super) async fn admit(AdmitArgs { ticket, unblocks }: AdmitArgs, home: &Home) -> Result<Exit> {
    let request = AdmitRequest { ticket, unblocks };
    print_message(
        call_coordinator(home, async |client| client.admit(request.clone()).await).await?.message,
    )
}

/// Makes a call after which an issue must be changed, which needs a running coordinator.
async fn call_and_post(
    home: &Home,
    call: impl AsyncFn(&mut Connection) -> Result<String, Status>,
) -> Result<String> {
    let mut interrupts = Interrupts::listen()?;
    let mut connection = interrupts.cancellable(Connection::open(home)).await?;
    let message = interrupts.cancellable(connection.call(call)).await;
    connection.close(&mut interrupts).await?;
    message
}

fn print_message(message: String) -> Result<Exit> {
    output::print(message + "\n")?;
    Ok(Exit::Success)
}
