//! The coordinator's socket in its home. Whoever can open that folder may use it.

use std::future::ready;
use std::io;
use std::path::{Path, PathBuf};

use hyper_util::rt::TokioIo;
use tempfile::TempDir;
use tokio::net::{UnixListener, UnixStream};
use tonic::transport::{Channel, Endpoint, Error};

const SOCKET: &str = "coordinator.sock";
/// macOS has room for 104 bytes in a socket's address, and Linux for 108.
const MAX_ADDRESS_BYTES: usize = 100;

/// Listens in `home`. The caller must hold the coordinator's lock, since this replaces any socket.
pub fn listen(home: &Path) -> io::Result<UnixListener> {
    remove(home)?;
    let (address, _shortcut) = address(home)?;
    UnixListener::bind(address)
}

pub fn remove(home: &Path) -> io::Result<()> {
    match std::fs::remove_file(home.join(SOCKET)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result,
    }
}

/// Opens a channel to the coordinator of `home`, if one is listening.
pub async fn connect(home: &Path) -> Result<Channel, Error> {
    let home = home.to_owned();
    let dial = tower::service_fn(move |_| {
        let address = address(&home);
        async move {
            let (address, _shortcut) = address?;
            UnixStream::connect(address).await.map(TokioIo::new)
        }
    });
    Endpoint::from_static("http://localhost").connect_with_connector(dial).await
}

/// Makes a connection within this process, and returns the server's end and a channel to it.
pub fn private() -> io::Result<(UnixStream, Channel)> {
    let (near, far) = UnixStream::pair()?;
    let mut near = Some(near);
    let dial = tower::service_fn(move |_| {
        ready(near.take().map(TokioIo::new).ok_or(io::Error::from(io::ErrorKind::NotConnected)))
    });
    let channel = Endpoint::from_static("http://localhost").connect_with_connector_lazy(dial);
    Ok((far, channel))
}

/// Returns a path to the socket that fits in an address. A long one goes through a temporary link.
fn address(home: &Path) -> io::Result<(PathBuf, Option<TempDir>)> {
    let direct = home.join(SOCKET);
    if direct.as_os_str().len() <= MAX_ADDRESS_BYTES {
        return Ok((direct, None));
    }
    // $TMPDIR is not used, because it can be long itself.
    let shortcut = tempfile::Builder::new().prefix("agb-").tempdir_in("/tmp")?;
    let link = shortcut.path().join("home");
    std::os::unix::fs::symlink(home, &link)?;
    Ok((link.join(SOCKET), Some(shortcut)))
}
