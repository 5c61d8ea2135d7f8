use crate::config::spec::Assignment;

#[derive(clap::Args)]
pub struct Set {
    /// Give a var this value, whatever the documents say; may be repeated
    #[arg(long = "set", value_name = "NAME=VALUE")]
    pub vars: Vec<Assignment>,
}
