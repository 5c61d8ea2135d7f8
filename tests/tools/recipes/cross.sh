# bin/ has the oldest Rust that the crate supports, with other systems' standard libraries.
# venv/bin/ has cargo-zigbuild and zig.
from_conda rust=1.94.0 rust-std-{aarch64-unknown-linux-gnu,aarch64-apple-darwin,x86_64-pc-windows-msvc}=1.94.0
from_pypi cargo-zigbuild==0.24.1 ziglang==0.15.2
