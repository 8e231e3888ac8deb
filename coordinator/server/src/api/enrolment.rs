//! Join tokens, and the certificates that they are traded for.

use std::sync::Arc;
use std::time::Duration;

use agb_core::{Applicant, Core, Member, Uses, WantedName};
use agb_model::{AgentName, DAY, MemberRole};
use agb_proto::remote::{JoinToken, PublicKey};
use agb_proto::v1::enrolment_service_server::EnrolmentService;
use agb_proto::v1::{self, Certificate, JoinRequest, RenewRequest};
use anyhow::{Context, Result, bail, ensure};
use tonic::{Request, Response, Status};

use super::refusal;
use crate::fleet::Authority;
use crate::fleet::failover::primary;
use crate::listener::{Caller, Listening};
use crate::{Host, ServerContext, listener};

/// So a machine may be off for nearly the whole life of a certificate.
const MAX_RENEWAL_PAUSE: Duration = Duration::from_hours(24);

pub(super) struct Enrolments(pub(super) Arc<ServerContext>);

#[tonic::async_trait]
impl EnrolmentService for Enrolments {
    async fn join(&self, request: Request<JoinRequest>) -> Result<Response<Certificate>, Status> {
        let Caller::Stranger(Some(token)) = Caller::of(&request).clone() else {
            return Err(Status::unauthenticated("joining takes the key of a join token"));
        };
        join(&self.0, token, request.into_inner()).await.map(Response::new).map_err(refusal)
    }

    async fn renew(&self, request: Request<RenewRequest>) -> Result<Response<Certificate>, Status> {
        let caller = Caller::of(&request);
        let Caller::Member { member, key } = caller else {
            caller.member()?;
            return Err(Status::failed_precondition("a local caller has no certificate"));
        };
        certify(&self.0, member, key).await.map(Response::new).map_err(refusal)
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
    let settings = server.driver.read(|state| state.core.settings().coordinator.clone()).await?;
    let listening = server.listening.borrow().clone();
    let bound = match (listening, settings.listen) {
        (Listening::At(bound), _) => bound,
        (Listening::Failed(problem), _) => bail!("{problem}"),
        (Listening::Off, Some(wanted)) if server.host == Host::Nobody && wanted.port() != 0 => {
            wanted
        }
        (Listening::Off, _) => bail!(
            "the coordinator is not listening on TCP; run `agbctl join-token --listen` on its \
             machine, or set coordinator.listen"
        ),
    };
    let addresses = settings.advertise.map_or_else(|| listener::advertised(bound), |it| vec![it]);
    if role == MemberRole::Standby {
        primary::prepare_for_standby(server).await?;
    }
    let token = JoinToken::generate(addresses, server.authority().await?.fingerprint())?;
    let key = token.id();
    let expires_at =
        server.driver.change(move |state| state.core.invite(key, role, uses, ttl)).await?;
    Ok(v1::Invitation { token: token.to_string(), expires_at: expires_at.to_string() })
}

async fn join(
    server: &ServerContext,
    token: PublicKey,
    request: JoinRequest,
) -> Result<Certificate> {
    let key = request.public_key.as_slice().try_into().map(PublicKey);
    let key = key.context("the public key is not an Ed25519 key")?;
    let (role, name): (_, AgentName) = (request.role().try_into().ok(), request.name.parse()?);
    let host = agb_process::host_name().and_then(|name| name.parse().ok());
    let enrol = server.driver.change(move |state| {
        let name = match request.name_is_exact {
            true => WantedName::Exactly(name),
            false => WantedName::Like {
                host: name,
                own: state.core.settings().agent.name.clone().or(host),
            },
        };
        state.core.enrol(Applicant { invitation: token.id(), key: key.id(), role, name })
    });
    let member = enrol.await??;
    tracing::info!("{} has joined as {}", member.name, member.role.with_article());
    certify(server, &member, &key).await
}

async fn certify(server: &ServerContext, member: &Member, key: &PublicKey) -> Result<Certificate> {
    let (authority, member, key) = (server.authority().await?, member.clone(), *key);
    server.driver.read(move |state| certificate(&authority, &state.core, &member, &key)).await?
}

pub(crate) fn certificate(
    authority: &Authority,
    core: &Core,
    member: &Member,
    key: &PublicKey,
) -> Result<Certificate> {
    let ttl = core.settings().coordinator.certificate_ttl();
    Ok(Certificate {
        pem: authority.issue(key, &member.name, ttl)?,
        coordinators: core.coordinator_addresses().into_iter().map(Into::into).collect(),
        transient: member.is_transient,
        name: member.name.to_string(),
        role: v1::Role::from(member.role).into(),
        renew_after_ms: MAX_RENEWAL_PAUSE.min(ttl / 4).as_millis().try_into()?,
    })
}
