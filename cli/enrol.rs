//! Trading a join token for this machine's membership of a fleet.

use agb_model::{AgentName, MemberRole};
use agb_proto::remote::{Applicant, Membership};
use anyhow::{Context, Result};

use crate::home::Home;

/// Without a `name`, it takes the host name or one like it.
pub(crate) async fn join(
    home: &Home,
    token: &str,
    role: Option<MemberRole>,
    name: Option<AgentName>,
) -> Result<Membership> {
    let name_is_exact = name.is_some();
    let name = name.or_else(|| agb_process::host_name()?.parse().ok());
    let name = name.context("this machine's host name will not do; give --name")?;
    let applicant = Applicant { role, name, name_is_exact };
    Membership::join(home.path(), &token.parse()?, applicant).await.context("could not join")
}
