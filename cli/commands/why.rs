//! `agbctl why`.

use agb_proto::v1::{ExplainRequest, Explanation};
use anyhow::Result;
use console::style;

use crate::fleet::visit;
use crate::home::Home;
use crate::output::{self, Format};
use crate::program::Verdict;

/// How much of the evidence is shown in words. `--json` and `logs` have more.
const EVIDENCE_LINES: usize = 20;

#[derive(clap::Args)]
pub(super) struct Args {
    /// A plan's id, 821, shop#821 or acme/shop#821
    ticket: String,
    #[command(flatten)]
    format: Format,
}

impl Args {
    pub(super) async fn execute(self, home: &Home) -> Result<Verdict> {
        let request = ExplainRequest { ticket: self.ticket };
        let explanation =
            visit::ask(home, async |client| client.explain(request.clone()).await).await?;
        self.format.print(&explanation, in_words)?;
        Ok(Verdict::Good)
    }
}

fn in_words(explanation: &Explanation) -> String {
    let ticket = explanation.ticket.clone().unwrap_or_default();
    let (name, phase) = (style(&ticket.id).bold(), output::phase(&ticket.phase));
    let mut sections = vec![format!("{name}  {}\n{phase}: {}\n", ticket.title, ticket.reason)];
    sections.push(output::columns(
        explanation
            .history
            .iter()
            .map(|note| [style(output::time(&note.at)).dim().to_string(), note.text.clone()]),
    ));
    if let Some(evidence) = &explanation.evidence {
        let lines: Vec<_> = evidence.trim_end().lines().map(|line| format!("  {line}\n")).collect();
        let last = &lines[lines.len().saturating_sub(EVIDENCE_LINES)..];
        sections.push(format!("Its last failure ended with:\n{}", last.concat()));
    }
    if let Some(work) = &explanation.kept_work {
        let repo = shlex::try_quote(&work.repo).unwrap_or_default();
        sections
            .push(format!("Its work is kept. To see it:\n  git -C {repo} show {}\n", work.r#ref));
    }
    let Explanation { input_tokens, output_tokens, cost_usd, .. } = explanation;
    if input_tokens + output_tokens > 0 {
        sections.push(format!("It has used {input_tokens} input and {output_tokens} output tokens, worth ${cost_usd:.2}.\n"));
    }
    sections.retain(|section| !section.is_empty());
    sections.join("\n")
}
