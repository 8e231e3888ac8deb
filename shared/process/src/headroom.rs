//! How much room this machine has for more work. Measures only; the guards decide.

use std::num::NonZero;
use std::path::Path;
use std::thread::available_parallelism;

use sysinfo::{
    CpuRefreshKind, MemoryRefreshKind, ProcessRefreshKind, ProcessStatus, RefreshKind, System,
};

const CODING_COMMANDS: [&str; 4] = ["claude", "codex", "gemini", "agy"];
const MEMORY_PER_SLOT_BYTES: u64 = 2_000_000_000;
const MOST_SLOTS: u32 = 8;

/// `None` stands for what could not be measured.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Headroom {
    /// What an ordinary user may still write on the file system of the work folder.
    pub disk_free_bytes: Option<u64>,
    pub memory_total_bytes: Option<u64>,
    pub memory_available_bytes: Option<u64>,
    /// Averaged over the last minute.
    pub load_per_core: Option<f64>,
    /// The coding CLIs that any user is running on this machine, by command name.
    pub coding_processes: Option<u32>,
}

impl Headroom {
    /// Blocks for some milliseconds.
    pub fn measure(work_dir: &Path) -> Headroom {
        let wanted = memory_only()
            .with_cpu(CpuRefreshKind::nothing())
            .with_processes(ProcessRefreshKind::nothing().without_tasks());
        let system = System::new_with_specifics(wanted).ok();
        let with_memory = system.as_ref().filter(|system| system.total_memory() > 0);
        Headroom {
            disk_free_bytes: disk_free_bytes(work_dir),
            memory_total_bytes: with_memory.map(System::total_memory),
            memory_available_bytes: with_memory.map(System::available_memory),
            load_per_core: system.as_ref().and_then(load_per_core),
            coding_processes: system.as_ref().and_then(coding_processes),
        }
    }
}

/// The machine's name up to the first dot, so without `.local` or a domain.
pub fn host_name() -> Option<String> {
    let full = System::host_name().ok()?;
    full.split('.').next().filter(|short| !short.is_empty()).map(str::to_owned)
}

/// How many jobs this machine runs at once unless told otherwise.
pub fn default_slots() -> u32 {
    let cores = available_parallelism().map_or(1, NonZero::get);
    let system = System::new_with_specifics(memory_only());
    slots_for(cores, system.map_or(0, |system| system.total_memory()))
}

fn slots_for(cores: usize, memory_bytes: u64) -> u32 {
    // Jobs mostly wait for a model, so even one core has room for two.
    let by_cores = cores.max(2) as u64;
    let slots = by_cores.min(memory_bytes / MEMORY_PER_SLOT_BYTES);
    u32::try_from(slots).unwrap_or(MOST_SLOTS).clamp(1, MOST_SLOTS)
}

fn memory_only() -> RefreshKind {
    RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram())
}

/// Asks about this one folder. Listing the disks would miss a tmpfs and touch every other mount.
fn disk_free_bytes(dir: &Path) -> Option<u64> {
    let disk = rustix::fs::statvfs(dir).ok()?;
    Some(disk.f_bavail.saturating_mul(disk.f_frsize))
}

fn load_per_core(system: &System) -> Option<f64> {
    let cores = NonZero::new(system.cpus().len())?;
    Some(System::load_average().ok()?.one / cores.get() as f64)
}

fn coding_processes(system: &System) -> Option<u32> {
    // A table that lacks even this process was not readable.
    let table = Some(system.processes()).filter(|table| !table.is_empty())?;
    let coding = table
        .values()
        .filter(|process| process.status() != ProcessStatus::Zombie)
        .filter(|process| CODING_COMMANDS.iter().any(|&command| process.name() == command));
    coding.count().try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slots_follow_the_scarcer_of_cores_and_memory() {
        for (cores, memory_gb, slots) in
            [(1, 1, 1), (8, 3, 1), (1, 4, 2), (4, 64, 4), (16, 12, 6), (64, 256, 8)]
        {
            assert_eq!(slots_for(cores, memory_gb * 1_000_000_000), slots, "{cores}, {memory_gb}");
        }
    }
}
