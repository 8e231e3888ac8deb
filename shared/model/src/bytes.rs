//! Amounts of disk and memory.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, Sub};

use serde::{Deserialize, Serialize};

const GB: f64 = 1e9;

/// A number of bytes. Arithmetic on it saturates. It prints in gigabytes, without the unit.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Bytes(pub u64);

impl Bytes {
    pub fn from_gb(gb: f64) -> Self {
        Self((gb * GB).round() as u64)
    }

    /// The amount in gigabytes, to a tenth, or to a thousandth below 1 GB. It is rounded down, so
    /// that an amount just short of a limit never shows as that limit.
    pub fn gb(self) -> f64 {
        let step = if self.0 as f64 >= GB { 100_000_000 } else { 1_000_000 };
        (self.0 - self.0 % step) as f64 / GB
    }
}

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.gb().fmt(f)
    }
}

impl Add for Bytes {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Sub for Bytes {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl Sum for Bytes {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::default(), Add::add)
    }
}
