//! Tests against real peers, which tests/run installs. One module a subject.
