//! Runs kustomize, kubectl, helm and git.

use std::{io::ErrorKind, process::Stdio, time::Duration};

use anyhow::{Context, Result};
use tokio::{io::AsyncReadExt, process::Command, time::timeout};

use super::bytes::MAX_BYTES;
use crate::base::text::{clip, join};

const DEADLINE: Duration = Duration::from_secs(300);
const MAX_COMPLAINT_BYTES: usize = 1000;

pub enum Ran {
    Printed(Vec<u8>),
    /// With what it said.
    Failed(String),
    NotOnPath,
}

pub async fn run(command: &mut Command) -> Result<Ran> {
    let program = command.as_std().get_program().display().to_string();
    let spawned = command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn();
    let mut child = match spawned {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Ran::NotOnPath),
        other => other.with_context(|| format!("cannot run {program}"))?,
    };
    let stdout = child.stdout.take().context("no pipe")?;
    let mut printed = Vec::new();
    // The pipe closes at the limit, which ends the program.
    let read = async { stdout.take(MAX_BYTES + 1).read_to_end(&mut printed).await };
    let ended = async { tokio::try_join!(read, child.wait_with_output()) };
    let Ok(ended) = timeout(DEADLINE, ended).await else {
        let limit = humantime::format_duration(DEADLINE);
        return Ok(Ran::Failed(format!("{program} took more than {limit}")));
    };
    let (size, output) = ended.with_context(|| format!("cannot read from {program}"))?;
    if output.status.success() || size as u64 > MAX_BYTES {
        return Ok(Ran::Printed(printed));
    }
    Ok(Ran::Failed(match complaint(&output.stderr) {
        said if said.is_empty() => format!("{program} ended with {}", output.status),
        said => format!("{program} says: {said}"),
    }))
}

/// On one line, and without the warnings that come before the error.
fn complaint(stderr: &[u8]) -> String {
    let text = String::from_utf8_lossy(stderr);
    let start = text.find("Error: ").or_else(|| text.find("error: "));
    let error = start.map_or(&*text, |start| &text[start + "Error: ".len()..]);
    clip(&join(error.split_whitespace(), " "), MAX_COMPLAINT_BYTES)
}
