//! Who is calling, and what that lets them do.

use agb_core::Member;
use agb_model::{AgentName, MemberRole};
use agb_proto::remote::PublicKey;
use tonic::service::InterceptorLayer;
use tonic::{Request, Status};

#[derive(Debug, Clone)]
pub(crate) enum Caller {
    /// It came by the home's socket. Whoever can open the home may do anything.
    Local,
    Member {
        member: Member,
        key: PublicKey,
    },
    /// Its certificate is not this authority's. Its key may be that of a join token.
    Stranger(Option<PublicKey>),
    Expired,
    Revoked,
}

impl Caller {
    pub(crate) fn of<T>(request: &Request<T>) -> &Self {
        request.extensions().get().unwrap_or(&Self::Stranger(None))
    }

    /// Guards a service that is for members in `role`, or for any member. It refuses a call before
    /// anything of its message is read.
    pub(crate) fn guard(
        role: Option<MemberRole>,
    ) -> InterceptorLayer<impl FnMut(Request<()>) -> Result<Request<()>, Status> + Clone> {
        InterceptorLayer::new(move |request: Request<()>| {
            match (Self::of(&request).member()?, role) {
                (Some(member), Some(role)) if member.role != role => {
                    Err(Status::permission_denied(format!(
                        "{} is enrolled as {}, and this call is for {}",
                        member.name,
                        member.role.with_article(),
                        role.with_article()
                    )))
                }
                _ => Ok(request),
            }
        })
    }

    /// Returns the member whose role limits this caller, or fails for a caller that has no rights.
    /// A local caller has no limits. Nor has another coordinator, which holds the authority anyway.
    pub(crate) fn member(&self) -> Result<Option<&Member>, Status> {
        const ADVICE: &str = "join again, with a token from `agbctl join-token`";
        match self {
            Self::Local => Ok(None),
            Self::Member { member, .. } => {
                Ok(Some(member).filter(|member| member.role != MemberRole::Standby))
            }
            Self::Stranger(_) => Err(Status::unauthenticated(format!(
                "this certificate was not issued by this coordinator; {ADVICE}"
            ))),
            Self::Expired => Err(Status::unauthenticated(format!(
                "this certificate has expired; revoke its name, and {ADVICE}"
            ))),
            Self::Revoked => Err(Status::permission_denied(format!(
                "this certificate has been revoked; {ADVICE}"
            ))),
        }
    }

    /// Returns `name` if the caller may speak for that agent.
    pub(crate) fn speaking_as(&self, name: AgentName) -> Result<AgentName, Status> {
        match self.member()? {
            Some(member) if member.name != name => Err(Status::permission_denied(format!(
                "the certificate of {} does not speak for {name}",
                member.name
            ))),
            _ => Ok(name),
        }
    }
}
