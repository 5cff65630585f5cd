//! Clients of the API server, and the ways in which a call fails.

use std::time::Duration;

use kube::{Client, Config, core::Status};

use super::obeying;

/// Callers keep their own deadlines and retries. kube's retries would run for minutes inside one
/// call.
pub fn client(mut config: Config) -> Result<Client, Failure> {
    config.default_retry = false;
    let client = Client::try_from(config)?;
    Ok(obeying(Duration::ZERO, move |request| {
        let client = client.clone();
        async move { client.send(request).await }
    }))
}

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("{}", .0.message)]
    Answered(Box<Status>),
    #[error("{0}")]
    Unreachable(String),
}

impl Failure {
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Answered(status) => Some(status.code),
            Self::Unreachable(_) => None,
        }
    }

    pub fn unreachable(cause: impl ToString) -> Self {
        Self::Unreachable(cause.to_string())
    }
}

impl From<kube::Error> for Failure {
    /// kube's errors repeat their causes at every level; the innermost says it best.
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::Answered(status),
            other => Self::unreachable(anyhow::Error::new(other).root_cause()),
        }
    }
}
