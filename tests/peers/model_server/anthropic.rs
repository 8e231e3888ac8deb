//! The Messages API, for `claude`.

use serde_json::{Value, json};
use tiny_http::ResponseBox;

use super::{
    Reply, ToolResult, Turn, Window, event_stream, fresh_id, items, json_response, texts,
    with_headers,
};

pub(super) fn turn(request: &Value) -> Turn {
    let mut turn = Turn::new(request);
    for message in items(&request["messages"]) {
        turn.step += usize::from(message["role"] == "assistant");
        if message["role"] == "user" {
            let results = items(&message["content"]).filter(|block| block["type"] == "tool_result");
            turn.tool_results.extend(results.map(|block| ToolResult {
                text: texts(&block["content"]).join("\n"),
                is_error: block["is_error"] == true,
            }));
            texts(&message["content"]).iter().for_each(|text| turn.add_prompt(text));
        }
    }
    turn
}

pub(super) fn respond(reply: Reply, request: &Value, window: Window) -> ResponseBox {
    let tool = |name: &str, input: Value| {
        let block =
            json!({ "type": "tool_use", "id": fresh_id("toolu"), "name": name, "input": {} });
        let delta = json!({ "type": "input_json_delta", "partial_json": input.to_string() });
        message(request, block, delta, "tool_use")
    };
    let response = match reply {
        Reply::Write(path, content) => {
            tool("Write", json!({ "file_path": path, "content": content }))
        }
        Reply::Read(path) => tool("Read", json!({ "file_path": path })),
        Reply::Shell(command) => tool("Bash", json!({ "command": command })),
        Reply::Tool(name, input) => tool(name, input),
        Reply::McpTool(..) => panic!("this API has no namespaces"),
        Reply::Text(text) => {
            let delta = json!({ "type": "text_delta", "text": text });
            message(request, json!({ "type": "text", "text": "" }), delta, "end_turn")
        }
        Reply::Error(status) => return error(status),
        Reply::UsageLimit => return with_quota(error(429), Window { used_percent: 100, ..window }),
    };
    with_quota(response, window)
}

/// A message of one content block.
fn message(request: &Value, block: Value, delta: Value, stop_reason: &str) -> ResponseBox {
    let message = json!({
        "id": fresh_id("msg"),
        "type": "message",
        "role": "assistant",
        "model": request["model"],
        "content": [],
        "usage": { "input_tokens": 1000, "output_tokens": 1 },
    });
    let ending = json!({ "stop_reason": stop_reason });
    event_stream([
        json!({ "type": "message_start", "message": message }),
        json!({ "type": "content_block_start", "index": 0, "content_block": block }),
        json!({ "type": "content_block_delta", "index": 0, "delta": delta }),
        json!({ "type": "content_block_stop", "index": 0 }),
        json!({ "type": "message_delta", "delta": ending, "usage": { "output_tokens": 50 } }),
        json!({ "type": "message_stop" }),
    ])
}

fn error(status: u16) -> ResponseBox {
    let kind = match status {
        401 => "authentication_error",
        429 => "rate_limit_error",
        _ => "api_error",
    };
    let error = json!({ "type": kind, "message": "scripted failure" });
    json_response(status, json!({ "type": "error", "error": error }))
}

fn with_quota(response: ResponseBox, Window { used_percent, resets_at }: Window) -> ResponseBox {
    let headers = [
        ("status", if used_percent < 100 { "allowed" } else { "rejected" }.to_owned()),
        ("representative-claim", "five_hour".to_owned()),
        ("reset", resets_at.to_string()),
        ("5h-utilization", (f64::from(used_percent) / 100.0).to_string()),
        ("5h-reset", resets_at.to_string()),
        ("7d-utilization", "0".to_owned()),
        ("7d-reset", (resets_at + 86_400).to_string()),
    ];
    with_headers(response, "anthropic-ratelimit-unified-", headers)
}
