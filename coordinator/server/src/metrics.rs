//! The status as Prometheus metrics. Labels are fixed words, or the names of machines, pools, models
//! and projects: never a ticket or a run.

use std::collections::BTreeMap;

use agb_core::{Fact, HistoryEntry};
use agb_model::{Phase, Usd};
use agb_proto::VariantArray;
use agb_proto::v1::{AgentView, PoolView, Status};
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
                Fact::Quota(_) => {}
            }
        }
    }
}

pub(crate) fn render(status: &Status, totals: &Totals) -> Result<String> {
    let page = Page(Registry::new_custom(Some("agb".to_owned()), None)?);
    page.work(status)?;
    page.machines(&status.agents)?;
    page.quota(&status.pools)?;
    page.projects(status)?;
    page.totals(totals)?;
    Ok(TextEncoder::new().encode_to_string(&page.0.gather())?)
}

/// A metric's name, its help, and how to read it.
type Column<T> = (&'static str, &'static str, fn(&T) -> Option<f64>);

struct Page(Registry);

impl Page {
    fn work(&self, status: &Status) -> Result<()> {
        let colours = ["green", "yellow", "red"].map(|it| ([it], flag(status.health == it)));
        self.add("health", "1 for the fleet's health, and 0 for the others.", ["colour"], colours)?;

        let tickets = || status.tickets.iter();
        let phases: Vec<_> = Phase::VARIANTS.iter().map(Phase::to_string).collect();
        let in_phase = |phase: &str| tickets().filter(|it| it.phase == phase).count() as f64;
        self.add(
            "tickets",
            "Tickets on record.",
            ["phase"],
            phases.iter().map(|it| ([it.as_str()], in_phase(it))),
        )?;
        let needing =
            |need| tickets().filter(|it| it.needs.as_deref() == Some(need)).count() as f64;
        let needs = ["approval", "answer", "retry", "look"].map(|need| ([need], needing(need)));
        self.add("tickets_waiting_on_owner", "Tickets that need a person.", ["need"], needs)?;

        let stalled = tickets().filter(|it| it.stalled).count() as f64;
        self.add(
            "tickets_stalled",
            "Tickets that have been quiet for too long.",
            [],
            [([], stalled)],
        )?;
        let startable = [([], f64::from(status.startable_clumps))];
        self.add("startable_clumps", "Clumps that lack nothing but a machine.", [], startable)?;
        let standbys = status
            .standbys
            .iter()
            .map(|it| ([it.name.as_str()], flag(it.online && it.problem.is_none())));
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
            ("agent_online", "Whether it is connected.", |it| Some(flag(it.online))),
            ("agent_slots", "Its build slots.", |it| Some(it.slots.into())),
            ("agent_slots_in_use", "Its builds.", |it| Some(it.slots_in_use.into())),
            ("agent_disk_free_bytes", "Its free disk.", |it| Some(it.disk_free_gb? * GB)),
            ("agent_disk_guard_bytes", "The least disk that it works with.", |it| {
                Some(it.min_disk_gb? * GB)
            }),
            ("agent_memory_available_bytes", "Its available memory.", |it| {
                Some(it.memory_available_gb? * GB)
            }),
            ("agent_coding_processes", "Its coding CLIs, anyone's.", |it| {
                it.agent_processes.map(f64::from)
            }),
        ];
        columns.into_iter().try_for_each(|(name, help, read)| {
            self.add(
                name,
                help,
                ["agent"],
                agents.iter().filter_map(|it| Some(([it.name.as_str()], read(it)?))),
            )
        })
    }

    fn quota(&self, pools: &[PoolView]) -> Result<()> {
        let columns: [Column<PoolView>; 4] = [
            ("pool_cap", "Its cap, as scaled by quota.", |it| Some(it.cap.into())),
            ("pool_configured_cap", "Its cap on full quota.", |it| Some(it.configured_cap.into())),
            ("pool_in_use", "Its calls under way.", |it| Some(it.in_use.into())),
            ("quota_remaining_ratio", "What is left of its tightest window.", |it| {
                Some(it.remaining_pct? / 100.0)
            }),
        ];
        columns.into_iter().try_for_each(|(name, help, read)| {
            let rows =
                pools.iter().filter_map(|it| Some(([it.account.as_str(), &it.name], read(it)?)));
            self.add(name, help, ["account", "pool"], rows)
        })
    }

    fn projects(&self, status: &Status) -> Result<()> {
        let trips = status.breakers.iter().map(|it| ([it.repo.as_str()], flag(it.tripped)));
        self.add("breaker_tripped", "Whether its failure breaker has tripped.", ["repo"], trips)?;
        let Some(scanner) = &status.scanner else { return Ok(()) };
        let pulls = scanner.projects.iter().map(|it| ([it.repo.as_str()], it.open_prs.into()));
        self.add("open_pull_requests", "agb's open pull requests.", ["repo"], pulls)?;
        let beat = scanner.heartbeat_at.as_ref().filter(|_| scanner.state == "running");
        let beat = beat.map(|at| at.parse::<jiff::Timestamp>()).transpose()?;
        let beat = beat.map(|at| ([], at.as_second() as f64));
        self.add(
            "scanner_heartbeat_timestamp_seconds",
            "The running scanner's last heartbeat.",
            [],
            beat,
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
        let failures = failures.iter().map(|(it, count)| ([it.as_str()], f64::from(*count)));
        self.add("failures_total", "Failed attempts.", ["signature"], failures)?;
        let counts = calls.iter().map(|(it, (count, _))| ([it.as_str()], f64::from(*count)));
        self.add("model_calls_total", "Model calls for tickets.", ["model"], counts)?;
        let costs = calls.iter().map(|(it, (_, cost))| ([it.as_str()], cost.dollars()));
        self.add("model_cost_dollars_total", "What those calls are worth.", ["model"], costs)
    }

    /// By Prometheus' convention, a name that ends in `_total` is a counter's.
    fn add<'a, const N: usize>(
        &self,
        name: &str,
        help: &str,
        labels: [&str; N],
        rows: impl IntoIterator<Item = ([&'a str; N], f64)>,
    ) -> Result<()> {
        let (about, rows) = (Opts::new(name, help), rows.into_iter());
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

fn flag(is_so: bool) -> f64 {
    u8::from(is_so).into()
}
