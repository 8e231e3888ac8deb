//! The manifests, on a real API server. No pod can run, so the containers of what it has stored are
//! started as plain processes, in namespaces that stand in for theirs.

use std::path::Path;

use rustix::process::Signal;
use serde_json::{Value, json};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;

use crate::namespace::Namespace;
use crate::provided;
use crate::support::{Done, Machine, Running, assert_has, find_tool, ticket, wait_until};

const DEPLOY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy");

/// A real API server. No other test in this network namespace uses its ports.
struct Cluster {
    _servers: [Running; 2],
    machine: Machine,
}

impl Cluster {
    fn start() -> Self {
        let machine = Machine::new();
        let start = |program: &str, line: &str| {
            Running::start(
                machine
                    .command(provided("AGB_TEST_KUBERNETES").join(program))
                    .args(line.split_whitespace()),
            )
        };
        machine.write("tokens.csv", "secret,admin,1,system:masters\n");
        let keygen =
            ["ecparam", "-name", "prime256v1", "-genkey", "-noout", "-out", "accounts.key"];
        Running::start(machine.command(find_tool("openssl")).args(keygen)).finish().exits(0);
        let etcd = start("etcd", "--data-dir etcd");
        let api = start(
            "kube-apiserver",
            "--etcd-servers http://127.0.0.1:2379 --bind-address 127.0.0.1 --advertise-address 192.0.2.1
             --endpoint-reconciler-type none --cert-dir certs --token-auth-file tokens.csv
             --service-cluster-ip-range 10.96.0.0/24 --service-account-issuer agb
             --service-account-key-file accounts.key --service-account-signing-key-file accounts.key",
        );
        let cluster = Self { _servers: [api, etcd], machine };
        wait_until("the API server", || {
            std::thread::sleep(std::time::Duration::from_millis(500));
            cluster.kubectl("create namespace agb").code == Some(0)
        });
        cluster.kubectl("label namespace agb pod-security.kubernetes.io/warn=restricted").exits(0);
        cluster
    }

    fn kubectl(&self, line: &str) -> Done {
        let usual = "--server https://127.0.0.1:6443 --insecure-skip-tls-verify --token secret --namespace agb --warnings-as-errors";
        let mut kubectl = self.machine.command(provided("AGB_TEST_KUBERNETES").join("kubectl"));
        Running::start(kubectl.args(shlex::split(&format!("{usual} {line}")).unwrap())).finish()
    }

    fn get(&self, object: &str) -> Value {
        self.kubectl(&format!("get {object} --output json")).json(0)
    }

    /// Runs a container's command with its arguments and variables, and its volumes in folders of
    /// `pod`.
    fn run(&self, container: &Value, pod: &Machine) -> Running {
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let list = |key: &str| container[key].as_array().into_iter().flatten();
        let in_pod = |word: String| match list("volumeMounts")
            .any(|mount| word.starts_with(&text(&mount["mountPath"])))
        {
            true => format!("{}{word}", pod.dir.display()),
            false => word,
        };
        let image = std::fs::read_to_string(format!("{DEPLOY}/Containerfile")).unwrap();
        let mut command = pod.command(find_tool("env"));
        for (name, value) in
            image.lines().filter_map(|line| line.strip_prefix("ENV ")?.split_once('='))
        {
            command.env(name, in_pod(value.to_owned()));
        }
        command
            .envs(list("env").map(|variable| (text(&variable["name"]), text(&variable["value"]))));
        for source in list("envFrom") {
            let pairs = "{{range $name, $value := .data}}{{$name}}={{base64decode $value}} {{end}}";
            let secret = self.kubectl(&format!(
                "get secret {} --output 'go-template={pairs}'",
                text(&source["secretRef"]["name"])
            ));
            command.args(secret.exits(0).stdout.split_whitespace());
        }
        Running::start(command.args(list("args").map(text).map(in_pod)))
    }
}

/// Makes a machine that has what the container image has.
fn pod(mut machine: Machine) -> Machine {
    for program in ["agb-coordinator", "agb-agent"] {
        machine.install(program, &Path::new(env!("CARGO_BIN_EXE_agbctl")).with_file_name(program));
    }
    machine.env.insert("AGB_HOME", machine.dir.join("var/lib/agb/home").into());
    machine
}

