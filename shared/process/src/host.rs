//! What this machine is called, and where it can be reached.

use std::net::IpAddr;

use sysinfo::System;

/// Returns the machine's name up to the first dot, so without `.local` or a domain.
pub fn host_name() -> Option<String> {
    let full = System::host_name().ok()?;
    full.split('.').next().filter(|short| !short.is_empty()).map(str::to_owned)
}

/// Returns the machine's whole name, and its IPv4 addresses. Loopback is among them only if there
/// is no other.
pub fn host_addresses() -> Vec<String> {
    // sysinfo would list the interfaces in /sys, which may be another network namespace's.
    let mut ips: Vec<_> =
        if_addrs::get_if_addrs().iter().flatten().map(|interface| interface.ip()).collect();
    ips.retain(|ip| matches!(ip, IpAddr::V4(ip) if !ip.is_loopback() && !ip.is_link_local()));
    // Container bridges are in 172.16/12, and a worker is least likely to reach those.
    ips.sort_by_key(|ip| (matches!(ip, IpAddr::V4(ip) if ip.octets()[0] == 172), *ip));
    if ips.is_empty() {
        ips.push(IpAddr::from([127, 0, 0, 1]));
    }
    System::host_name().into_iter().chain(ips.iter().take(3).map(IpAddr::to_string)).collect()
}
