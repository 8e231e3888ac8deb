//! The Responses API and ChatGPT's usage report, for `codex`.

use serde_json::{Value, json};
use tiny_http::ResponseBox;

use super::{
    Reply, ToolResult, Turn, Window, event_stream, fresh_id, items, json_response, texts,
    with_headers,
};

pub(super) fn turn(request: &Value) -> Turn {
    let mut turn = Turn::new(request);
    for item in items(&request["input"]) {
        if item["role"] == "user" {
            texts(&item["content"]).iter().for_each(|text| turn.add_prompt(text));
        } else if let Some(output) = item.get("output") {
            turn.step += 1;
            turn.tool_results.push(ToolResult { text: texts(output).join("\n"), is_error: false });
        }
    }
    turn
}

pub(super) fn respond(reply: Reply, window: Window, has_key: bool) -> ResponseBox {
    let call_id = fresh_id("call");
    let tool = |name: &str, input: Value| json!({ "type": "function_call", "call_id": call_id, "name": name, "arguments": input.to_string() });
    let item = match reply {
        Reply::Write(path, content) => {
            let lines: String = content.lines().map(|line| format!("+{line}\n")).collect();
            let patch = format!("*** Begin Patch\n*** Add File: {path}\n{lines}*** End Patch\n");
            json!({ "type": "custom_tool_call", "call_id": call_id, "name": "apply_patch", "input": patch })
        }
        Reply::Read(path) => tool("exec_command", json!({ "cmd": format!("cat {path}") })),
        Reply::Shell(command) => tool("exec_command", json!({ "cmd": command })),
        Reply::Tool(name, input) => tool(name, input),
        Reply::McpTool(namespace, name) => {
            let mut call = tool(name, json!({}));
            call["namespace"] = json!(namespace);
            call
        }
        Reply::Text(text) => {
            let content = json!([{ "type": "output_text", "text": text }]);
            json!({ "type": "message", "role": "assistant", "id": fresh_id("msg"), "content": content })
        }
        Reply::Error(status) => {
            return json_response(status, json!({ "error": { "message": "scripted failure" } }));
        }
        Reply::UsageLimit => {
            let error = json!({ "type": "usage_limit_reached", "plan_type": "plus", "resets_at": window.resets_at });
            let response = json_response(429, json!({ "error": error }));
            return with_quota(response, Window { used_percent: 100, ..window });
        }
    };
    let usage = json!({ "input_tokens": 1000, "output_tokens": 50, "total_tokens": 1050 });
    let events = [
        json!({ "type": "response.output_item.done", "item": item }),
        json!({ "type": "response.completed", "response": { "id": fresh_id("resp"), "usage": usage } }),
    ];
    if has_key { event_stream(events) } else { with_quota(event_stream(events), window) }
}

pub(super) fn usage(Window { used_percent, resets_at }: Window) -> ResponseBox {
    let window = json!({ "used_percent": used_percent, "limit_window_seconds": 18_000, "reset_after_seconds": 3600, "reset_at": resets_at });
    let limit = json!({ "allowed": used_percent < 100, "limit_reached": used_percent == 100, "primary_window": window });
    json_response(200, json!({ "plan_type": "plus", "rate_limit": limit }))
}

fn with_quota(response: ResponseBox, Window { used_percent, resets_at }: Window) -> ResponseBox {
    let headers = [
        ("used-percent", used_percent.to_string()),
        ("window-minutes", "300".to_owned()),
        ("reset-at", resets_at.to_string()),
    ];
    with_headers(response, "x-codex-primary-", headers)
}
