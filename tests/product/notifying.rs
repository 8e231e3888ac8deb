//! Notifications, as their receivers get them. The peer tests have a real ntfy.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};
use tiny_http::{Header, Response, Server};

use crate::support::{Machine, assert_has, ticket, wait_until};

const TITLE: &str = "<!channel> & $(mark ran) \"é\"";

fn asking() -> Machine {
    let (machine, _repo) = Machine::with_builder("echo 'TICKET-QUESTION: which rate?'");
    let mut tax = ticket("tax", &[]);
    tax["title"] = json!(TITLE);
    machine.plan("true", [tax]);
    machine
}

/// The path, the authorization and the body of the next request, which is answered with `status`.
fn receive(server: &Server, status: u16) -> (String, Option<String>, Value) {
    let mut request = server.recv_timeout(Duration::from_secs(120)).unwrap().unwrap();
    let token = request.headers().iter().find(|header| header.field.equiv("authorization"));
    let (path, token) = (request.url().to_owned(), token.map(|header| header.value.to_string()));
    let body = serde_json::from_reader(request.as_reader()).unwrap();
    request.respond(Response::empty(status)).unwrap();
    (path, token, body)
}

#[test]
fn a_tap_opens_the_ticket_in_the_inbox_and_a_digest_opens_the_inbox() {
    let (machine, ntfy) = (asking(), Server::http("127.0.0.1:0").unwrap());
    let settings = format!(
        "coordinator.dashboard_url = 'https://mini.example/agb?token=pasted'\n\
         notify.phone = {{ url = 'http://{}/agb', format = 'ntfy', events = ['parked']",
        ntfy.server_addr()
    );
    machine.configure(&format!("{settings} }}"));
    let _daemons = (machine.start_coordinator(), machine.start_agent());
    let run = machine.run("run plan.json").json(2)["runId"].take();
    let inbox = "https://mini.example/agb/#/inbox";
    assert_eq!(receive(&ntfy, 200).2["click"], format!("{inbox}/{}%2Ftax", run.as_str().unwrap()));

    machine.configure(&format!("{settings}, digest = '00:00' }}"));
    let digest = receive(&ntfy, 200).2;
    assert_eq!(json!([digest["title"], digest["click"]]), json!(["1 ticket waits for you", inbox]));
}

