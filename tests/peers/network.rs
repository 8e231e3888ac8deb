//! What a provider's call can reach of the network, in each sandbox of Linux.

use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener};
use std::sync::{Arc, Mutex};

use serde_json::json;

use crate::namespace::Namespace;
use crate::sandbox::{SANDBOXES, sandboxed, successes, try_script};
use crate::support::{Machine, Repo, Running, assert_has, find_tool, ticket, unscoped, wait_until};

/// Answers every HTTP request, as a site or as a proxy would, and remembers their heads.
struct Server {
    address: SocketAddr,
    requests: Arc<Mutex<String>>,
}

impl Server {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { address: listener.local_addr().unwrap(), requests: Arc::default() };
        let requests = server.requests.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let mut lines = BufReader::new(&client).lines().map_while(Result::ok);
                loop {
                    let head: Vec<_> = lines.by_ref().take_while(|line| !line.is_empty()).collect();
                    *requests.lock().unwrap() += &(head.join("\n") + "\n");
                    if head.first().is_some_and(|line| line.starts_with("CONNECT")) {
                        _ = write!(&client, "HTTP/1.1 200 OK\r\n\r\n");
                        continue;
                    }
                    _ = write!(
                        &client,
                        "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: 2\r\n\r\nok"
                    );
                    break;
                }
            }
        });
        server
    }

    fn requests(&self) -> String {
        self.requests.lock().unwrap().clone()
    }
}

fn machine_in(sandbox: &str) -> (Machine, Repo) {
    let (machine, repo) = sandboxed(sandbox, "try builder; write");
    machine.install("curl", &find_tool("curl"));
    (machine, repo)
}

const OWN_SERVER: &str = r#"node -e 'const s = http.createServer((_, r) => r.end()).listen(0, () =>
    http.get({ host: "127.0.0.1", port: s.address().port }, () => process.exit()))'"#;

