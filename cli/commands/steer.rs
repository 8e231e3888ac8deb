//! `agbctl retry`, `approve`, `answer` and `admit`: a word about one ticket.

use agb_proto::v1::{AdmitRequest, AnswerRequest, ApproveRequest, RetryRequest};
use anyhow::Result;
use tonic::Status;

use crate::fleet::{Fleet, visit};
use crate::home::Home;
use crate::interrupts::Interrupts;
use crate::output;
use crate::program::Verdict;
use crate::run::ORPHANED;

#[derive(clap::Args)]
pub(super) struct TicketArg {
    /// A plan's id, 821, shop#821 or acme/shop#821
    ticket: String,
}

#[derive(clap::Args)]
pub(super) struct AnswerArgs {
    #[command(flatten)]
    of: TicketArg,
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

pub(super) async fn retry(TicketArg { ticket }: TicketArg, home: &Home) -> Result<Verdict> {
    let request = RetryRequest { ticket, since: None };
    relabelling(home, async |it| Ok(it.client.retry(request.clone()).await?.into_inner().message))
        .await
}

pub(super) async fn answer(AnswerArgs { of, text }: AnswerArgs, home: &Home) -> Result<Verdict> {
    let request = AnswerRequest { ticket: of.ticket, text: text.join(" "), question: None };
    relabelling(home, async |it| Ok(it.client.answer(request.clone()).await?.into_inner().message))
        .await
}

pub(super) async fn approve(TicketArg { ticket }: TicketArg, home: &Home) -> Result<Verdict> {
    let request = ApproveRequest { ticket, head: None, base: None };
    say(visit::ask(home, async |client| client.approve(request.clone()).await).await?.message)
}

pub(super) async fn admit(
    AdmitArgs { ticket, unblocks }: AdmitArgs,
    home: &Home,
) -> Result<Verdict> {
    let request = AdmitRequest { ticket, unblocks };
    say(visit::ask(home, async |client| client.admit(request.clone()).await).await?.message)
}

/// For a call that needs a coordinator at work, to put an issue's label back.
async fn relabelling(
    home: &Home,
    call: impl AsyncFn(&mut Fleet) -> Result<String, Status>,
) -> Result<Verdict> {
    let mut interrupts = Interrupts::listen()?;
    let mut fleet = interrupts.unless(Fleet::engage(home, ORPHANED)).await?;
    let message = interrupts.unless(fleet.call(call)).await;
    fleet.leave(&mut interrupts).await?;
    say(message?)
}

fn say(message: String) -> Result<Verdict> {
    output::print(message + "\n")?;
    Ok(Verdict::Good)
}
