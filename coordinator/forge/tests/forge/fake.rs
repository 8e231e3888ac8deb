//! A forge on loopback that gives scripted answers in order, and records what it was asked.
//!
//! A request beyond the script is answered 418, which fails the call that made it.

use std::io::Write;
use std::sync::{Arc, Mutex};
use std::thread;

use agb_forge::{Connection, Error, Forge, Login};
use agb_model::ForgeKind;
use serde_json::{Value, json};
use tiny_http::{Header, Request, Response, Server};

pub(crate) const TOKEN: &str = "s3cret-t0ken";

#[derive(Clone)]
pub(crate) enum Answer {
    Http {
        status: u16,
        header: Option<(&'static str, String)>,
        body: String,
    },
    /// The request arrives, and what comes back is not HTTP.
    Lost,
}

pub(crate) fn answer(status: u16, body: Value) -> Answer {
    Answer::Http { status, header: None, body: body.to_string() }
}

pub(crate) fn page(items: Value, link: &str) -> Answer {
    Answer::Http { status: 200, header: Some(("link", link.to_owned())), body: items.to_string() }
}

pub(crate) fn redirect(status: u16, to: &str) -> Answer {
    Answer::Http { status, header: Some(("location", to.to_owned())), body: String::new() }
}

pub(crate) fn connect(kind: ForgeKind, url: &str, token: &str) -> Result<Forge, Error> {
    let connection = Connection::new(kind, url, Login::Token(token.to_owned()))?;
    Ok(connection.repo(&"acme/app".parse().expect("a valid name")))
}

#[derive(Clone)]
pub(crate) struct Seen {
    /// The method, the path and the query.
    pub(crate) line: String,
    pub(crate) authorization: Option<String>,
    pub(crate) body: Value,
}

pub(crate) struct Fake {
    server: Arc<Server>,
    seen: Arc<Mutex<Vec<Seen>>>,
}

impl Fake {
    pub(crate) fn start(script: impl Into<Vec<Answer>>) -> Fake {
        let server = Arc::new(Server::http("127.0.0.1:0").expect("a loopback port"));
        let fake = Fake { server: Arc::clone(&server), seen: Arc::default() };
        let seen = Arc::clone(&fake.seen);
        let mut script = script.into().into_iter();
        thread::spawn(move || {
            for mut request in server.incoming_requests() {
                seen.lock().expect("no panic").push(read(&mut request));
                let unexpected = || answer(418, json!({ "message": "not in the script" }));
                respond(request, script.next().unwrap_or_else(unexpected));
            }
        });
        fake
    }

    pub(crate) fn url(&self) -> String {
        format!("http://{}", self.server.server_addr())
    }

    pub(crate) fn forge(&self, kind: ForgeKind) -> Forge {
        connect(kind, &self.url(), TOKEN).expect("valid settings")
    }

    pub(crate) fn seen(&self) -> Vec<Seen> {
        self.seen.lock().expect("no panic").clone()
    }

    pub(crate) fn lines(&self) -> Vec<String> {
        self.seen().into_iter().map(|seen| seen.line).collect()
    }
}

impl Drop for Fake {
    fn drop(&mut self) {
        self.server.unblock();
    }
}

fn read(request: &mut Request) -> Seen {
    let authorization = request.headers().iter().find(|header| header.field.equiv("authorization"));
    Seen {
        line: format!("{} {}", request.method(), request.url()),
        authorization: authorization.map(|header| header.value.to_string()),
        body: serde_json::from_reader(request.as_reader()).unwrap_or_default(),
    }
}

fn respond(request: Request, answer: Answer) {
    let sent = match answer {
        Answer::Http { status, header, body } => {
            let mut response = Response::from_data(body).with_status_code(status);
            if let Some((name, value)) = header {
                response.add_header(Header::from_bytes(name, value).expect("a valid header"));
            }
            request.respond(response)
        }
        Answer::Lost => {
            let mut socket = request.into_writer();
            socket.write_all(b"noise\r\n\r\n").and_then(|()| socket.flush())
        }
    };
    sent.expect("the client is listening");
}
