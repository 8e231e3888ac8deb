//! The questions that the rest of the server may ask about the state.

use tonic::Status;

use super::Driver;
use crate::metrics::Totals;

pub(crate) struct Queries(Driver);

impl Queries {
    pub(crate) fn new(driver: Driver) -> Self {
        Self(driver)
    }

    pub(crate) async fn totals(&self) -> Result<Totals, Status> {
        self.0.read(|state| state.totals.clone()).await
    }
}
