//! The commands, as a user runs them.

mod diff;
mod input;
mod outputs;
mod rights;
mod unix;
mod verdicts;

use crate::support::*;

fn offline(args: &str, input: &str) -> Output {
    run(&mut command(INFORCE, args), input)
}