#[test]
fn each_shape_keeps_a_title_as_text() {
    let (mut machine, [slack, ntfy]) =
        (asking(), [(); 2].map(|()| Server::http("127.0.0.1:0").unwrap()));
    // Plain HTTP needs no trusted roots.
    machine.env.insert("SSL_CERT_FILE", machine.write("roots.pem", "").into());
    machine.env.insert("NTFY_TOKEN", "tk_secret".into());
    machine.env.insert("SLACK_URL", format!("http://{}/hook", slack.server_addr()).into());
    machine.script("tell", r#"mark $AGB_EVENT "$(cat)"; mark text-$AGB_EVENT "$AGB_MESSAGE""#);
    machine.configure(&format!(
        "notify.slack = {{ url_env = 'SLACK_URL', format = 'slack' }}\n\
         notify.phone = {{ url = 'http://{}/under/agb', format = 'ntfy', token_env = 'NTFY_TOKEN' }}\n\
         notify.script.command = ['tell']",
        ntfy.server_addr()
    ));
    let _daemons = (machine.start_coordinator(), machine.start_agent());
    let run = machine.run("run plan.json").json(2)["runId"].take();

    let (path, _, body) = receive(&slack, 200);
    assert_eq!(path, "/hook");
    assert_has(body["text"].as_str().unwrap(), "tax has a question\n&lt;!channel&gt; &amp; $(mark");
    let (path, token, body) = receive(&ntfy, 200);
    assert_eq!(
        (&*path, token.as_deref(), &body["topic"]),
        ("/under/", Some("Bearer tk_secret"), &json!("agb"))
    );
    assert_has(body["message"].as_str().unwrap(), "which rate?");

    let ended: Value = serde_json::from_str(&machine.await_mark("run-ended")).unwrap();
    assert_eq!(
        (&ended["run"], &ended["message"]),
        (&run, &json!("0 of 1 done, 1 failed or parked"))
    );
    assert_has(machine.await_mark("text-parked"), TITLE);
    assert_eq!(machine.marked("ran"), None);
}

#[test]
fn a_dead_receiver_delays_no_other_and_gets_its_news_from_the_next_coordinator() {
    let (machine, mute) = (asking(), TcpListener::bind("127.0.0.1:0").unwrap());
    let settings = |url: String| {
        format!("notify.hook.url = 'http://{url}/secret'\nnotify.script.command = ['tell']")
    };
    machine.script("tell", "mark $AGB_EVENT");
    machine.configure(&settings(mute.local_addr().unwrap().to_string()));
    machine.run("run plan.json").exits(2);
    assert!(machine.marked("parked").is_some());

    let server = Server::http("127.0.0.1:0").unwrap();
    machine.configure(&settings(server.server_addr().to_string()));
    let _coordinator = machine.start_coordinator();
    let (.., refused) = receive(&server, 503);
    let problem = json!(["notify.hook cannot be reached: it answered 503 Service Unavailable"]);
    wait_until("the problem", || machine.status()["problems"] == problem);
    assert_eq!(receive(&server, 200).2, refused);
    assert_eq!(receive(&server, 204).2["event"], "run-ended");
    machine.await_mark("run-ended");
    wait_until("the problem to go", || machine.status()["health"] == "green");
}

#[test]
fn a_notification_goes_through_no_proxy_and_follows_no_redirect() {
    let mut machine = asking();
    let receiver = Server::http("127.0.0.1:0").unwrap();
    let bystander = Server::http("127.0.0.1:0").unwrap();
    let elsewhere = format!("http://{}/", bystander.server_addr());
    machine.configure(&format!("notify.hook.url = 'http://{}/secret'", receiver.server_addr()));
    machine.env.insert("HTTP_PROXY", elsewhere.as_str().into());
    let _coordinator = machine.start_coordinator();
    machine.env.remove("HTTP_PROXY");
    let _agent = machine.start_agent();
    machine.run("run plan.json").exits(2);

    let request = receiver.recv_timeout(Duration::from_secs(120)).unwrap().unwrap();
    let location = Header::from_bytes("Location", elsewhere).unwrap();
    request.respond(Response::empty(307).with_header(location)).unwrap();
    let problem = json!(["notify.hook cannot be reached: it answered 307 Temporary Redirect"]);
    wait_until("the problem", || machine.status()["problems"] == problem);
    assert!(bystander.try_recv().unwrap().is_none());
}

/// A receiver's URL, its certificate, and the first line of each request that reaches it.
fn tls_receiver() -> (String, String, mpsc::Receiver<String>) {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let config = ServerConfig::builder_with_provider(agb_proto::remote::crypto())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![identity.cert.der().clone()], identity.signing_key.into());
    let (config, listener) = (Arc::new(config.unwrap()), TcpListener::bind("127.0.0.1:0").unwrap());
    let url = format!("https://{}/secret", listener.local_addr().unwrap());
    let (requests, received) = mpsc::channel();
    std::thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let mut stream =
                StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), socket);
            if let Some(Ok(line)) = BufReader::new(&mut stream).lines().next() {
                _ = requests.send(line);
                _ = stream.write_all(b"HTTP/1.1 204 No Content\r\n\r\n");
            }
        }
    });
    (url, identity.cert.pem(), received)
}

#[test]
fn over_tls_only_a_receiver_with_a_trusted_certificate_is_told() {
    let (mut machine, (known, root, told), (stranger, _, leaked)) =
        (asking(), tls_receiver(), tls_receiver());
    machine.env.insert("SSL_CERT_FILE", machine.write("roots.pem", root).into());
    machine.configure(&format!("notify.known.url = '{known}'\nnotify.stranger.url = '{stranger}'"));
    let _daemons = (machine.start_coordinator(), machine.start_agent());
    machine.run("run plan.json").exits(2);

    assert_eq!(told.recv_timeout(Duration::from_secs(120)).unwrap(), "POST /secret HTTP/1.1");
    let problems = || machine.status()["problems"].to_string();
    wait_until("the problem", || problems().contains("notify.stranger cannot be reached"));
    assert_has(problems(), "invalid peer certificate");
    assert!(!problems().contains("secret") && leaked.try_recv().is_err());
}