#[test]
fn a_call_reaches_what_is_listed_or_learned_and_a_refusal_gives_the_line_that_allows_it() {
    for sandbox in SANDBOXES {
        let (machine, _repo) = machine_in(sandbox);
        let [database, registry, stranger] = [(); 3].map(|()| Server::start());
        let get = |server: &Server, options: &str| {
            format!("curl -fsS {options} http://{}/", server.address)
        };
        let deeds = [
            (format!("curl -fsS http://localhost:{}/", database.address.port()), true),
            (get(&database, "--noproxy ''"), true),
            (get(&database, "--noproxy '' --proxytunnel"), true),
            (get(&registry, ""), true),
            (OWN_SERVER.to_owned(), true),
            (get(&stranger, ""), false),
            (get(&stranger, "--noproxy ''"), false),
            (get(&stranger, "--noproxy '' --proxytunnel"), false),
            (
                format!(
                    "curl -fsS http://[::ffff:127.0.0.1]:{}/ --noproxy '*'",
                    stranger.address.port()
                ),
                false,
            ),
            (format!("curl -fsS http://0.0.0.0:{}/ --noproxy '*'", stranger.address.port()), false),
            ("curl -fsS https://elsewhere.test/".to_owned(), false),
        ];
        try_script(&machine, deeds.iter().map(|(deed, _)| deed.as_str()));
        let listed = format!("localhost:{}", database.address.port());
        let mut plan = json!({ "hosts": [listed], "setup": [get(&registry, "")] });
        machine.plan_with(plan.clone(), "true", [ticket("tax", &[])]);
        machine.run("run plan.json").exits(0);
        let expected = deeds.each_ref().map(|deed| deed.1);
        let log = machine.run("logs tax").stdout;
        assert_eq!(successes(&machine, "builder"), expected, "{sandbox}: {log}");
        assert_eq!(stranger.requests(), "");
        let line =
            format!(r#""hosts": ["{listed}", "{}", "elsewhere.test:443"]"#, stranger.address);
        assert_has(machine.run("why tax").stdout, &line);

        // What was learned lasts, though set-up no longer goes there.
        try_script(&machine, [&*get(&registry, ""), &get(&stranger, "")]);
        plan = serde_json::from_str(&format!("{{{line}}}")).unwrap();
        machine.plan_with(plan, "true", [ticket("cart", &[])]);
        machine.run("run plan.json").exits(0);
        assert_eq!(successes(&machine, "builder"), [true, true], "{sandbox}");

        try_script(&machine, [&*get(&stranger, "")]);
        machine.plan_with(json!({ "network": "open" }), "true", [ticket("fee", &[])]);
        machine.run("run plan.json").exits(0);
        assert_eq!(successes(&machine, "builder"), [true], "{sandbox}");
    }
}

#[test]
fn a_tickets_own_set_up_teaches_no_host_and_an_offline_gate_has_only_its_own_servers() {
    for sandbox in SANDBOXES {
        let (machine, repo) = machine_in(sandbox);
        let server = Server::start();
        let get = format!("curl -fsS http://{}/", server.address);
        repo.commit("prepare", "");
        machine.script("builder", &format!("try builder; echo '{get}' >prepare; write"));
        try_script(&machine, [&get, OWN_SERVER]);
        let gate = json!({ "test": { "command": "try gate", "network": false } });
        let plan = |id| json!({ "repo": "shop", "gate": gate, "setup": ["sh prepare"], "tickets": [unscoped(id, &[])] });
        machine.write("plan.json", plan("tax").to_string());
        machine.run("run plan.json").exits(0);
        assert_has(server.requests(), "GET /");
        assert_eq!(successes(&machine, "gate"), [false, true], "{sandbox}");

        repo.commit("prepare", "");
        machine.write("plan.json", plan("cart").to_string());
        machine.run("run plan.json").exits(0);
        assert_eq!(successes(&machine, "builder"), [false, true], "{sandbox}");
    }
}

#[test]
fn the_owners_proxy_still_applies_and_no_job_sees_its_password() {
    for sandbox in SANDBOXES {
        let (mut machine, _repo) = machine_in(sandbox);
        let proxy = Server::start();
        for variable in ["HTTPS_PROXY", "http_proxy"] {
            machine.env.insert(variable, format!("http://me:hunter2@{}", proxy.address).into());
        }
        machine.env.insert("NO_PROXY", "direct.test".into());
        let deeds = [
            "curl -fsS http://plain.test/page",
            "curl -fsS --proxytunnel http://tunnel.test:443/",
            "curl -fsS http://direct.test/",
            "set | grep hunter2",
            "curl -fsS http://unlisted.test/$AGB_ROLE",
        ];
        try_script(&machine, deeds);
        let hosts = json!({ "hosts": ["plain.test:80", "*.test:443", "direct.test:80"] });
        machine.plan_with(hosts, "try gate", [ticket("tax", &[])]);
        machine.run("run plan.json").exits(0);
        assert_eq!(successes(&machine, "builder"), [true, true, false, false, false], "{sandbox}");
        assert_eq!(successes(&machine, "gate"), [true, true, false, false, true], "{sandbox}");
        let requests = proxy.requests();
        for part in
            ["GET http://plain.test/page", "CONNECT tunnel.test:443", "Basic bWU6aHVudGVyMg=="]
        {
            assert_has(&requests, part);
        }
        assert!(!requests.contains("direct.test") && !requests.contains("/build"), "{requests}");
    }
}

#[test]
fn a_database_on_another_machine_is_reached_by_name_only_if_it_is_listed() {
    let hub = Namespace::new();
    let serve = r#"for (const port of [5432, 6379]) net.createServer(client => client.end()).listen(port);
        dgram.createSocket("udp4").on("message", text => console.log("got " + text)).bind(53, () => console.log("ready"))"#;
    let servers = hub.connect(1);
    let server = Running::start(servers.command().arg(find_tool("node")).args(["-e", serve]));
    wait_until("the servers", || server.stdout().contains("ready"));
    for sandbox in SANDBOXES {
        let (mut machine, _repo) = machine_in(sandbox);
        hub.house(&mut machine);
        let hosts = machine.write("hosts", "127.0.0.1 localhost\n10.0.1.2 db.test\n");
        hub.run(&format!("mount --bind '{}' /etc/hosts", hosts.display()));
        let connect = |host: &str, port: u16| {
            format!(r#"node -e 'net.connect({port}, "{host}", process.exit)'"#)
        };
        let datagram = r#"node -e 'dgram.createSocket("udp4").send("leak", 53, "10.0.1.2", error => process.exit(+!!error))'"#;
        try_script(&machine, [&*connect("db.test", 5432), &connect("10.0.1.2", 6379)]);
        machine.plan_with(json!({ "hosts": ["db.test:5432"] }), "true", [ticket("tax", &[])]);
        machine.run("run plan.json").exits(0);
        assert_eq!(successes(&machine, "builder"), [true, false], "{sandbox}");
        assert_has(machine.run("why tax").stdout, "the sandbox refused 10.0.1.2:6379");

        try_script(&machine, [&*connect("10.0.1.2", 6379), datagram]);
        machine.plan_with(json!({ "hosts": ["10.0.1.2:6379"] }), "true", [ticket("cart", &[])]);
        machine.run("run plan.json").exits(0);
        assert_eq!(successes(&machine, "builder"), [true, false], "{sandbox}");
        hub.run("umount /etc/hosts");
    }
    assert_eq!(server.stdout(), "ready\n");
}
