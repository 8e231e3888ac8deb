//! Converts what people and builders write. An agent is not told which comment a remark is.

use agb_model::text::excerpt;
use agb_model::{
    Advice, Attachments, CommentedLine, GivenLesson, Image, Intent, QuotedIssue, Remark, WriteUp,
    plain_file_name,
};

use super::into_all;
use crate::v1;

impl From<Remark> for v1::Remark {
    fn from(Remark { author, text, intent, line, reply, comment: _ }: Remark) -> Self {
        let line = line.map(|line| {
            let CommentedLine { path, number, is_on_base, code, thread: _ } = *line;
            v1::CommentedLine { path, number, is_on_base, code }
        });
        Self { author, text, is_finding: intent == Intent::Finding, line, reply }
    }
}

impl From<v1::Remark> for Remark {
    fn from(v1::Remark { author, text, is_finding, line, reply }: v1::Remark) -> Self {
        let line = line.map(|v1::CommentedLine { path, number, is_on_base, code }| {
            Box::new(CommentedLine { path, number, is_on_base, code, thread: 0 })
        });
        let intent = if is_finding { Intent::Finding } else { Intent::Comment };
        Self { author, text, intent, comment: None, line, reply }
    }
}

impl From<WriteUp> for v1::WriteUp {
    fn from(WriteUp { message, summary, reply, replies }: WriteUp) -> Self {
        Self { message, summary, reply, replies }
    }
}

impl From<v1::WriteUp> for WriteUp {
    fn from(v1::WriteUp { message, summary, reply, replies }: v1::WriteUp) -> Self {
        let bounded = |text: String| excerpt(&text, Self::MAX_TEXT_BYTES);
        Self {
            message: message.map(bounded),
            summary: bounded(summary),
            reply: bounded(reply),
            replies: replies.into_iter().map(|(point, text)| (point, bounded(text))).collect(),
        }
    }
}

impl From<Advice> for v1::Advice {
    fn from(Advice { text, files }: Advice) -> Self {
        Self { text, files }
    }
}

impl From<v1::Advice> for Advice {
    fn from(v1::Advice { text, files }: v1::Advice) -> Self {
        Self::new(&text, files)
    }
}

impl From<Attachments> for v1::Attachments {
    fn from(Attachments { issues, images, left_out, lessons }: Attachments) -> Self {
        let issue = |QuotedIssue { number, title, body, comments }| v1::QuotedIssue {
            number,
            title,
            body,
            comments: into_all(comments),
        };
        let image = |Image { address, name, content }| v1::Image { address, name, content };
        let lesson = |GivenLesson { id, advice, source }| v1::GivenLesson {
            id,
            advice: Some(advice.into()),
            source,
        };
        Self {
            lessons: lessons.into_iter().map(lesson).collect(),
            issues: issues.into_iter().map(issue).collect(),
            images: images.into_iter().map(image).collect(),
            left_out,
        }
    }
}

impl From<v1::Attachments> for Attachments {
    fn from(v1::Attachments { issues, images, left_out, lessons }: v1::Attachments) -> Self {
        let issue = |v1::QuotedIssue { number, title, body, comments }| QuotedIssue {
            number,
            title,
            body,
            comments: into_all(comments),
        };
        let image = |v1::Image { address, name, content }| Image {
            address,
            name: plain_file_name(&name),
            content,
        };
        let lesson = |v1::GivenLesson { id, advice, source }| {
            let v1::Advice { text, files } = advice?;
            Some(GivenLesson { id, advice: Advice { text, files }, source })
        };
        Self {
            lessons: lessons.into_iter().filter_map(lesson).collect(),
            issues: issues.into_iter().map(issue).collect(),
            images: images.into_iter().map(image).collect(),
            left_out,
        }
    }
}
