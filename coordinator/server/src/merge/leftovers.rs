//! Filing one issue with all the findings that a burn's reviewers left.

use std::collections::BTreeMap;

use agb_core::EffectResult;
use agb_model::text::counted;
use agb_model::{Finding, Project, TicketId};
use anyhow::Result;
use minijinja::context;

use crate::ServerContext;
use crate::project::Access;
use crate::tracker::markdown;

const TEMPLATE: &str = include_str!("../../templates/leftovers.md");
const FOOT: &str =
    "None of these held a change back. Label this issue as ready to have them mended.";

pub(super) async fn file(
    server: &ServerContext,
    project: &Project,
    key: &str,
    findings: &[(TicketId, Vec<Finding>)],
) -> Result<EffectResult> {
    let mut files = BTreeMap::<_, Vec<_>>::new();
    for (ticket, findings) in findings {
        for finding in findings {
            files
                .entry(&finding.file)
                .or_default()
                .push(context! { finding, ticket => ticket.cited() });
        }
    }
    let title = format!("{} left by review", counted(files.values().flatten().count(), "finding"));
    let access = Access::to(server, project).await?;
    let mark = format!("<!-- agb:leftovers {key} -->");
    let body = markdown::render([&mark, TEMPLATE, FOOT], context! { files }, &access.secrets())?;
    access.forge.repository().await?;
    Ok(EffectResult::Filed(access.forge.open_issue(&title, &body).await?.url))
}
