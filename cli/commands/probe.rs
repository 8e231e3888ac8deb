//! `agbctl probe`.

use std::collections::BTreeSet;

use agb_model::AdHocTask;
use agb_proto::v1::{BurstView, MeasureBurstRequest};
use anyhow::Result;
use serde_json::json;

use crate::connection::Connection;
use crate::home::Home;
use crate::output::{self, Format};
use crate::program::{self, Exit};

/// Calls that take this many times as long as at the first width are queueing somewhere.
const SLOWDOWN: u64 = 2;
/// A median that is shorter than this is mostly noise.
const LEAST_MEDIAN_MS: u64 = 250;

#[derive(clap::Args)]
pub(super) struct Args {
    /// How many calls to make at once, such as 2,4,8
    #[arg(default_value = "2,4,8", value_parser = parse_widths)]
    widths: Widths,
    /// POOL, POOL/MODEL or MODEL [default: the cheap tier's]
    model: Option<String>,
    #[command(flatten)]
    format: Format,
}

/// The widths are in ascending order, and there is at least one.
#[derive(Clone)]
struct Widths(Vec<u32>);

fn parse_widths(text: &str) -> Result<Widths, String> {
    let width = |text: &str| {
        text.trim().parse().ok().filter(|width| (1..=AdHocTask::MAX_WIDTH).contains(width))
    };
    let widths: Option<BTreeSet<_>> = text.split(',').map(width).collect();
    let mistake = || format!("expected numbers from 1 to {}, such as 2,4,8", AdHocTask::MAX_WIDTH);
    Ok(Widths(widths.ok_or_else(mistake)?.into_iter().collect()))
}

impl Args {
    pub(super) async fn execute(self, home: &Home) -> Result<Exit> {
        Connection::scoped(home, async |connection| {
            let bursts = self.measure(connection).await?;
            let cap = suggested_cap(&bursts);
            self.format.print(&json!({ "widths": bursts, "suggestedCap": cap }), |_| {
                to_text(&bursts, cap)
            })?;
            Ok(Exit::success_if(cap.is_some()))
        })
        .await
    }

    async fn measure(&self, connection: &mut Connection) -> Result<Vec<BurstView>> {
        let mut bursts = Vec::<BurstView>::new();
        for &width in &self.widths.0 {
            // Every width must go to the same model, or they cannot be compared.
            let model = bursts
                .first()
                .map(|first| format!("{}/{}", first.pool, first.model))
                .or(self.model.clone());
            output::say(format_args!("measuring {width} at once"));
            let request = MeasureBurstRequest { width, model };
            match connection
                .call(async |connection| connection.client.measure_burst(request.clone()).await)
                .await
            {
                Ok(burst) => bursts.push(burst.into_inner()),
                Err(error) if bursts.is_empty() => return Err(error),
                // What has been measured is paid for, and is shown.
                Err(error) => {
                    output::warn(format_args!(
                        "stopped before {width}: {}",
                        program::describe_error(&error)
                    ));
                    break;
                }
            }
        }
        Ok(bursts)
    }
}

/// Finds the greatest width up to which every call succeeded without queueing. If some calls failed
/// at the first width, it is the number that succeeded there, and `None` if none did.
fn suggested_cap(bursts: &[BurstView]) -> Option<u32> {
    let first = bursts.first()?;
    let slowest = first.median_ms?.max(LEAST_MEDIAN_MS) * SLOWDOWN;
    let is_sound =
        |burst: &&BurstView| burst.successes == burst.width && burst.median_ms <= Some(slowest);
    Some(bursts.iter().take_while(is_sound).last().map_or(first.successes, |burst| burst.width))
}

fn to_text(bursts: &[BurstView], cap: Option<u32>) -> String {
    let seconds =
        |ms: Option<u64>| ms.map_or("-".to_owned(), |ms| format!("{:.1} s", ms as f64 / 1e3));
    let row = |burst: &BurstView| {
        let successes = format!("{}/{}", burst.successes, burst.width);
        [
            burst.width.to_string(),
            successes,
            seconds(burst.median_ms),
            seconds(burst.longest_ms),
            burst.failures.join("; "),
        ]
    };
    let table =
        output::table(["WIDTH", "SUCCESSES", "MEDIAN", "LONGEST", ""], bursts.iter().map(row));
    let BurstView { pool, model, agent, .. } = bursts.first().cloned().unwrap_or_default();
    let verdict = match cap {
        Some(cap) => format!("Suggested cap for the pool {pool}: {cap}"),
        None => "No call succeeded at the first width, so there is no cap to suggest.".to_owned(),
    };
    format!("{pool}/{model} on {agent}\n{table}{verdict}\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cap_ends_at_the_first_width_that_fails_or_queues() {
        let cap = |results: [(u32, u64); 3]| {
            let bursts = [2, 4, 8].into_iter().zip(results).map(|(width, (successes, ms))| {
                let median_ms = (successes > 0).then_some(ms);
                BurstView { width, successes, median_ms, ..BurstView::default() }
            });
            suggested_cap(&bursts.collect::<Vec<_>>())
        };
        assert_eq!(cap([(2, 1000), (4, 1500), (8, 2000)]), Some(8));
        assert_eq!(cap([(2, 1000), (4, 1500), (8, 2001)]), Some(4));
        assert_eq!(cap([(2, 1000), (3, 1000), (8, 1000)]), Some(2));
        assert_eq!(cap([(1, 1000), (4, 1000), (8, 1000)]), Some(1));
        assert_eq!(cap([(0, 0), (4, 1000), (8, 1000)]), None);
    }
}
