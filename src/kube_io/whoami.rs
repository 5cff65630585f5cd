//! Who a client is to the API server.

use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use kube::{Api, Client, api::PostParams};
use tokio::time::timeout;

use super::Failure;
use crate::rbac::Identity;

const DEADLINE: Duration = Duration::from_secs(15);

pub async fn whoami(client: &Client) -> Result<Identity> {
    let reviews = Api::<SelfSubjectReview>::all(client.clone());
    let (params, review) = (PostParams::default(), SelfSubjectReview::default());
    let review = timeout(DEADLINE, reviews.create(&params, &review)).await?;
    let review = review
        .map_err(Failure::from)
        .context("cannot tell who you are")?;
    let user = review.status.and_then(|status| status.user_info);
    Ok(Identity::authenticated(user.unwrap_or_default()))
}
