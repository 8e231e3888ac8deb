//! The status as Prometheus metrics. A label is a fixed word, or the name of a machine, pool, model
//! or project. It is never a ticket or a run, so the number of series stays small.

use std::collections::BTreeMap;

use agb_core::{Fact, HistoryEntry};
use agb_model::Usd;
use agb_proto::v1::{AgentView, PoolView, Status};
use agb_proto::word::{Health, Need, Phase, ScannerState, WordEnum};
use anyhow::Result;
use prometheus::{CounterVec, GaugeVec, Opts, Registry, TextEncoder};

const GB: f64 = 1e9;

/// What has happened since the coordinator started.
#[derive(Clone, Default)]
pub(crate) struct Totals {
    landed: u32,
    opened: u32,
    failures: BTreeMap<String, u32>,
    calls: BTreeMap<String, (u32, Usd)>,
}

impl Totals {
    pub(crate) fn count(&mut self, history: &[HistoryEntry]) {
        for entry in history {
            match &entry.fact {
                Fact::Landed { .. } => self.landed += 1,
                Fact::Opened { .. } => self.opened += 1,
                Fact::Failed { signature, .. } => {
                    *self.failures.entry(signature.clone()).or_default() += 1
                }
                Fact::Called { model, cost } => {
                    let (calls, total) = self.calls.entry(model.clone()).or_default();
                    *calls += 1;
                    *total += *cost;
                }
                Fact::PullEnded { .. }
                | Fact::Reverted { .. }
                | Fact::Shadowed { .. }
                | Fact::Gated(_)
                | Fact::Quota(_) => {}
            }
        }
    }
}

pub(crate) fn render(status: &Status, totals: &Totals) -> Result<String> {
    let metrics = Metrics(Registry::new_custom(Some("agb".to_owned()), None)?);
    metrics.work(status)?;
    metrics.machines(&status.agents)?;
    metrics.quota(&status.pools)?;
    metrics.projects(status)?;
    metrics.totals(totals)?;
    Ok(TextEncoder::new().encode_to_string(&metrics.0.gather())?)
}

/// A metric's name, its help, and how to read it.
type Column<T> = (&'static str, &'static str, fn(&T) -> Option<f64>);

struct Metrics(Registry);

impl Metrics {
    fn work(&self, status: &Status) -> Result<()> {
        let colours = per_word(|health: Health| flag(status.health == health));
        self.add("health", "1 for the fleet's health, and 0 for the others.", ["colour"], colours)?;

        let tickets = || status.tickets.iter();
        let phases = per_word(|phase: Phase| {
            tickets().filter(|ticket| ticket.phase == phase).count() as f64
        });
        self.add("tickets", "Tickets on record.", ["phase"], phases)?;
        let needs = per_word(|need: Need| {
            tickets().filter(|ticket| ticket.needs == Some(need.into())).count() as f64
        });
        self.add("tickets_waiting_on_owner", "Tickets that need a person.", ["need"], needs)?;

        let stalled = tickets().filter(|ticket| ticket.stalled).count() as f64;
        self.add(
            "tickets_stalled",
            "Tickets that have been quiet for too long.",
            [],
            [([], stalled)],
        )?;
        let startable = [([], f64::from(status.startable_clumps))];
        self.add("startable_clumps", "Clumps that lack nothing but a machine.", [], startable)?;
        let standbys = status.standbys.iter().map(|standby| {
            ([standby.name.as_str()], flag(standby.online && standby.problem.is_none()))
        });
        self.add(
            "standby_ready",
            "Whether it follows, and could take over.",
            ["standby"],
            standbys,
        )?;
        self.add("leases", "Live leases.", [], [([], status.leases.len() as f64)])?;
        self.add(
            "spent_today_dollars",
            "What today's calls are worth.",
            [],
            [([], status.spent_today_usd)],
        )
    }

    fn machines(&self, agents: &[AgentView]) -> Result<()> {
        let columns: [Column<AgentView>; 7] = [
            ("agent_online", "Whether it is connected.", |agent| Some(flag(agent.online))),
            ("agent_slots", "Its build slots.", |agent| Some(agent.slots.into())),
            ("agent_slots_in_use", "Its builds.", |agent| Some(agent.slots_in_use.into())),
            ("agent_disk_free_bytes", "Its free disk.", |agent| Some(agent.disk_free_gb? * GB)),
            ("agent_disk_guard_bytes", "The least disk that it works with.", |agent| {
                Some(agent.min_disk_gb? * GB)
            }),
            ("agent_memory_available_bytes", "Its available memory.", |agent| {
                Some(agent.memory_available_gb? * GB)
            }),
            ("agent_coding_processes", "Its coding CLIs, anyone's.", |agent| {
                agent.agent_processes.map(f64::from)
            }),
        ];
        columns.into_iter().try_for_each(|(name, help, read)| {
            self.add(
                name,
                help,
                ["agent"],
                agents.iter().filter_map(|agent| Some(([agent.name.as_str()], read(agent)?))),
            )
        })
    }

