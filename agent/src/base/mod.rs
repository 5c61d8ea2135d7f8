//! What every other part uses: errors, limits, hashes, the agent's own paths, and work done side by side.

pub mod digest;
pub mod document;
pub mod error;
pub mod limits;
pub mod parallel;
pub mod paths;
pub mod problem;
pub mod quote;
pub mod waiting;
pub mod warn;
