//! Callers over TCP who ask for what is not theirs, or send what makes no sense.

use std::io::{Read, Write};

use agb_model::MemberRole;
use agb_proto::remote::{IdleTimeout, Membership};
use agb_proto::v1::agent_service_client::AgentServiceClient;
use agb_proto::v1::operator_service_client::OperatorServiceClient;
use agb_proto::v1::session_request::Message;
use agb_proto::v1::{FetchRequest, GetStatusRequest, Hello, SessionRequest, UploadRequest};
use serde_json::Value;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint};
use tonic::{Code, Status};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;

use crate::support::{LISTEN, Machine, Repo, Running, assert_has, ticket};

async fn channel_of(machine: &Machine, role: MemberRole) -> Channel {
    let membership = Membership::load(&machine.dir.join("agb"), role).unwrap().unwrap();
    membership.connect(IdleTimeout::default()).await.unwrap()
}

async fn health(channel: Channel) -> Result<(), Status> {
    HealthClient::new(channel).check(HealthCheckRequest::default()).await.map(drop)
}

#[tokio::main(flavor = "current_thread")]
pub(crate) async fn health_as(agent: &Machine) -> Result<(), Status> {
    health(channel_of(agent, MemberRole::Agent).await).await
}

#[track_caller]
fn assert_refused<T>(answer: Result<T, Status>, code: Code, why: &str) {
    let status = answer.err().expect("the call was allowed");
    assert_has(status.message(), why);
    assert_eq!(status.code(), code, "{status}");
}

/// A fleet in which `tower` is building a ticket.
struct Scene {
    primary: Machine,
    tower: Machine,
    repo: Repo,
    task: u64,
    run: Running,
    _daemons: [Running; 2],
}

impl Scene {
    fn new() -> Self {
        let (primary, repo) = Machine::with_builder("");
        primary.configure(LISTEN);
        primary.plan("true", [ticket("tax", &[])]);
        let (coordinator, tower) =
            (primary.start_coordinator(), Machine::worker("mark started; await go; write"));
        let agent =
            tower.start_agent_with(&format!("--join {} --name tower", primary.join_token("")));
        let run = primary.start("run plan.json");
        tower.await_mark("started");
        let task = primary.status()["leases"][0]["fence"].as_u64().unwrap();
        Self { primary, tower, repo, task, run, _daemons: [coordinator, agent] }
    }

    fn enrol(&self, name: &str, flags: &str) -> Machine {
        let machine = Machine::new();
        machine.run(&format!("join {} --name {name}", self.primary.join_token(flags))).exits(0);
        machine
    }

    fn upload(
        &self,
        agent: &str,
        data: &[u8],
    ) -> tokio_stream::Iter<std::array::IntoIter<UploadRequest, 2>> {
        let header = UploadRequest {
            agent: agent.into(),
            task: self.task,
            commit: "1".repeat(40),
            data: Vec::new(),
        };
        tokio_stream::iter([header, UploadRequest { data: data.to_vec(), ..Default::default() }])
    }

    /// Asserts that the build was not disturbed.
    fn ends_well(self) {
        self.tower.mark("go");
        self.run.finish().exits(0);
        assert_eq!(
            (self.repo.landed().len(), self.primary.why("tax")["attempts"].as_u64()),
            (1, Some(1))
        );
    }
}

