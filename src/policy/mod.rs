//! A folder for each subject, with its tables, inputs, evaluation, findings and lint. None imports another.

pub mod admission;
pub mod executor;
pub mod mesh;
