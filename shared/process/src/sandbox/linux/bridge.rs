//! Carries a connection out of a job's own network, to an address that it may reach.
//!
//! The job's socket is connected to a listener inside that network, and the bytes are copied from
//! there. So the job never holds a socket of the machine's network.

use std::io;
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::thread;
use std::time::Duration;

use rustix::io::Errno;
use rustix::net::{AddressFamily, connect, getsockname, sockopt};

use super::notification::{Answer, Call};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_CONNECTIONS: usize = 512;

pub(super) struct Bridge(Arc<Ends>);

struct Ends {
    inner_listener: Mutex<TcpListener>,
    outside: Mutex<Vec<Weak<TcpStream>>>,
}

impl Bridge {
    pub(super) fn new(inner_listener: TcpListener) -> Self {
        Self(Arc::new(Ends {
            inner_listener: Mutex::new(inner_listener),
            outside: Mutex::default(),
        }))
    }

    /// Performs the job's `connect` call, and answers it.
    pub(super) fn connect(&self, call: Call, address: SocketAddr) {
        // Each open connection has a thread that holds a reference.
        if Arc::strong_count(&self.0) > MAX_CONNECTIONS {
            return call.answer(Answer::Fail(libc::EAGAIN));
        }
        let ends = self.0.clone();
        thread::spawn(move || match ends.join(&call, address) {
            Ok((inside, outside)) => {
                call.answer(Answer::Done);
                thread::scope(|scope| {
                    scope.spawn(|| copy(&inside, &outside));
                    copy(&outside, &inside);
                });
            }
            Err(error) => {
                call.answer(Answer::Fail(error.raw_os_error().unwrap_or(libc::ETIMEDOUT)))
            }
        });
    }
}

impl Drop for Bridge {
    /// Shuts the connections down, since a server may keep its end open for ever.
    fn drop(&mut self) {
        let outside = self.0.outside.lock().unwrap_or_else(PoisonError::into_inner);
        outside
            .iter()
            .filter_map(Weak::upgrade)
            .for_each(|stream| _ = stream.shutdown(Shutdown::Both));
    }
}

impl Ends {
    fn join(&self, call: &Call, address: SocketAddr) -> io::Result<(TcpStream, Arc<TcpStream>)> {
        let socket = call.share_socket()?;
        // A program may call `connect` again, to learn whether the first call is done.
        if rustix::net::getpeername(&socket).is_ok() {
            return Err(Errno::ISCONN.into());
        }
        let outside = Arc::new(TcpStream::connect_timeout(&address, CONNECT_TIMEOUT)?);
        let mut open = self.outside.lock().unwrap_or_else(PoisonError::into_inner);
        open.retain(|stream| stream.strong_count() > 0);
        open.push(Arc::downgrade(&outside));
        drop(open);

        let inner_listener = self.inner_listener.lock().unwrap_or_else(PoisonError::into_inner);
        let mut inner = inner_listener.local_addr()?;
        if sockopt::socket_domain(&socket)? == AddressFamily::INET6 {
            sockopt::set_ipv6_v6only(&socket, false)?;
            inner.set_ip(Ipv4Addr::LOCALHOST.to_ipv6_mapped().into());
        }
        match connect(&socket, &inner) {
            Ok(()) | Err(Errno::INPROGRESS) => {}
            Err(errno) => return Err(errno.into()),
        }
        let own_port = SocketAddr::try_from(getsockname(&socket)?)?.port();
        // This bounds `accept`, in case the job has closed its socket meanwhile.
        sockopt::set_socket_timeout(
            &*inner_listener,
            sockopt::Timeout::Recv,
            Some(CONNECT_TIMEOUT),
        )?;
        loop {
            let (inside, peer) = inner_listener.accept()?;
            if peer.port() == own_port {
                inside.set_read_timeout(None)?;
                inside.set_nodelay(true)?;
                outside.set_nodelay(true)?;
                return Ok((inside, outside));
            }
        }
    }
}

fn copy(mut from: &TcpStream, mut to: &TcpStream) {
    let how = if io::copy(&mut from, &mut to).is_ok() { Shutdown::Write } else { Shutdown::Both };
    _ = to.shutdown(how);
}
