//! The heartbeat, which also says what the machine has to spare. No task can delay it.

use std::env::consts::{ARCH, OS};
use std::sync::{Arc, PoisonError};

use agb_model::{Bytes, Credit, FromAgent, Headroom, Machine};
use anyhow::Result;

use crate::link::Uplink;
use crate::{Site, coding_cli};

pub(crate) async fn beat(site: Arc<Site>, uplink: Uplink) -> Result<()> {
    let mut beats = tokio::time::interval(site.briefing.borrow().heartbeat_interval());
    beats.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    let mut is_leaving = site.is_leaving.subscribe();
    loop {
        tokio::select! {
            _ = beats.tick() => {}
            _ = is_leaving.changed() => {}
        }
        let site = site.clone();
        let machine = tokio::task::spawn_blocking(move || describe(&site)).await?;
        uplink.send(FromAgent::Heartbeat(machine.into()).into()).await?;
    }
}

fn describe(site: &Site) -> Machine {
    let (wanted, settings) =
        (site.briefing.borrow().programs.clone(), site.settings.borrow().clone());
    let (programs, missing_programs) = wanted.into_iter().partition(|it| which::which(it).is_ok());
    let kind = [OS, ARCH].into_iter().filter_map(|tag| tag.parse().ok());
    let problems = site.problems.borrow().values().cloned().collect();
    let awake_for = site.wake_watch.lock().unwrap_or_else(PoisonError::into_inner).awake_for();
    Machine {
        slots: settings.agent.slots.map(u32::from),
        default_slots: agb_process::default_slots(),
        account: settings.agent.account,
        credit: settings.agent.credit.map(|credit| Credit {
            provider: credit.provider,
            slots: credit.slots.get(),
            daily_limit: credit.daily_limit,
            has_key: site.credit_key().is_some(),
        }),
        programs,
        missing_programs,
        tags: kind.chain(settings.agent.tags).collect(),
        guards: settings.guards,
        headroom: measure(site),
        is_on_battery: agb_process::is_on_battery(),
        is_leaving: *site.is_leaving.borrow(),
        awake_for,
        warm: site.workspaces.warm(),
        sandbox_fault: site.sandbox_fault(),
        problems,
    }
}

fn measure(site: &Site) -> Headroom {
    let cli_names = coding_cli::gather(|cli| cli.process_names);
    let work_dir = site.workspaces.root().path();
    let measured = agb_process::Headroom::measure(&work_dir, &site.supervisor, &cli_names);
    // Work needs room both where the worktrees are and where the mirrors are.
    let disks = site.workspaces.dirs().into_iter();
    let disk_free = disks.filter_map(|dir| agb_process::disk_free_bytes(&dir)).min();
    let assumed = site.assumed_processes.map(|it| it.saturating_add(measured.job_coding_processes));
    Headroom {
        disk_free: disk_free.map(Bytes),
        memory_total: measured.memory_total_bytes.map(Bytes),
        memory_available: measured.memory_available_bytes.map(Bytes),
        load_per_core: measured.load_per_core,
        coding_processes: assumed.or(measured.coding_processes),
        job_coding_processes: measured.job_coding_processes,
        job_memory: Bytes(measured.job_memory_bytes),
    }
}
