//! Machines in network and mount namespaces of their own, joined by cables that a test can cut.

use std::process::Command;

use crate::support::{Machine, Running, find_tool, wait_until};

/// A namespace, which lasts as long as the process that holds it.
pub(crate) struct Namespace(Running);

impl Namespace {
    /// Makes a namespace with its own user namespace, in which the test may configure the others.
    pub(crate) fn new() -> Self {
        let hub =
            Self::hold(Command::new(find_tool("unshare")).args(["--user", "--map-root-user"]));
        hub.run("echo 1 >/proc/sys/net/ipv4/ip_forward");
        hub
    }

    /// Makes another namespace at `10.0.N.2`, with a link to this one at `10.0.N.1`.
    pub(crate) fn connect(&self, n: u8) -> Self {
        let other = Self::hold(self.command().arg(find_tool("unshare")));
        self.run(&format!(
            "ip link add cable{n} type veth peer name eth0 netns {}
             ip address add 10.0.{n}.1/24 dev cable{n}; ip link set cable{n} up",
            other.0.pid()
        ));
        other.run(&format!(
            "ip address add 10.0.{n}.2/24 dev eth0; ip link set eth0 up
             ip route add default via 10.0.{n}.1"
        ));
        other
    }

    fn hold(unshare: &mut Command) -> Self {
        let stay = "ip link set lo up && echo ready && exec sleep 1000";
        let holder = Running::start(unshare.args(["--net", "--mount", "sh", "-c", stay]));
        wait_until("a namespace", || holder.stdout().contains("ready"));
        Self(holder)
    }

    /// Makes all that `machine` starts run in here.
    pub(crate) fn house(&self, machine: &mut Machine) {
        let mut command = self.command();
        command.arg(format!("--wd={}", machine.dir.display()));
        machine.launcher =
            [command.get_program()].into_iter().chain(command.get_args()).map(Into::into).collect();
    }

    /// Drops every packet in silence, as lost Wi-Fi does.
    pub(crate) fn cut(&self) {
        self.drop_packets(["", ""]);
    }

    /// Drops every packet between this namespace and the one that was connected as `n`.
    pub(crate) fn cut_from(&self, n: u8) {
        self.drop_packets([&format!("ip saddr 10.0.{n}.2"), &format!("ip daddr 10.0.{n}.2")]);
    }

    fn drop_packets(&self, matches: [&str; 2]) {
        for (hook, matching) in ["input", "output"].into_iter().zip(matches) {
            self.run(&format!("nft 'add table inet cut; add chain inet cut {hook} {{ type filter hook {hook} priority 0; }}; add rule inet cut {hook} {matching} drop'"));
        }
    }

    pub(crate) fn heal(&self) {
        self.run("nft delete table inet cut");
    }

    #[track_caller]
    pub(crate) fn run(&self, script: &str) {
        Running::start(self.command().args(["sh", "-e", "-c", script])).finish().exits(0);
    }

    pub(crate) fn command(&self) -> Command {
        let mut command = Command::new(find_tool("nsenter"));
        command
            .args(["--user", "--net", "--mount", "--preserve-credentials", "--target"])
            .arg(self.0.pid().to_string());
        command
    }
}
