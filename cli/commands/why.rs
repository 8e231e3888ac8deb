//! `agbctl why`.

use agb_proto::v1::{CallView, Consent, ExplainRequest, Explanation, TierChoiceView};
use agb_proto::word::Need;
use anyhow::Result;
use console::style;

use super::inbox;
use crate::connection::call_coordinator;
use crate::evidence;
use crate::home::Home;
use crate::output::{self, Format};
use crate::program::Exit;

/// How much of a failure's detail is shown in words. `--json` and `logs` have more.
const DETAIL_LINES: usize = 20;

#[derive(clap::Args)]
pub(super) struct Args {
    /// A plan's id, 821, shop#821 or acme/shop#821
    ticket: String,
    #[command(flatten)]
    format: Format,
}

impl Args {
    pub(super) async fn execute(self, home: &Home) -> Result<Exit> {
        let request = ExplainRequest { ticket: self.ticket };
        let explanation =
            call_coordinator(home, async |client| client.explain(request.clone()).await).await?;
        self.format.print(&explanation, to_text)?;
        Ok(Exit::Success)
    }
}

fn to_text(explanation: &Explanation) -> String {
    let ticket = &explanation.ticket;
    let name = style(&ticket.id).bold();
    let phase = output::phase(&ticket.phase);
    let standing = match ticket.reason.get(ticket.phase.to_string().len()..) {
        // The coloured word replaces the plain one, so that the phase is not named twice.
        Some(rest) if explanation.reason_names_phase => format!("{phase}{rest}"),
        _ => format!("{phase}: {}", ticket.reason),
    };
    let standing = output::with_local_times(&standing);
    let mut sections = vec![format!("{name}  {}\n{standing}\n", ticket.title)];
    let id = shlex::try_quote(&ticket.id).unwrap_or_default();
    if ticket.question.is_some() {
        sections
            .push(inbox::question_of(ticket).iter().map(|line| format!("  {line}\n")).collect());
        sections.push(format!("Answer with: agbctl answer {id} TEXT\n"));
    }
    if ticket.needs == Some(Need::Consent.into()) {
        let evidence = explanation.evidence.as_ref();
        let consent = evidence.and_then(|evidence| evidence.record.consent.as_ref());
        sections.extend(consent.map(describe_consent));
        sections.push(format!(
            "Allow it with: agbctl allow {id}\nOr have it built anew with: agbctl retry {id}\n"
        ));
    }
    sections.push(output::columns(
        explanation
            .history
            .iter()
            .map(|note| [style(output::time(&note.at)).dim().to_string(), note.text.clone()]),
    ));
    if let Some(design) = &explanation.design {
        let tasks = design.tasks.iter().map(|task| format!("- {task}"));
        let lines = design.text.lines().map(str::to_owned).chain(tasks);
        sections.push(format!(
            "Its design:\n{}",
            lines.map(|line| format!("  {line}\n")).collect::<String>()
        ));
    }
    sections.extend(explanation.account.iter().map(|account| {
        format!(
            "Its builder says:\n{}",
            account.lines().map(|line| format!("  {line}\n")).collect::<String>()
        )
    }));
    sections.extend(explanation.evidence.as_ref().map(evidence::to_text));
    if let Some(detail) = &explanation.failure_detail {
        let lines: Vec<_> = detail.trim_end().lines().map(|line| format!("  {line}\n")).collect();
        let last = &lines[lines.len().saturating_sub(DETAIL_LINES)..];
        sections.push(format!("Its last failure ended with:\n{}", last.concat()));
    }
    if let Some(work) = &explanation.kept_work {
        let repo = shlex::try_quote(&work.repo).unwrap_or_default();
        sections.push(format!(
            "Its work is kept. To see it:\n  git --git-dir {repo} show {}\nTo take it over: agbctl checkout {id}\n",
            work.r#ref
        ));
    }
    sections.extend(explanation.tier_choice.as_ref().map(describe_tier));
    if let Some(used) = output::usage(explanation.usage) {
        let headings = ["CALL ENDED", "AGENT", "ROLE", "MODEL", "INPUT", "OUTPUT", "COST", ""];
        sections.push(
            output::table(headings, explanation.calls.iter().map(call))
                + &format!("It has used {used}.\n"),
        );
    }
    sections.retain(|section| !section.is_empty());
    sections.join("\n")
}

fn describe_tier(TierChoiceView { reason, unit, estimates, .. }: &TierChoiceView) -> String {
    let cost = |amount: f64| {
        if unit == "usd" { format!("${amount:.3}") } else { format!("{amount:.1} cheap calls") }
    };
    let rows = estimates.iter().map(|estimate| {
        let good = match estimate.attempts {
            0 => "untried, so guessed".to_owned(),
            attempts => format!("{} of {attempts}", estimate.successes),
        };
        [estimate.tier.clone(), good, cost(estimate.attempt_cost), cost(estimate.merge_cost)]
    });
    format!(
        "It {reason}.\n{}",
        output::table(["TIER", "GOOD ATTEMPTS", "AN ATTEMPT", "TO A MERGE"], rows)
    )
}

fn describe_consent(Consent { items, reason, diff, .. }: &Consent) -> String {
    let indented = |text: &str| text.lines().map(|line| format!("  {line}\n")).collect::<String>();
    let items: String = items.iter().map(|item| format!("  - {}\n", item.what)).collect();
    let reason = indented(if reason.is_empty() { "It gave no reason." } else { reason });
    format!(
        "Only a person can allow these things in it:\n{items}\nIts builder says:\n{reason}\nThe change:\n{}",
        indented(diff)
    )
}

fn call(call: &CallView) -> [String; 8] {
    let usage = call.usage;
    let remarks = call.on_credit.then(|| "on credit".to_owned()).into_iter();
    let remarks =
        remarks.chain(call.cause.as_ref().map(|cause| cause.to_string().replace('_', " ")));
    [
        output::time(&call.ended_at),
        call.agent.clone(),
        call.role.to_string(),
        format!("{}/{}", call.pool, call.model),
        usage.input_tokens.to_string(),
        usage.output_tokens.to_string(),
        format!("${:.2}", usage.cost_usd),
        remarks.collect::<Vec<_>>().join(", "),
    ]
}
