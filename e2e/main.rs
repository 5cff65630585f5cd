//! Tests of the built binary and the library against real control planes, one for each test.
//!
//! They are one binary, to keep builds short. Run them with `make test`, `make faults` and
//! `make pods`, which find the tools.

mod admission;
mod cache;
mod cel;
mod cli;
mod connecting;
mod endpoint;
mod executors;
mod faults;
mod guardrails;
mod install;
mod monitoring;
mod operator;
mod pods;
mod preflight;
mod reach;
mod released;
mod routes;
mod support;
