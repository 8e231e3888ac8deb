//! Comments on the lines of a pull request on the fake GitHub, and the replies to those.

use serde_json::{Value, json};

use super::api::{Call, refusal};
use super::hub::Hub;
use super::shapes::{shape, user};

pub(super) struct LineComment {
    pull: u64,
    json: Value,
}

impl Hub {
    /// Comments on a line of the new code, alone in a review.
    pub(crate) fn comment_on_line(
        &mut self,
        by: &str,
        pull: u64,
        (path, line): (&str, usize),
        body: &str,
    ) {
        let file = self.repo.git(&format!("show {}:{path}", self.head_of(pull)));
        let added: String = file.lines().take(line).map(|line| format!("\n+{line}")).collect();
        let hunk = format!("@@ -0,0 +1,{} @@{added}", file.lines().count());
        let place = json!({ "path": path, "line": line, "side": "RIGHT", "diff_hunk": hunk });
        self.add_line_comment(by, pull, shape("remark", place), body);
    }

    /// The texts of the replies in the threads on a line.
    pub(crate) fn replies_on_line(&self, line: usize) -> Vec<&str> {
        let all = self.line_comments.iter().map(|comment| &comment.json);
        let replies =
            all.filter(|comment| comment["line"] == line && !comment["in_reply_to_id"].is_null());
        replies.map(|reply| reply["body"].as_str().unwrap()).collect()
    }

    pub(super) fn answer_on_threads(
        &mut self,
        call: &Call,
        path: &[&str],
        number: u64,
    ) -> (u16, Value) {
        let find = |id: &str| {
            let mut all = self.line_comments.iter().map(|comment| &comment.json);
            all.find(|comment| comment["id"].as_u64() == id.parse().ok()).cloned()
        };
        match (call.method, path) {
            ("GET", ["pulls", _, "comments"]) => {
                let own = self.line_comments.iter().filter(|comment| comment.pull == number);
                (200, own.map(|comment| comment.json.clone()).collect())
            }
            ("GET", ["pulls", "comments", id]) if let Some(comment) = find(id) => (200, comment),
            // A reply to a reply is not supported.
            ("POST", ["pulls", _, "comments", id, "replies"])
                if let Some(mut first) = find(id)
                    && first["in_reply_to_id"].is_null() =>
            {
                first["in_reply_to_id"] = first["id"].clone();
                let body = call.body["body"].as_str().unwrap();
                (201, self.add_line_comment(call.by, number, first, body))
            }
            _ => refusal(404, "Not Found"),
        }
    }

    /// GitHub gives a review with no text to each comment that is made outside one.
    fn add_line_comment(&mut self, by: &str, pull: u64, mut json: Value, body: &str) -> Value {
        json["pull_request_review_id"] = json!(self.review(by, pull, "COMMENTED", ""));
        let act = self.act(by);
        json["id"] = json!(act.id);
        json["user"] = user(by);
        json["body"] = json!(body);
        json["created_at"] = json!(act.at.to_string());
        self.line_comments.push(LineComment { pull, json: json.clone() });
        json
    }
}
