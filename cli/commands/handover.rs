//! `agbctl checkout` and `agbctl retry --from`: taking a ticket over, and handing it back.

use std::path::Path;

use agb_git::Checkout;
use agb_model::text::one_line;
use agb_model::{Branch, Commit};
use agb_proto::v1::{ExplainRequest, Explanation, GetWorkRequest, HandBackRequest};
use agb_proto::{pack, parse_all};
use agb_server::PUBLISHED_TRAILER;
use anyhow::{Context, Result, ensure};
use tokio_stream::StreamExt;

use crate::connection::Connection;
use crate::home::Home;
use crate::interrupts::Interrupts;
use crate::output;
use crate::program::Exit;

/// How much of a failure's detail goes into the commit's message.
const DETAIL_LINES: usize = 60;

#[derive(clap::Args)]
pub(super) struct CheckoutArgs {
    /// A plan's id, 821, shop#821 or acme/shop#821
    ticket: String,
    /// The branch to make [default: agb-TICKET]
    #[arg(long, value_name = "BRANCH")]
    branch: Option<Branch>,
}

impl CheckoutArgs {
    pub(super) async fn execute(self, home: &Home) -> Result<Exit> {
        let checkout = Checkout::containing(Path::new(".")).await?;
        with_connection(home, async |connection| self.fetch(&checkout, connection).await).await
    }

    async fn fetch(&self, checkout: &Checkout, connection: &mut Connection) -> Result<String> {
        let request = ExplainRequest { ticket: self.ticket.clone() };
        let why = connection
            .call(async |connection| connection.client.explain(request.clone()).await)
            .await?
            .into_inner();
        let id = &why.ticket.id;
        let branch = self.branch.clone().map_or_else(|| format!("agb-{id}").parse(), Ok)?;
        ensure!(
            checkout.tip(&branch).await?.is_none(),
            "the branch {branch} exists already; name another with --branch"
        );

        let known = shared_commits(&self.ticket, checkout, connection).await?;
        let known = known.into_iter().map(Into::into).collect();
        let request = GetWorkRequest { ticket: self.ticket.clone(), known };
        let mut pieces = connection.client.get_work(request).await?.into_inner();
        let header = pieces.message().await?.context("the coordinator sent no work")?;
        let work: Commit = header.commit.parse()?;
        let chunks = pieces.map(|piece| piece.map(|piece| piece.data));
        checkout.unpack(pack::collect(chunks, tempfile::tempfile()?, u64::MAX).await??).await?;
        let notes = notes(&why);
        let title = one_line(&why.ticket.title, 200);
        let trailer =
            format!("{PUBLISHED_TRAILER}: {}", header.published.as_deref().unwrap_or("none"));
        checkout.create_branch(&branch, &work, &format!("{title}\n\n{notes}\n{trailer}\n")).await?;
        let id = shlex::try_quote(id).unwrap_or_default();
        Ok(format!(
            "{notes}\nIts work is on the new branch {branch}, whose commit has these notes too.\n\
             Go there with: git switch {branch}\nHand it back with: agbctl retry {id} --from {branch}"
        ))
    }
}

/// Sends a branch to the coordinator, as the work that a ticket goes on from.
pub(super) async fn hand_back(ticket: &str, branch: &Branch, home: &Home) -> Result<Exit> {
    let checkout = Checkout::containing(Path::new(".")).await?;
    let tip = checkout.tip(branch).await?;
    let tip =
        tip.with_context(|| format!("{} has no branch {branch}", checkout.root().display()))?;
    if checkout.current_branch().await?.as_ref() == Some(branch)
        && !checkout.uncommitted(&Default::default()).await?.is_empty()
    {
        output::warn("the checkout has uncommitted changes, and only its commits are handed back");
    }
    with_connection(home, async |connection| {
        let known = shared_commits(ticket, &checkout, connection).await?;
        let header = HandBackRequest {
            ticket: ticket.to_owned(),
            commit: tip.to_string(),
            data: Vec::new(),
        };
        // A pack that a read error cuts short is refused by the coordinator.
        let chunks = pack::chunks(checkout.pack(&tip, &known).await?).map_while(Result::ok);
        let chunks = chunks.map(|data| HandBackRequest { data, ..Default::default() });
        let sent = connection.client.hand_back(tokio_stream::once(header).chain(chunks)).await;
        Ok(sent?.into_inner().message)
    })
    .await
}

/// Returns commits that both sides have. There is none if the checkout is of another repository.
async fn shared_commits(
    ticket: &str,
    checkout: &Checkout,
    connection: &mut Connection,
) -> Result<Vec<Commit>> {
    let request = ExplainRequest { ticket: ticket.to_owned() };
    let listed = connection
        .call(async |connection| connection.client.get_known_commits(request.clone()).await)
        .await?;
    let known = checkout.known_of(&parse_all(&listed.into_inner().commits)?).await?;
    ensure!(
        !known.is_empty(),
        "{} has none of the recent history of this ticket's base; run this in its repository, after `git fetch`",
        checkout.root().display()
    );
    Ok(known)
}

/// Prints what `work` returns.
async fn with_connection(
    home: &Home,
    work: impl AsyncFnOnce(&mut Connection) -> Result<String>,
) -> Result<Exit> {
    let mut interrupts = Interrupts::listen()?;
    let mut connection = interrupts.cancellable(Connection::open(home)).await?;
    let message = interrupts.cancellable(work(&mut connection)).await;
    connection.close(&mut interrupts).await?;
    output::print(message? + "\n")?;
    Ok(Exit::Success)
}

/// What a person needs to know in order to go on with a ticket.
fn notes(why: &Explanation) -> String {
    let indented = |text: &str| text.lines().map(|line| format!("  {line}\n")).collect::<String>();
    let mut notes = vec![format!(
        "Ticket {} is {}: {}\n",
        why.ticket.full_id, why.ticket.phase, why.ticket.reason
    )];
    if let Some(design) = &why.design {
        let tasks: String = design.tasks.iter().map(|task| format!("\n- {task}")).collect();
        notes.push(format!("Its design:\n{}", indented(&format!("{}{tasks}", design.text))));
    }
    notes.extend(
        why.account.iter().map(|account| format!("Its builder says:\n{}", indented(account))),
    );
    if let Some(failure) = &why.failure {
        let lines: Vec<_> = why.failure_detail.iter().flat_map(|detail| detail.lines()).collect();
        let detail = lines[lines.len().saturating_sub(DETAIL_LINES)..].join("\n");
        notes.push(format!("Its last failure:\n{}", indented(&format!("{failure}\n{detail}"))));
    }
    notes.join("\n")
}
