//! All that comes from elsewhere: HTTP, AWS, sources, ciphertexts, channels and included documents.

pub mod aws;
pub mod channel;
pub mod fetch;
pub mod load;
pub mod net;
pub mod seal;
pub mod sops;
