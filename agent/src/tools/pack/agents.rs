//! The agent's binaries that `--agent` names, one for each architecture.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use super::artifact::Artifact;
use crate::base::error::Error;
use crate::base::problem::{Place, Problems};

/// As `uname -m` calls them, with their numbers in an ELF header.
const ARCHITECTURES: [(&str, u64); 2] = [("x86_64", 62), ("aarch64", 183)];
const ADVICE: &str =
    "a release's archive has the ones that nodes run, and `packaging/build --format binary` makes them";
/// Amazon Linux 2023 has glibc 2.34.
const NEWEST_GLIBC: u32 = 34;

pub type Agents = BTreeMap<&'static str, Artifact>;

/// A release's archive has them in a folder beside the command, which may be run by way of a link.
pub fn agents_of_release() -> Result<Vec<PathBuf>, Error> {
    let command = std::env::current_exe().and_then(fs::canonicalize).unwrap_or_default();
    let paths = ARCHITECTURES.map(|(name, _)| command.with_file_name("agents").join(format!("nodeboot-{name}")));
    match paths.iter().find(|path| !path.is_file()) {
        None => Ok(paths.into()),
        Some(missing) => Err(Error::config(
            &Place::whole("--agent"),
            format!("it names no binary, and there is no {}; {ADVICE}", missing.display()),
        )),
    }
}

pub fn read(paths: &[PathBuf], problems: &mut Problems) -> Agents {
    let mut found = BTreeMap::<_, &PathBuf>::new();
    let mut agents = Agents::new();
    for path in paths {
        let add = |architecture| {
            if let Some(first) = found.insert(architecture, path) {
                return Err(format!("it is for {architecture}, and so is {}; give one of them", first.display()));
            }
            agents.insert(architecture, Artifact::of_file(path).map_err(unreadable)?);
            Ok(())
        };
        problems.check(&Place::whole(path.display().to_string()), architecture(path).and_then(add));
    }
    if agents.is_empty() {
        return agents;
    }
    for (missing, _) in ARCHITECTURES.iter().filter(|(name, _)| !agents.contains_key(name)) {
        problems.warn(&Place::whole("--agent"), format!("none is for {missing}, so such an instance will not join"));
    }
    agents
}

fn architecture(path: &Path) -> Result<&'static str, String> {
    let metadata = fs::metadata(path).map_err(unreadable)?;
    let mut header = Vec::new();
    if metadata.is_file() {
        File::open(path).and_then(|file| file.take(64).read_to_end(&mut header)).map_err(unreadable)?;
    }
    let number = |at: usize, length: usize| {
        header.iter().skip(at).take(length).rfold(0, |number, byte| number << 8 | u64::from(*byte))
    };
    let file_type = number(16, 2);
    let machine = number(18, 2);
    let entry_point = number(24, 8);
    let section_table_start = number(40, 8);
    let section_table_bytes = number(58, 2) * number(60, 2);
    // 64 bits, little-endian, and for System V or Linux. Then a fixed or a movable program, with an entry point.
    let is_linux = matches!(header[..], [0x7f, b'E', b'L', b'F', 2, 1, _, 0 | 3, ..]);
    if !is_linux || !matches!(file_type, 2 | 3) || entry_point == 0 {
        return Err(format!("it is not a 64-bit Linux executable; {ADVICE}"));
    }
    // The table of sections comes last.
    if section_table_start.saturating_add(section_table_bytes).max(64) > metadata.len() {
        return Err("this Linux executable is cut short; copy it again".into());
    }
    let glibc = newest_glibc(&fs::read(path).map_err(unreadable)?);
    if glibc > NEWEST_GLIBC {
        return Err(format!("it needs glibc 2.{glibc}, and Amazon Linux 2023 has 2.{NEWEST_GLIBC}; {ADVICE}"));
    }
    let known = ARCHITECTURES.into_iter().find(|(_, known)| *known == machine);
    known.map(|(name, _)| name).ok_or_else(|| format!("it is for neither x86_64 nor aarch64; {ADVICE}"))
}

/// The minor number. Each version that a program needs stands among its dynamic strings, between two NULs.
fn newest_glibc(program: &[u8]) -> u32 {
    const START: &[u8] = b"\0GLIBC_2.";
    let minor = |at: usize| {
        let version = CStr::from_bytes_until_nul(program.get(at + START.len()..)?).ok()?.to_str().ok()?;
        version.split('.').next()?.parse().ok()
    };
    memchr::memmem::find_iter(program, START).filter_map(minor).max().unwrap_or_default()
}

fn unreadable(error: std::io::Error) -> String {
    format!("cannot read it: {error}; check the path")
}