fn is_serving(port: &Value) -> bool {
    let ask = async {
        let endpoint =
            tonic::transport::Endpoint::from_shared(format!("http://127.0.0.1:{port}")).ok()?;
        let answer = HealthClient::new(endpoint.connect().await.ok()?)
            .check(HealthCheckRequest::default())
            .await;
        Some(answer.ok()?.into_inner().status())
    };
    tokio::runtime::Runtime::new().unwrap().block_on(ask) == Some(ServingStatus::Serving)
}

#[test]
fn the_manifests_are_accepted_and_what_they_start_builds_a_ticket() {
    let cluster = Cluster::start();
    cluster.kubectl("create secret generic agb-forge --from-literal GH_TOKEN=dummy").exits(0);
    cluster.kubectl(&format!("apply --validate=strict --filename '{DEPLOY}/kubernetes'")).exits(0);

    let (primary, repo) = Machine::with_builder("");
    let primary = pod(primary);
    let spec = &cluster.get("statefulset/agb-coordinator")["spec"]["template"]["spec"];
    // No name server knows the service.
    let settings = cluster.get("configmap/agb")["data"]["agb.toml"]
        .as_str()
        .unwrap()
        .replace("agb-coordinator:", "127.0.0.1:");
    let own = "[providers.script]\ncommand = ['builder']\n[pools.flash]\nprovider = 'script'\n";
    primary.write(
        "etc/agb/agb.toml",
        settings
            .replace("[agent]", "[agent]\npass_env = ['MARKS']\nwritable = ['~/../marks']")
            .replace("min_disk_gb = 2", "min_disk_gb = 0\nmax_agent_processes = 1000")
            + own,
    );
    cluster.run(&spec["initContainers"][0], &primary).finish().exits(0);
    let container = &spec["containers"][0];
    let coordinator = cluster.run(container, &primary);
    for probe in ["startupProbe", "readinessProbe", "livenessProbe"] {
        wait_until(probe, || is_serving(&container[probe]["grpc"]["port"]));
    }
    let token = primary.join_token("--reusable --ttl 365d");
    cluster
        .kubectl(&format!("create secret generic agb-agent --from-literal AGB_JOIN_TOKEN={token}"))
        .exits(0);

    let container =
        &cluster.get("deployment/agb-agent")["spec"]["template"]["spec"]["containers"][0];
    let worker = pod(Machine::worker("mark started; await go; write"));
    let agent = cluster.run(container, &worker);
    primary.plan("true", [ticket("tax", &[])]);
    let run = primary.start("run plan.json");
    worker.await_mark("started");
    agent.signal(Signal::TERM);
    agent.await_stderr("finishing the work under way");
    worker.mark("go");
    agent.finish().exits(0);
    wait_until("it to be forgotten", || primary.status()["agents"] == json!([]));

    coordinator.stop(Signal::TERM).exits(0);
    let _restarted = cluster.run(&spec["containers"][0], &primary);
    wait_until("it to be ready", || {
        is_serving(&spec["containers"][0]["readinessProbe"]["grpc"]["port"])
    });
    let replacement = pod(Machine::worker("exit 1"));
    let _agent = cluster.run(container, &replacement);
    run.finish().exits(0);
    assert_eq!(repo.landed(), ["tax"]);
    assert_eq!(primary.why("tax")["evidence"]["sandbox"], "landlock");
}

#[test]
fn an_agent_keeps_within_its_containers_memory() {
    let (mut machine, _repo) = Machine::with_builder("write");
    let namespace = Namespace::new();
    // The files of a control group of version 2, in a folder that only this namespace sees.
    namespace.run(
        "mount -t tmpfs tmpfs /sys/fs/cgroup; cd /sys/fs/cgroup
         echo 3000000000 >memory.max; echo 2900000000 >memory.current; echo anon 1500000000 >memory.stat",
    );
    namespace.house(&mut machine);
    machine.configure("guards.job_memory_gb = 2");
    machine.plan("true", [ticket("tax", &[])]);
    let _daemons = (machine.start_coordinator(), machine.start_agent());
    let run = machine.start("run plan.json");
    assert_has(machine.await_reason("tax", "GB"), "1.5 GB");
    namespace.run("echo anon 100000000 >/sys/fs/cgroup/memory.stat");
    run.finish().exits(0);
}