    fn quota(&self, pools: &[PoolView]) -> Result<()> {
        let columns: [Column<PoolView>; 4] = [
            ("pool_cap", "Its cap, as scaled by quota.", |pool| Some(pool.cap.into())),
            ("pool_configured_cap", "Its cap on full quota.", |pool| {
                Some(pool.configured_cap.into())
            }),
            ("pool_in_use", "Its calls under way.", |pool| Some(pool.in_use.into())),
            ("quota_remaining_ratio", "What is left of its tightest window.", |pool| {
                Some(pool.remaining_pct? / 100.0)
            }),
        ];
        columns.into_iter().try_for_each(|(name, help, read)| {
            let rows = pools
                .iter()
                .filter_map(|pool| Some(([pool.account.as_str(), &pool.name], read(pool)?)));
            self.add(name, help, ["account", "pool"], rows)
        })
    }

    fn projects(&self, status: &Status) -> Result<()> {
        let trips =
            status.breakers.iter().map(|breaker| ([breaker.repo.as_str()], flag(breaker.tripped)));
        self.add("breaker_tripped", "Whether its failure breaker has tripped.", ["repo"], trips)?;
        let Some(scanner) = &status.scanner else { return Ok(()) };
        let pulls = scanner
            .projects
            .iter()
            .map(|project| ([project.repo.as_str()], project.open_prs.into()));
        self.add("open_pull_requests", "agb's open pull requests.", ["repo"], pulls)?;
        let heartbeat =
            scanner.heartbeat_at.as_ref().filter(|_| scanner.state == ScannerState::Running);
        let heartbeat = heartbeat.map(|at| at.parse::<jiff::Timestamp>()).transpose()?;
        let heartbeat = heartbeat.map(|at| ([], at.as_second() as f64));
        self.add(
            "scanner_heartbeat_timestamp_seconds",
            "The running scanner's last heartbeat.",
            [],
            heartbeat,
        )
    }

    fn totals(&self, Totals { landed, opened, failures, calls }: &Totals) -> Result<()> {
        self.add(
            "tickets_landed_total",
            "Tickets that have merged.",
            [],
            [([], f64::from(*landed))],
        )?;
        self.add(
            "pull_requests_opened_total",
            "Pull requests that were opened.",
            [],
            [([], f64::from(*opened))],
        )?;
        let failures =
            failures.iter().map(|(signature, count)| ([signature.as_str()], f64::from(*count)));
        self.add("failures_total", "Failed attempts.", ["signature"], failures)?;
        let counts = calls.iter().map(|(model, (count, _))| ([model.as_str()], f64::from(*count)));
        self.add("model_calls_total", "Model calls for tickets.", ["model"], counts)?;
        let costs = calls.iter().map(|(model, (_, cost))| ([model.as_str()], cost.dollars()));
        self.add("model_cost_dollars_total", "What those calls are worth.", ["model"], costs)
    }

    /// Adds a gauge, or a counter if the name ends in `_total`, as Prometheus' convention has it.
    fn add<'a, const N: usize>(
        &self,
        name: &str,
        help: &str,
        labels: [&str; N],
        rows: impl IntoIterator<Item = ([&'a str; N], f64)>,
    ) -> Result<()> {
        let about = Opts::new(name, help);
        let rows = rows.into_iter();
        if name.ends_with("_total") {
            let counters = CounterVec::new(about, &labels)?;
            rows.for_each(|(labels, value)| counters.with_label_values(&labels).inc_by(value));
            return Ok(self.0.register(Box::new(counters))?);
        }
        let gauges = GaugeVec::new(about, &labels)?;
        rows.for_each(|(labels, value)| gauges.with_label_values(&labels).set(value));
        Ok(self.0.register(Box::new(gauges))?)
    }
}

/// Makes one row for each value of an enum, labelled with the value's word.
fn per_word<T: WordEnum>(measure: impl Fn(T) -> f64) -> Vec<([&'static str; 1], f64)> {
    T::VARIANTS.iter().map(|&value| ([value.into()], measure(value))).collect()
}

fn flag(is_true: bool) -> f64 {
    u8::from(is_true).into()
}
