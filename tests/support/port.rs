//! An address for a program that must get the same one each time it starts.

use std::net::{Ipv4Addr, SocketAddr, UdpSocket};

use tokio::net::TcpSocket;

/// Neither Linux nor macOS assigns one of these as an ephemeral port.
const PORTS: std::ops::Range<u16> = 24_000..32_000;

/// Reserves an address. No other test gets it while this process lives, even when nothing listens
/// there.
pub(crate) fn reserved_address() -> SocketAddr {
    let reserve = |port| {
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, port));
        // The UDP port of that number is the lock, which other test processes see too.
        let lock = UdpSocket::bind(address).ok()?;
        // The probe never listens, so it does no harm if a child of another test inherits it.
        let probe = TcpSocket::new_v4().unwrap();
        probe.set_reuseaddr(true).unwrap();
        probe.bind(address).ok()?;
        std::mem::forget(lock);
        Some(address)
    };
    PORTS.into_iter().find_map(reserve).expect("a free port")
}
