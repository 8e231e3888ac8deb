//! The agent's sign of life, with what its machine has to spare. No task can hold it up.

use std::sync::Arc;

use agb_model::{FromAgent, Headroom, Machine};
use anyhow::Result;

use crate::Site;
use crate::link::Uplink;

pub(crate) async fn beat(site: Arc<Site>, uplink: Uplink) -> Result<()> {
    let mut beats = tokio::time::interval(site.briefing.borrow().heartbeat_interval());
    beats.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        beats.tick().await;
        let site = site.clone();
        let machine = tokio::task::spawn_blocking(move || measure(&site)).await?;
        uplink.send(FromAgent::Heartbeat(machine).into()).await?;
    }
}

fn measure(site: &Site) -> Machine {
    let mut programs = site.briefing.borrow().programs.clone();
    programs.retain(|program| which::which(program).is_ok());
    let measured = agb_process::Headroom::measure(site.workspaces.dir());
    Machine {
        slots: site.settings.borrow().agent.slots.map(u32::from),
        default_slots: agb_process::default_slots(),
        programs,
        headroom: Headroom {
            disk_free_bytes: measured.disk_free_bytes,
            memory_total_bytes: measured.memory_total_bytes,
            memory_available_bytes: measured.memory_available_bytes,
            load_per_core: measured.load_per_core,
            coding_processes: measured.coding_processes,
        },
    }
}
