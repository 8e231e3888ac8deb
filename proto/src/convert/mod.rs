//! The edge between wire types and the model. Whatever comes in is checked here, once.

mod ad_hoc;
mod call;
mod evidence;
mod link;
mod machine;
mod outcome;
mod quota;
mod remark;
mod task;

use std::str::FromStr;
use std::time::Duration;

use agb_model::{InvalidId, MemberRole};

use crate::v1::Role;

/// A message that breaks the protocol.
#[derive(Debug, thiserror::Error)]
pub enum Malformed {
    #[error("the message lacks its {0}, or has one that this version does not know")]
    Missing(&'static str),
    #[error(transparent)]
    Name(#[from] InvalidId),
}

impl From<Malformed> for tonic::Status {
    fn from(error: Malformed) -> Self {
        Self::invalid_argument(error.to_string())
    }
}

pub fn parse_all<T: FromStr<Err = InvalidId>>(names: &[String]) -> Result<Vec<T>, Malformed> {
    Ok(names.iter().map(|name| name.parse()).collect::<Result<_, _>>()?)
}

fn required<T>(field: Option<T>, name: &'static str) -> Result<T, Malformed> {
    field.ok_or(Malformed::Missing(name))
}

fn into_all<A: Into<B>, B>(items: Vec<A>) -> Vec<B> {
    items.into_iter().map(Into::into).collect()
}

fn convert_all<A, B: TryFrom<A, Error = Malformed>>(items: Vec<A>) -> Result<Vec<B>, Malformed> {
    items.into_iter().map(B::try_from).collect()
}

pub fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}

/// Converts both ways between a model enum and the wire enum with the same variants.
macro_rules! mirror_enum {
    ($name:ident: $($variant:ident),+ $(,)?) => {
        impl From<agb_model::$name> for crate::v1::$name {
            fn from(value: agb_model::$name) -> Self {
                match value {
                    $(agb_model::$name::$variant => Self::$variant,)+
                }
            }
        }

        impl TryFrom<crate::v1::$name> for agb_model::$name {
            type Error = crate::Malformed;

            fn try_from(value: crate::v1::$name) -> Result<Self, Self::Error> {
                match value {
                    $(crate::v1::$name::$variant => Ok(Self::$variant),)+
                    crate::v1::$name::Unspecified => Err(crate::Malformed::Missing(stringify!($name))),
                }
            }
        }
    };
}

/// Converts both ways between a model struct and the wire message with the same fields.
macro_rules! mirror_struct {
    ($name:ident: $($field:ident),+ $(,)?) => {
        impl From<agb_model::$name> for crate::v1::$name {
            fn from(value: agb_model::$name) -> Self {
                Self { $($field: value.$field),+ }
            }
        }

        impl From<crate::v1::$name> for agb_model::$name {
            fn from(value: crate::v1::$name) -> Self {
                Self { $($field: value.$field),+ }
            }
        }
    };
}

use {mirror_enum, mirror_struct};

mirror_struct!(Identity: name, email);

impl From<MemberRole> for Role {
    fn from(role: MemberRole) -> Self {
        match role {
            MemberRole::Agent => Self::Agent,
            MemberRole::Operator => Self::Operator,
            MemberRole::Standby => Self::Standby,
        }
    }
}

impl TryFrom<Role> for MemberRole {
    type Error = Malformed;

    fn try_from(role: Role) -> Result<Self, Malformed> {
        match role {
            Role::Agent => Ok(Self::Agent),
            Role::Operator => Ok(Self::Operator),
            Role::Standby => Ok(Self::Standby),
            Role::Unspecified => Err(Malformed::Missing("role")),
        }
    }
}
