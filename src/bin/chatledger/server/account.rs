//! Whether a connection comes from the account that runs the server.
//!
//! Linux lists every TCP socket with its owner, and on loopback the caller's end is among them. Elsewhere there is no
//! such list, and so nobody is taken for the owner.

use std::collections::HashSet;
use std::fs;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Instant;

use tokio::sync::{Mutex, OnceCell};

/// The list is not read in one piece, so it may skip a socket while others come and go.
const MOST_LOOKS: usize = 3;
/// What Linux shows for any account that has no number in this user namespace.
const OVERFLOW_USER: &str = "65534";

/// One connection.
pub(super) struct Peer {
    pub address: SocketAddr,
    server: SocketAddr,
    accepted_at: Instant,
    is_owner: OnceCell<bool>,
}

impl Peer {
    pub fn new(address: SocketAddr, server: SocketAddr) -> Arc<Self> {
        Arc::new(Self { address, server, accepted_at: Instant::now(), is_owner: OnceCell::new() })
    }
}

/// The last look at the list. Connections that come together share one, since it takes as long as the list is.
#[derive(Default)]
pub(super) struct OwnSockets(Mutex<Option<Look>>);

struct Look {
    began_at: Instant,
    sockets: HashSet<Ends>,
}

/// A socket's own address, and the one that it is connected to.
type Ends = ((IpAddr, u16), (IpAddr, u16));

impl OwnSockets {
    pub async fn include(&self, peer: &Peer) -> bool {
        *peer.is_owner.get_or_init(|| self.look_for(peer)).await
    }

    async fn look_for(&self, peer: &Peer) -> bool {
        let end = |address: SocketAddr| (address.ip().to_canonical(), address.port());
        let wanted = (end(peer.address), end(peer.server));
        // In an earlier look, these addresses may have been those of another connection.
        let mut not_before = peer.accepted_at;
        for _ in 0..MOST_LOOKS {
            let mut last = self.0.lock().await;
            if last.as_ref().is_none_or(|look| look.began_at <= not_before) {
                let began_at = Instant::now();
                let sockets = tokio::task::spawn_blocking(own_sockets).await.unwrap_or_default();
                *last = Some(Look { began_at, sockets });
            }
            if last.as_ref().is_some_and(|look| look.sockets.contains(&wanted)) {
                return true;
            }
            not_before = Instant::now();
        }
        false
    }
}

fn own_sockets() -> HashSet<Ends> {
    let read = |path| fs::read_to_string(path).unwrap_or_default();
    let status = read("/proc/self/status");
    // The real user comes first, and then the effective one.
    let user = status.lines().find_map(|line| line.strip_prefix("Uid:")?.split_whitespace().nth(1));
    let Some(user) = user.filter(|user| *user != OVERFLOW_USER) else { return HashSet::new() };
    let tables = read("/proc/net/tcp") + &read("/proc/net/tcp6");
    tables.lines().filter_map(|row| socket_of(user, row)).collect()
}

/// The socket in a row of the list, if it is this user's.
fn socket_of(user: &str, row: &str) -> Option<Ends> {
    let [_, local, remote, _, _, _, _, owner, _, inode, ..] = Vec::from_iter(row.split_whitespace())[..]
    else {
        return None;
    };
    // A socket that its process has closed has no inode, and may show as root's whoever made it.
    if owner != user || inode == "0" {
        return None;
    }
    Some((address(local)?, address(remote)?))
}

/// The address is in words of 32 bits, each in the machine's own order of bytes.
fn address(text: &str) -> Option<(IpAddr, u16)> {
    let (words, port) = text.split_once(':')?;
    let mut bytes = Vec::new();
    for start in (0..words.len()).step_by(8) {
        bytes.extend(u32::from_str_radix(words.get(start..start + 8)?, 16).ok()?.to_ne_bytes());
    }
    let ip = match <[u8; 4]>::try_from(bytes) {
        Ok(bytes) => IpAddr::from(bytes),
        Err(bytes) => IpAddr::from(<[u8; 16]>::try_from(bytes).ok()?),
    };
    Some((ip.to_canonical(), u16::from_str_radix(port, 16).ok()?))
}

#[cfg(all(test, target_endian = "little"))]
mod tests {
    use super::*;

    #[test]
    fn only_an_open_socket_of_the_user_counts() {
        let row = |ip: &str, owner: &str, inode: &str| {
            format!(
                "   3: {ip}:C350 {ip}:1CF3 01 00000000:00000000 00:00000000 00000000 {owner} 0 {inode} 1 0 20"
            )
        };
        let loopback = IpAddr::from([127, 0, 0, 1]);
        for ip in ["0100007F", "0000000000000000FFFF00000100007F"] {
            assert_eq!(socket_of("0", &row(ip, "0", "77")), Some(((loopback, 50000), (loopback, 7411))));
            assert_eq!(socket_of("0", &row(ip, "1000", "77")), None);
            assert_eq!(socket_of("0", &row(ip, "0", "0")), None);
        }
    }
}
