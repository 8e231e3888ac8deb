//! Join tokens, and the certificates that they are traded for.

use std::sync::Arc;
use std::time::Duration;

use agb_core::{Applicant, Input, Member, Uses, WantedName};
use agb_model::{AgentName, DAY, MemberRole, Timestamp};
use agb_proto::remote::{JoinToken, PublicKey};
use agb_proto::v1::enrolment_service_server::EnrolmentService;
use agb_proto::v1::{self, Certificate, JoinRequest, RenewRequest};
use anyhow::{Context, Result, bail, ensure};
use tonic::{Request, Response, Status};

use super::to_status;
use crate::fleet::failover::primary;
use crate::listener::{Caller, Listening};
use crate::{Host, ServerContext, fleet, listener};

pub(super) struct Enrolments(pub(super) Arc<ServerContext>);

#[tonic::async_trait]
impl EnrolmentService for Enrolments {
    async fn join(&self, request: Request<JoinRequest>) -> Result<Response<Certificate>, Status> {
        let Caller::Stranger(Some(token)) = Caller::of(&request).clone() else {
            return Err(Status::unauthenticated("joining takes the key of a join token"));
        };
        join(&self.0, token, request.into_inner()).await.map(Response::new).map_err(to_status)
    }

    async fn renew(&self, request: Request<RenewRequest>) -> Result<Response<Certificate>, Status> {
        let caller = Caller::of(&request);
        let Caller::Member { member, key } = caller else {
            caller.member()?;
            return Err(Status::failed_precondition("a local caller has no certificate"));
        };
        certify(&self.0, member, key).await.map(Response::new).map_err(to_status)
    }
}

pub(super) async fn invite(
    server: &ServerContext,
    request: v1::InviteRequest,
) -> Result<v1::Invitation> {
    let role: MemberRole = request.role().try_into()?;
    let ttl = Duration::from_millis(request.ttl_ms);
    let (uses, days) = if request.reusable { (Uses::Many, 365) } else { (Uses::One, 30) };
    ensure!(!ttl.is_zero() && ttl <= DAY * days, "a token may last from a moment to {days} days");
    ensure!(
        uses == Uses::One || role == MemberRole::Agent,
        "only an agent's token may be reusable"
    );
    let settings = server.queries.settings().await?.coordinator;
    let listening = server.listening.borrow().clone();
    let bound = match (listening, settings.listen) {
        (Listening::At(bound), _) => bound,
        (Listening::Failed { problem, .. }, _) => bail!("{problem}"),
        (Listening::Off, Some(wanted)) if server.host == Host::Nobody && wanted.port() != 0 => {
            wanted
        }
        (Listening::Off, _) => bail!(
            "the coordinator is not listening on TCP; run `agbctl join-token --listen` on its \
             machine, or set coordinator.listen"
        ),
    };
    let addresses =
        settings.advertise.map_or_else(|| listener::advertised(bound), |address| vec![address]);
    if role == MemberRole::Standby {
        primary::prepare_for_standby(server).await?;
    }
    let token = JoinToken::generate(addresses, server.authority().await?.fingerprint())?;
    let invite = Input::Invite { key: token.id(), role, uses, ttl };
    let expires_at: Timestamp = server.driver.request(invite).await?;
    Ok(v1::Invitation { token: token.to_string(), expires_at: expires_at.to_string() })
}

async fn join(
    server: &ServerContext,
    token: PublicKey,
    request: JoinRequest,
) -> Result<Certificate> {
    let key = request.public_key.as_slice().try_into().map(PublicKey);
    let key = key.context("the public key is not an Ed25519 key")?;
    let role = request.role().try_into().ok();
    let name: AgentName = request.name.parse()?;
    let name = if request.name_is_exact {
        WantedName::Exactly(name)
    } else {
        WantedName::Like { host: name, own: fleet::local_name(server).await? }
    };
    let applicant = Applicant { invitation: token.id(), key: key.id(), role, name };
    let member: Member = server.driver.request(Input::Enrol(applicant)).await?;
    tracing::info!("{} has joined as {}", member.name, member.role.with_article());
    certify(server, &member, &key).await
}

async fn certify(server: &ServerContext, member: &Member, key: &PublicKey) -> Result<Certificate> {
    let authority = server.authority().await?;
    authority.certify(member, key, server.queries.certificate_terms().await?)
}
