//! A plain HTTP client for the dashboard.

use std::net::TcpStream;

use serde_json::Value;
use ureq::http::{Request, Response};

use super::Machine;

pub(crate) struct Dashboard {
    /// The dashboard's URL, including the token.
    pub(crate) url: String,
    pub(crate) address: String,
    pub(crate) token: String,
}

impl Dashboard {
    pub(crate) fn at(url: &str) -> Self {
        let (address, token) = url.strip_prefix("http://").unwrap().split_once("/?token=").unwrap();
        Self { url: url.to_owned(), address: address.to_owned(), token: token.to_owned() }
    }

    /// Sends a request with exactly these `headers`. `line` is a method and a path.
    pub(crate) fn send(
        &self,
        line: &str,
        headers: &[(&str, &str)],
        body: &str,
    ) -> Response<String> {
        let (method, path) = line.split_once(' ').unwrap();
        let request =
            Request::builder().method(method).uri(format!("http://{}{path}", self.address));
        let request =
            headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let client = ureq::config::Config::builder()
            .proxy(None)
            .http_status_as_error(false)
            .build()
            .new_agent();
        let response = match method {
            "GET" => client.run(request.body(()).unwrap()),
            _ => client.run(request.header("content-type", "application/json").body(body).unwrap()),
        };
        response.unwrap().map(|mut body| body.read_to_string().unwrap())
    }

    /// Sends a request with the token.
    pub(crate) fn ask(&self, line: &str, body: &str) -> Response<String> {
        self.send(line, &[("authorization", &format!("Bearer {}", self.token))], body)
    }

    #[track_caller]
    pub(crate) fn json(&self, path: &str) -> Value {
        let response = self.ask(&format!("GET {path}"), "");
        serde_json::from_str(response.body()).unwrap_or_else(|_| panic!("{response:?}"))
    }

    pub(crate) fn connect(&self) -> TcpStream {
        TcpStream::connect(&self.address).unwrap()
    }
}

impl Machine {
    #[track_caller]
    pub(crate) fn dashboard(&self) -> Dashboard {
        Dashboard::at(self.run("dashboard --print-url").exits(0).stdout.trim_end())
    }
}
