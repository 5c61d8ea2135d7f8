use crate::remote::aws::Aws;

#[derive(clap::Args)]
pub struct Profile {
    /// Take credentials from this profile of the AWS CLI, and not from the environment
    #[arg(long = "profile", id = "profile", value_name = "NAME")]
    pub name: Option<String>,
}

impl Profile {
    pub fn aws(&self) -> Aws {
        Aws::on_workstation(self.name.clone(), None)
    }
}
