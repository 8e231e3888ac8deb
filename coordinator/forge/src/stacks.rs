//! Pull requests that are against each other's branches.
//!
//! GitHub has stacks of its own, in which a merge goes to the trunk and takes all below it along.
//! Anywhere else, the merge of an upper pull request would go into the lower one's branch, so it is
//! kept a draft.

use agb_tracker::{Pull, PullState};
use http::Method;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use crate::{Error, Forge};

/// Where a pull request would go in the forge's own stacks.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum StackPlace {
    /// It is there already.
    Taken,
    /// It would begin a stack with the pull request of this number.
    Above(u64),
    /// It would go on top of the stack of this number.
    TopOf(u64),
}

#[derive(Deserialize)]
struct Stack {
    number: u64,
    base: StackBase,
    pull_requests: Vec<Member>,
}

#[derive(Deserialize)]
struct StackBase {
    #[serde(rename = "ref")]
    branch: String,
}

#[derive(Deserialize)]
struct Member {
    number: u64,
    state: String,
}

impl Stack {
    /// The numbers of its open pull requests, lowest first.
    fn open_pulls(&self) -> impl Iterator<Item = u64> {
        let open = self.pull_requests.iter().filter(|member| member.state == "open");
        open.map(|member| member.number)
    }
}

impl Forge {
    /// Where the pull request `upper`, which is `None` before it is opened, can go on top of
    /// `lower` in a stack that leads to `trunk`. A stack is one line, so that place may be taken.
    pub async fn place_above(
        &self,
        lower: &Pull,
        upper: Option<u64>,
        trunk: &str,
    ) -> Result<Option<StackPlace>, Error> {
        let Some(stacks) = self.stacks_with(lower.link.number).await? else { return Ok(None) };
        let Some(stack) = stacks.first() else {
            return Ok((lower.base == trunk).then_some(StackPlace::Above(lower.link.number)));
        };
        let above = stack.open_pulls().skip_while(|number| *number != lower.link.number).nth(1);
        Ok(match above {
            _ if stack.base.branch != trunk => None,
            None => Some(StackPlace::TopOf(stack.number)),
            Some(_) => (above == upper).then_some(StackPlace::Taken),
        })
    }

    /// Puts the pull request `upper` in its place, and returns whether the forge has allowed that.
    pub async fn stack(&self, upper: u64, place: StackPlace) -> Result<bool, Error> {
        let (path, numbers) = match place {
            StackPlace::Taken => return Ok(true),
            StackPlace::Above(lower) => ("/stacks".to_owned(), vec![lower, upper]),
            StackPlace::TopOf(stack) => (format!("/stacks/{stack}/add"), vec![upper]),
        };
        match self.write(Method::POST, &path, &json!({ "pull_requests": numbers })).await {
            Ok(IgnoredAny) => Ok(true),
            Err(error) if error.is_transient() => Err(error),
            Err(_) => Ok(false),
        }
    }

    /// Aims a pull request at another branch. The forge allows that only outside its own stacks, so
    /// such a stack is dissolved, once all in it that could then merge astray are drafts.
    pub async fn retarget(&self, pull: &Pull, base: &str) -> Result<(), Error> {
        let number = pull.link.number;
        if pull.stack.is_some() {
            for stack in self.stacks_with(number).await?.unwrap_or_default() {
                for member in stack.open_pulls() {
                    let member = self.pull(member).await?;
                    if member.base != stack.base.branch {
                        self.set_draft(&member, true).await?;
                    }
                }
                let url = self.url(&format!("/stacks/{}/unstack", stack.number));
                self.connection.write::<IgnoredAny>(Method::POST, &url, None).await?;
            }
        }
        let path = format!("/pulls/{number}");
        self.write::<IgnoredAny>(Method::PATCH, &path, &json!({ "base": base })).await?;
        Ok(())
    }

    pub async fn set_draft(&self, pull: &Pull, is_draft: bool) -> Result<(), Error> {
        if pull.state != PullState::Open || pull.is_draft == is_draft {
            return Ok(());
        }
        self.dialect().set_draft(self, pull, is_draft).await
    }

    /// The stack that a pull request is in, as a list. It is `None` if the forge has no stacks.
    async fn stacks_with(&self, number: u64) -> Result<Option<Vec<Stack>>, Error> {
        match self.list("/stacks", &[("pull_request", &number.to_string())]).await {
            Err(Error::NotFound { .. } | Error::Forbidden { .. }) => Ok(None),
            listed => listed.map(Some),
        }
    }
}
