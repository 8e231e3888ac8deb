//! Doing what maintainers ask for in comments.

use agb_model::text::one_line;
use agb_model::{Command, Remark, TicketId};

use crate::Core;

/// A command in a maintainer's comment.
pub struct CommentCommand {
    pub ticket: TicketId,
    pub by: String,
    pub command: Command,
}

impl Core {
    pub(super) fn obey(&mut self, CommentCommand { ticket, by, command }: CommentCommand) {
        let outcome = match command {
            Command::Retry => {
                self.note(&ticket, format!("{by} asks for a retry"));
                self.retry(&ticket)
            }
            Command::Cancel => {
                self.note(&ticket, format!("{by} asks to cancel it"));
                self.cancel_ticket(&ticket)
            }
            Command::Fix(text) => {
                self.note(&ticket, format!("{by} asks for a fix: {}", one_line(&text, 200)));
                self.ask_for_fix(&ticket, Remark { author: by, text })
            }
            Command::Approve => self.approve_by_comment(&ticket, &by),
            // A second comment finds it going on already.
            Command::Answer(text) => self.answer(&ticket, &by, &text).or(Ok(())),
        };
        if let Err(refusal) = outcome {
            self.note(&ticket, refusal.to_string());
        }
    }
}
