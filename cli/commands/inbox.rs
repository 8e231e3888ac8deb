//! `agbctl inbox`.

use agb_model::text::counted;
use agb_proto::v1::{GetInboxRequest, Inbox, InboxItem, TicketView};
use agb_proto::word::{Need, Word};
use anyhow::Result;
use console::style;

use crate::connection::call_coordinator;
use crate::home::Home;
use crate::output::{self, Format};
use crate::program::Exit;

pub(super) async fn execute(format: Format, home: &Home) -> Result<Exit> {
    let inbox =
        call_coordinator(home, async |client| client.get_inbox(GetInboxRequest {}).await).await?;
    format.print(&inbox, to_text)?;
    Ok(Exit::Success)
}

/// The command of `agbctl` that gives a ticket what it needs.
pub(super) fn command_for(ticket: &TicketView) -> Option<&'static str> {
    match ticket.needs.as_ref().and_then(Word::known)? {
        Need::Approval => Some("approve"),
        Need::Consent => Some("allow"),
        Need::Answer => Some("answer"),
        Need::Retry => Some("retry"),
        Need::Confirmation => Some("close"),
        Need::Look => None,
    }
}

/// A ticket's question in full, with the options that it offers.
pub(super) fn question_of(ticket: &TicketView) -> Vec<String> {
    let text = ticket.question_text.iter().flat_map(|text| text.lines()).map(str::to_owned);
    let options = (1..).zip(&ticket.options).map(|(number, option)| format!("{number}. {option}"));
    text.chain(options).collect()
}

fn to_text(Inbox { items }: &Inbox) -> String {
    if items.is_empty() {
        return "Nothing waits for you.\n".to_owned();
    }
    items.iter().map(describe).collect::<Vec<_>>().join("\n")
}

fn describe(InboxItem { ticket, frees, doubts, .. }: &InboxItem) -> String {
    let name = ticket.issue_name.as_ref().unwrap_or(&ticket.id);
    let frees = Some(*frees as usize).filter(|count| *count > 0);
    let frees = frees.map(|count| format!("  (frees {})", counted(count, "ticket")));
    let head = format!("{}  {}{}\n", style(name).bold(), ticket.title, frees.unwrap_or_default());

    let mut lines = question_of(ticket);
    match ticket.needs.as_ref().and_then(Word::known) {
        Some(Need::Answer) => {}
        Some(Need::Confirmation) => lines.push(format!("nothing to do: {}", ticket.reason)),
        _ => lines.push(output::with_local_times(&ticket.reason)),
    }
    lines.extend(ticket.pull.iter().flat_map(|pull| &pull.risk).map(|risk| match risk.is_low {
        true => "Risk: low".to_owned(),
        false => format!("Risk: {}", risk.reason),
    }));
    let doubts =
        doubts.iter().flat_map(|doubts| doubts.lines()).filter(|line| !line.trim().is_empty());
    lines.extend(doubts.map(|doubt| format!("Doubt: {}", doubt.trim_start_matches(['-', ' ']))));
    if let Some(command) = command_for(ticket) {
        let text = if ticket.question.is_some() { " TEXT" } else { "" };
        let name = shlex::try_quote(name).unwrap_or_default();
        lines.push(style(format!("agbctl {command} {name}{text}")).cyan().to_string());
    }
    head + &lines.iter().map(|line| format!("  {line}\n")).collect::<String>()
}
