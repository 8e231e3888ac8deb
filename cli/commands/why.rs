//! `agbctl why`.

use agb_proto::v1::{CallView, ExplainRequest, Explanation};
use anyhow::Result;
use console::style;

use crate::evidence;
use crate::fleet::visit;
use crate::home::Home;
use crate::output::{self, Format};
use crate::program::Verdict;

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
    let standing = match ticket.reason.strip_prefix(&ticket.phase) {
        Some(rest) => format!("{phase}{rest}"),
        None => format!("{phase}: {}", ticket.reason),
    };
    let mut sections = vec![format!("{name}  {}\n{standing}\n", ticket.title)];
    let id = shlex::try_quote(&ticket.id).unwrap_or_default();
    sections.extend(ticket.question.map(|_| format!("Answer with: agbctl answer {id} TEXT\n")));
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
            lines.map(|it| format!("  {it}\n")).collect::<String>()
        ));
    }
    sections.extend(explanation.evidence.as_ref().map(evidence::in_words));
    if let Some(detail) = &explanation.failure_detail {
        let lines: Vec<_> = detail.trim_end().lines().map(|line| format!("  {line}\n")).collect();
        let last = &lines[lines.len().saturating_sub(DETAIL_LINES)..];
        sections.push(format!("Its last failure ended with:\n{}", last.concat()));
    }
    if let Some(work) = &explanation.kept_work {
        let repo = shlex::try_quote(&work.repo).unwrap_or_default();
        sections.push(format!(
            "Its work is kept. To see it:\n  git --git-dir {repo} show {}\n",
            work.r#ref
        ));
    }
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

fn call(call: &CallView) -> [String; 8] {
    let usage = call.usage.unwrap_or_default();
    let remarks = call.on_credit.then(|| "on credit".to_owned()).into_iter();
    let remarks = remarks.chain(call.cause.as_ref().map(|cause| cause.replace('_', " ")));
    [
        output::time(&call.ended_at),
        call.agent.clone(),
        call.role.clone(),
        format!("{}/{}", call.pool, call.model),
        usage.input_tokens.to_string(),
        usage.output_tokens.to_string(),
        format!("${:.2}", usage.cost_usd),
        remarks.collect::<Vec<_>>().join(", "),
    ]
}
