use std::path::PathBuf;

use crate::base::error::Result;
use crate::boot::doctor;
use crate::boot::report::Grade;
use crate::host::Root;
use crate::remote::aws::Aws;

/// Try each link from this instance to a running pod, and change nothing; exit with 1 if one fails
#[derive(clap::Args)]
pub struct DoctorArgs {
    /// Print the checks as JSON
    #[arg(long)]
    json: bool,
    /// Read the state in this folder, and skip what concerns the running system
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
}

impl DoctorArgs {
    pub fn execute(self) -> Result<u8> {
        let checks = doctor::examine(&Root::new(self.root.as_deref())?, &Aws::on_node(None, None))?;
        if self.json {
            super::print(format!("{:#}\n", serde_json::json!({"checks": checks})))?;
        } else {
            super::print(doctor::to_text(&checks))?;
        }
        Ok(u8::from(checks.iter().any(|check| check.state == Grade::Failed)))
    }
}
