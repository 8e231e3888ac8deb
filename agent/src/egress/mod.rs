//! A job's way out to the network: which hosts it may reach, and a proxy of its own that holds it to
//! them by name. The sandbox sees to it that there is no other way.

mod learned;
mod proxy;
mod upstream;

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use agb_model::Host;
use agb_process::{AllowedAddress, Connections, Job, Network};
use anyhow::Result;
use futures_util::future::join_all;

pub(crate) use self::learned::{learn, learned};
use self::proxy::Proxy;
use self::upstream::Upstream;

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(5);

/// The variables that name a proxy. Programs differ on their letter case.
const PROXY_VARS: [&str; 3] = ["ALL_PROXY", "HTTP_PROXY", "HTTPS_PROXY"];
/// A job's own servers are in its own network, where the proxy could not find them.
const NO_PROXY: &str = "localhost,127.0.0.1,::1";

pub(crate) enum Policy {
    Offline,
    Open,
    /// The network is open, and the hosts that the job reaches are recorded.
    Watched,
    Only {
        /// Web services, such as a model's and the registries.
        services: Vec<Host>,
        /// What the project lists, which may speak any protocol.
        hosts: Vec<Host>,
    },
}

pub(crate) struct Egress {
    proxy: Option<Proxy>,
    pub(crate) network: Network,
}

/// The hosts that a job asked for.
#[derive(Default)]
pub(crate) struct Visits {
    pub(crate) allowed: BTreeSet<Host>,
    pub(crate) refused: BTreeSet<Host>,
}

impl Egress {
    /// Starts the job's proxy, if it needs one, and points its variables at that. The owner's own
    /// proxy is used from there, so no job sees its password.
    pub(crate) async fn open(policy: Policy, job: &mut Job) -> Result<Self> {
        let upstream = Upstream::of(job);
        job.env.retain(|name, _| {
            !PROXY_VARS.iter().chain(&["NO_PROXY"]).any(|known| name.eq_ignore_ascii_case(known))
        });
        let (allowed, mut network) = match policy {
            Policy::Offline => return Ok(Self { proxy: None, network: Network::Only(Vec::new()) }),
            Policy::Open if !upstream.has_proxy() => {
                return Ok(Self { proxy: None, network: Network::Open });
            }
            Policy::Open => (None, Network::Open),
            Policy::Watched => (None, Network::Watched),
            Policy::Only { services, hosts } => {
                let mut allowed_addresses: Vec<_> =
                    services.iter().chain(&hosts).flat_map(by_address).collect();
                allowed_addresses.extend(join_all(hosts.iter().map(by_name)).await.concat());
                (Some([services, hosts].concat()), Network::Only(allowed_addresses))
            }
        };
        let proxy = Proxy::start(allowed, upstream).await?;
        let ip = proxy.address().ip();
        let port = proxy.address().port();
        if let Network::Only(allowed_addresses) = &mut network {
            allowed_addresses.push(AllowedAddress { ip, port: Some(port), name: None });
        }
        point_at_proxy(job, ip, port);
        Ok(Self { proxy: Some(proxy), network })
    }

    /// Adds up what went through the proxy and what the sandbox saw.
    pub(crate) fn close(self, mut direct: Connections) -> Visits {
        let mut visits = self.proxy.as_ref().map(Proxy::visits).unwrap_or_default();
        if let Some(proxy) = &self.proxy {
            direct.made.remove(&proxy.address());
        }
        visits.allowed.extend(direct.made.into_iter().map(Host::from));
        for host in direct.refused.into_iter().map(Host::from) {
            // `localhost` is tried under both of its addresses.
            if !visits.refused.iter().any(|known| known.covers(&host)) {
                visits.refused.insert(host);
            }
        }
        visits
    }
}

fn by_address(host: &Host) -> Vec<AllowedAddress> {
    let mut ips: Vec<IpAddr> = host.name().parse().into_iter().collect();
    if host.is_localhost() {
        ips = vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
    }
    ips.into_iter().map(|ip| AllowedAddress { ip, port: host.port(), name: None }).collect()
}

/// Resolves a host's name, for a client that cannot use a proxy, such as a database's.
async fn by_name(host: &Host) -> Vec<AllowedAddress> {
    let is_web = matches!(host.port(), Some(80 | 443)) || host.name().starts_with('*');
    if is_web || !by_address(host).is_empty() {
        return Vec::new();
    }
    let lookup = tokio::time::timeout(LOOKUP_TIMEOUT, tokio::net::lookup_host((host.name(), 0)));
    // A name that only the owner's proxy knows is still reached through that.
    let found = lookup.await.into_iter().flatten().flatten();
    let name = Some(host.name().to_owned());
    found
        .map(|address| AllowedAddress { ip: address.ip(), port: host.port(), name: name.clone() })
        .collect()
}

fn point_at_proxy(job: &mut Job, ip: IpAddr, port: u16) {
    let url = format!("http://{ip}:{port}");
    let values = [("HTTP_PROXY", &*url), ("HTTPS_PROXY", &url), ("NO_PROXY", NO_PROXY)];
    for (name, value) in values {
        job.env.insert(name.into(), value.into());
        job.env.insert(name.to_lowercase().into(), value.into());
    }
    // Node.js, Yarn and Java use the usual variables only when told to, or not at all.
    let own = [("NODE_USE_ENV_PROXY", "1"), ("YARN_HTTP_PROXY", &url), ("YARN_HTTPS_PROXY", &url)];
    job.env.extend(own.map(|(name, value)| (name.into(), value.into())));
    let properties = ["http", "https"]
        .map(|scheme| format!("-D{scheme}.proxyHost={ip} -D{scheme}.proxyPort={port}"))
        .join(" ");
    add_java_properties(
        job,
        &format!("{properties} -Daether.connector.http.useSystemProperties=true"),
    );
}

/// Java takes its proxy and its folders from properties, and not from the usual variables.
pub(crate) fn add_java_properties(job: &mut Job, properties: &str) {
    job.env.entry("JAVA_TOOL_OPTIONS".into()).or_default().push(format!(" {properties}"));
}
