//! A scripted Anthropic Messages server on loopback, for the real `claude` to talk to.
//!
//! It remembers no conversation. Each request carries the whole of its own, which the script gets
//! as a [`Turn`], so one script serves any number of builders at once, retries included.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;

use serde_json::{Value, json};
use tiny_http::{Header, Request, Response, ResponseBox, Server};

/// Where a conversation stands when the model is asked for its next reply.
#[derive(Debug)]
pub(crate) struct Turn {
    /// What the user wrote. The prompts of a resumed conversation follow one another.
    pub(crate) prompt: String,
    /// How many replies the model has given so far.
    pub(crate) step: usize,
    /// The result of every tool call so far, oldest first.
    pub(crate) tool_results: Vec<ToolResult>,
    pub(crate) model: String,
}

#[derive(Debug)]
pub(crate) struct ToolResult {
    pub(crate) text: String,
    pub(crate) is_error: bool,
}

pub(crate) enum Reply {
    /// Calls the named tool with this input.
    Tool(&'static str, Value),
    /// Ends the turn with this text.
    Text(String),
    /// Fails with this HTTP status.
    Error(u16),
}

pub(crate) struct ModelServer {
    server: Arc<Server>,
}

impl ModelServer {
    /// Each request gets a thread, so a script may block until another conversation catches up.
    pub(crate) fn start(script: impl Fn(&Turn) -> Reply + Send + Sync + 'static) -> ModelServer {
        let server = Arc::new(Server::http("127.0.0.1:0").expect("a loopback port"));
        let listener = Arc::clone(&server);
        let script = Arc::new(script);
        thread::spawn(move || {
            for mut request in listener.incoming_requests() {
                let script = Arc::clone(&script);
                thread::spawn(move || {
                    let response = answer(&mut request, &*script);
                    // A test may have killed the builder meanwhile.
                    let _ = request.respond(response);
                });
            }
        });
        ModelServer { server }
    }

    /// The value for `ANTHROPIC_BASE_URL`.
    pub(crate) fn url(&self) -> String {
        format!("http://{}", self.server.server_addr())
    }
}

impl Drop for ModelServer {
    fn drop(&mut self) {
        self.server.unblock();
    }
}

impl Turn {
    fn of(request: &Value) -> Turn {
        let messages = request["messages"].as_array().map_or(&[][..], Vec::as_slice);
        let from = |role| messages.iter().filter(move |message| message["role"] == role);
        let from_user = || from("user").map(|message| &message["content"]);

        // Claude Code adds notes of its own to the user's messages.
        let prompts: Vec<&str> = from_user()
            .flat_map(texts)
            .filter(|text| !text.starts_with("<system-reminder>"))
            .collect();
        let tool_results = from_user()
            .filter_map(Value::as_array)
            .flatten()
            .filter(|block| block["type"] == "tool_result")
            .map(|block| ToolResult {
                text: texts(&block["content"]).join("\n"),
                is_error: block["is_error"] == true,
            })
            .collect();

        Turn {
            prompt: prompts.join("\n"),
            step: from("assistant").count(),
            tool_results,
            model: request["model"].as_str().unwrap_or_default().to_owned(),
        }
    }
}

/// Content is either one string or a list of blocks.
fn texts(content: &Value) -> Vec<&str> {
    match content {
        Value::Array(blocks) => blocks.iter().filter_map(|block| block["text"].as_str()).collect(),
        other => other.as_str().into_iter().collect(),
    }
}

fn answer(request: &mut Request, script: &impl Fn(&Turn) -> Reply) -> ResponseBox {
    if request.url().split('?').next() != Some("/v1/messages") {
        return error(404);
    }
    let Ok(body) = serde_json::from_reader(request.as_reader()) else { return error(400) };
    let turn = Turn::of(&body);
    match script(&turn) {
        Reply::Tool(name, input) => stream(
            &turn.model,
            json!({ "type": "tool_use", "id": fresh_id("toolu"), "name": name, "input": {} }),
            json!({ "type": "input_json_delta", "partial_json": input.to_string() }),
            "tool_use",
        ),
        Reply::Text(text) => stream(
            &turn.model,
            json!({ "type": "text", "text": "" }),
            json!({ "type": "text_delta", "text": text }),
            "end_turn",
        ),
        Reply::Error(status) => error(status),
    }
}

/// A message of one content block, as server-sent events.
fn stream(model: &str, block: Value, delta: Value, stop_reason: &str) -> ResponseBox {
    let message = json!({
        "id": fresh_id("msg"),
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": [],
        "usage": { "input_tokens": 1000, "output_tokens": 1 },
    });
    let ending = json!({ "stop_reason": stop_reason });
    let events = [
        ("message_start", json!({ "message": message })),
        ("content_block_start", json!({ "index": 0, "content_block": block })),
        ("content_block_delta", json!({ "index": 0, "delta": delta })),
        ("content_block_stop", json!({ "index": 0 })),
        ("message_delta", json!({ "delta": ending, "usage": { "output_tokens": 50 } })),
        ("message_stop", json!({})),
    ];
    let body = events.map(|(kind, mut data)| {
        data["type"] = kind.into();
        format!("event: {kind}\ndata: {data}\n\n")
    });
    response(200, "text/event-stream", body.concat())
}

fn error(status: u16) -> ResponseBox {
    let kind = match status {
        400 => "invalid_request_error",
        401 => "authentication_error",
        403 => "permission_error",
        404 => "not_found_error",
        429 => "rate_limit_error",
        529 => "overloaded_error",
        _ => "api_error",
    };
    let body = json!({ "type": "error", "error": { "type": kind, "message": "scripted failure" } });
    response(status, "application/json", body.to_string())
}

fn response(status: u16, content_type: &str, body: String) -> ResponseBox {
    let content_type = Header::from_bytes("content-type", content_type).expect("a valid header");
    Response::from_data(body).with_status_code(status).with_header(content_type).boxed()
}

/// Claude Code takes replies that share an id for parts of one reply.
fn fresh_id(prefix: &str) -> String {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    format!("{prefix}_{}", NEXT.fetch_add(1, Ordering::Relaxed))
}
