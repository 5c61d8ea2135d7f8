//! Links the Linux release build with `release.ld`.

use std::env;

fn main() {
    let setting = |name: &str| env::var(name).unwrap_or_default();
    // These two read no such script, and make a larger binary that works the same.
    let linker = setting("CARGO_ENCODED_RUSTFLAGS") + &setting("RUSTC_LINKER");
    let reads_scripts = !linker.contains("mold") && !linker.contains("gold");
    if setting("PROFILE") == "release" && setting("CARGO_CFG_TARGET_OS") == "linux" && reads_scripts {
        println!("cargo::rustc-link-arg-bins=-T{}/release.ld", setting("CARGO_MANIFEST_DIR"));
    }
    println!("cargo::rerun-if-changed=release.ld");
}
