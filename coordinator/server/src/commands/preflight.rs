//! What would go wrong with a plan that is valid, found before any builder is called.

use std::sync::Arc;

use agb_layout::overlaps;
use agb_model::plan::{self, Dependencies, Entry};
use agb_model::{Brief, Topic, answer};
use agb_proto::v1;
use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use minijinja::context;
use serde::Serialize;

use super::ad_hoc::{AdHocGroup, WIDTH};
use crate::ServerContext;

const MAX_OVERLAPS: usize = 1000;
/// Each cold start takes a model call.
const MAX_COLD_STARTS: usize = 200;

/// The findings that need no model. Tickets are named by their ids.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Preflight {
    /// In a cycle, each ticket waits for the one before it, and the first for the last.
    pub cycle: Option<Vec<String>>,
    pub overlaps: Vec<Overlap>,
    /// Whether there are more overlaps than are listed.
    pub more_overlaps: bool,
    /// This is empty if there is a cycle.
    pub critical_path: Vec<String>,
    pub parallelism: usize,
}

#[derive(Serialize)]
pub struct Overlap {
    pub a: String,
    pub b: String,
    pub scopes: Vec<String>,
}

impl Preflight {
    pub fn of(entries: &[Entry]) -> Self {
        let order = Dependencies::of(entries);
        let id = |place: usize| entries[place].id.to_string();
        let found = overlaps(entries, &order, MAX_OVERLAPS + 1);
        let pace = order.parallelism();
        let more_overlaps = found.len() > MAX_OVERLAPS;
        let found = found.into_iter().take(MAX_OVERLAPS);
        Self {
            cycle: order.cycle().map(|cycle| cycle.into_iter().map(id).collect()),
            overlaps: found
                .map(|overlap| Overlap {
                    a: id(overlap.a),
                    b: id(overlap.b),
                    scopes: overlap.scopes,
                })
                .collect(),
            more_overlaps,
            parallelism: pace.as_ref().map_or(0, |pace| pace.width),
            critical_path: pace.into_iter().flat_map(|pace| pace.critical_path).map(id).collect(),
        }
    }
}

impl std::fmt::Display for Overlap {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (Self { a, b, .. }, scopes) = (self, self.scopes.join(", "));
        write!(f, "{a} and {b} overlap in {scopes}, and neither waits for the other")
    }
}

pub(crate) async fn find_gaps(
    server: &Arc<ServerContext>,
    request: v1::FindGapsRequest,
) -> Result<v1::FindGapsResponse> {
    let pools = server.queries.settings().await?.pools();
    let entries = plan::parse(&request.plan, &pools)?.0.entries;
    let briefs = entries.into_iter().map(|entry| entry.brief).collect();
    let mut tickets = cold_start(&AdHocGroup::open(server).await?, briefs).await?;
    tickets.retain(|ticket| !ticket.gaps.is_empty());
    Ok(v1::FindGapsResponse { tickets })
}

/// Returns, for each ticket in order, what it fails to tell a model that has nothing else to read.
pub(super) async fn cold_start(
    group: &AdHocGroup,
    tickets: Vec<Brief>,
) -> Result<Vec<v1::TicketGaps>> {
    ensure!(
        tickets.len() <= MAX_COLD_STARTS,
        "a cold start reads up to {MAX_COLD_STARTS} tickets, and there are {}; give --no-coldstart",
        tickets.len()
    );
    let reads = stream::iter(tickets).map(|ticket| gaps_of(group, ticket));
    reads.buffered(WIDTH).try_collect().await
}

async fn gaps_of(group: &AdHocGroup, ticket: Brief) -> Result<v1::TicketGaps> {
    let read = group.ask((Topic::ColdStart, &ticket.name), context! { ticket }, answer::findings);
    let gaps = read.await.with_context(|| format!("could not have {} read", ticket.name))?;
    Ok(v1::TicketGaps { id: ticket.name, gaps: gaps.into_iter().map(|gap| gap.claim).collect() })
}
