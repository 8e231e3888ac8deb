//! The Gemini API, for `gemini`.

use serde_json::{Value, json};
use tiny_http::ResponseBox;

use super::{Reply, ToolResult, Turn, event_stream, items, json_response, texts};

pub(super) fn turn(request: &Value) -> Turn {
    let mut turn = Turn::new(request);
    for content in items(&request["contents"]) {
        turn.step += usize::from(content["role"] == "model");
        if content["role"] == "user" {
            let results = items(&content["parts"]).filter_map(|part| part.get("functionResponse"));
            turn.tool_results.extend(results.map(|result| ToolResult {
                text: result["response"].to_string(),
                is_error: result["response"].get("error").is_some(),
            }));
            texts(&content["parts"]).iter().for_each(|text| turn.add_prompt(text));
        }
    }
    turn
}

pub(super) fn respond(reply: Reply) -> ResponseBox {
    let tool = |name: &str, args: Value| json!({ "functionCall": { "name": name, "args": args } });
    let part = match reply {
        Reply::Write(path, content) => {
            tool("write_file", json!({ "file_path": path, "content": content }))
        }
        Reply::Read(path) => tool("read_file", json!({ "file_path": path })),
        Reply::Shell(command) => tool("run_shell_command", json!({ "command": command })),
        Reply::Tool(name, input) => tool(name, input),
        Reply::McpTool(..) => panic!("this API has no namespaces"),
        Reply::Text(text) => json!({ "text": text }),
        Reply::Error(code) => {
            let error = json!({ "code": code, "message": "scripted failure" });
            return json_response(code, json!({ "error": error }));
        }
        Reply::UsageLimit => {
            let violations = json!([{ "quotaId": "GenerateRequestsPerDayPerProjectPerModel" }]);
            let details = json!([{ "@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": violations }]);
            let error = json!({ "code": 429, "status": "RESOURCE_EXHAUSTED", "message": "scripted failure", "details": details });
            return json_response(429, json!({ "error": error }));
        }
    };
    event_stream([json!({
        "candidates": [{ "content": { "role": "model", "parts": [part] }, "finishReason": "STOP" }],
        "usageMetadata": { "promptTokenCount": 1000, "candidatesTokenCount": 50, "totalTokenCount": 1050 },
    })])
}