#[tokio::test]
async fn a_certificate_opens_only_its_own_role_and_its_own_leases() {
    let scene = Scene::new();
    let channel = channel_of(&scene.enrol("spy", ""), MemberRole::Agent).await;
    health(channel.clone()).await.unwrap();
    let status =
        OperatorServiceClient::new(channel.clone()).get_status(GetStatusRequest::default()).await;
    assert_refused(status, Code::PermissionDenied, "this call is for an operator");

    let mut spy = AgentServiceClient::new(channel);
    let fetch =
        |agent: &str| FetchRequest { agent: agent.into(), task: scene.task, ..Default::default() };
    for (agent, why) in [("spy", "spy has no lease"), ("tower", "does not speak for tower")] {
        assert_refused(spy.fetch(fetch(agent)).await, Code::PermissionDenied, why);
        assert_refused(spy.upload(scene.upload(agent, b"")).await, Code::PermissionDenied, why);
    }
    let ad_hoc = FetchRequest { ad_hoc: Some(scene.task), ..fetch("spy") };
    assert_refused(spy.fetch(ad_hoc).await, Code::PermissionDenied, "no such chore");
    let hello = Message::Hello(Hello { name: "tower".into(), ..Default::default() });
    let session = spy.session(tokio_stream::once(SessionRequest::from(hello))).await;
    assert_refused(session, Code::PermissionDenied, "does not speak for tower");

    let laptop = channel_of(&scene.enrol("laptop", "--operator"), MemberRole::Operator).await;
    let fetched = AgentServiceClient::new(laptop).fetch(fetch("tower")).await;
    assert_refused(fetched, Code::PermissionDenied, "this call is for an agent");
    scene.ends_well();
}

#[tokio::test]
async fn an_oversized_message_and_a_corrupt_pack_are_refused() {
    let scene = Scene::new();
    let mut tower = AgentServiceClient::new(channel_of(&scene.tower, MemberRole::Agent).await);
    let huge = FetchRequest { agent: "x".repeat(5 << 20), ..Default::default() };
    assert_refused(tower.fetch(huge).await, Code::OutOfRange, "the limit is: 4194304 bytes");
    let corrupt = tower.upload(scene.upload("tower", b"PACK\0\0\0\x02\0\0\0\x01garbage")).await;
    assert_refused(corrupt, Code::InvalidArgument, "the pack was not accepted");
    scene.ends_well();
}

#[tokio::test]
async fn without_this_coordinators_certificate_nothing_is_served() {
    let scene = Scene::new();
    let address = scene.primary.status()["coordinator"]["listen"].as_str().unwrap().to_owned();

    // This is another fleet's `tower`, pointed at this coordinator.
    let (other, stranger) = (Machine::new(), Machine::new());
    other.configure(LISTEN);
    let _coordinator = other.start_coordinator();
    stranger.run(&format!("join {} --name tower", other.join_token(""))).exits(0);
    let file = "agb/agent/membership.json";
    let read = |machine: &Machine| {
        serde_json::from_slice::<Value>(&std::fs::read(machine.dir.join(file)).unwrap()).unwrap()
    };
    let (mut forged, genuine) = (read(&stranger), read(&scene.tower));
    for key in ["addresses", "authority"] {
        forged[key] = genuine[key].clone();
    }
    stranger.write(file, forged.to_string());
    let answer = health(channel_of(&stranger, MemberRole::Agent).await).await;
    assert_refused(answer, Code::Unauthenticated, "not issued by this coordinator");

    let authority = std::fs::read(scene.primary.dir.join("agb/coordinator/authority.pem")).unwrap();
    let tls = ClientTlsConfig::new()
        .domain_name("agb-coordinator")
        .ca_certificate(Certificate::from_pem(authority));
    let anonymous =
        Endpoint::from_shared(format!("https://{address}")).unwrap().tls_config(tls).unwrap();
    let plain = Endpoint::from_shared(format!("http://{address}")).unwrap();
    for endpoint in [anonymous, plain] {
        let status = health(endpoint.connect_lazy()).await.unwrap_err();
        assert!(
            std::error::Error::source(&status).is_some(),
            "it got past the handshake: {status}"
        );
    }

    let mut noise = std::net::TcpStream::connect(&address).unwrap();
    noise.write_all(b"GET / HTTP/1.1\r\n\r\n").unwrap();
    _ = noise.read_to_end(&mut Vec::new());
    let _silent = std::net::TcpStream::connect(&address).unwrap();
    scene.ends_well();
}
