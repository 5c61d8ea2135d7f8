//! The services that the agent calls.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AwsService {
    AutoScaling,
    CloudFormation,
    Ec2,
    Eks,
    Kms,
    S3,
    SecretsManager,
    Ssm,
    Sts,
}

impl AwsService {
    /// In host names, signatures and IAM actions.
    pub fn name(self) -> &'static str {
        let (name, _, _) = self.names();
        name
    }

    /// In `AWS_ENDPOINT_URL_…`.
    pub(super) fn variable(self) -> &'static str {
        let (_, variable, _) = self.names();
        variable
    }

    /// The API version of the query protocol, or the target prefix of the JSON protocol.
    pub(super) fn dialect(self) -> &'static str {
        let (_, _, dialect) = self.names();
        dialect
    }

    fn names(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::AutoScaling => ("autoscaling", "AUTO_SCALING", "2011-01-01"),
            Self::CloudFormation => ("cloudformation", "CLOUDFORMATION", "2010-05-15"),
            Self::Ec2 => ("ec2", "EC2", "2016-11-15"),
            Self::Eks => ("eks", "EKS", ""),
            Self::Kms => ("kms", "KMS", "TrentService"),
            Self::S3 => ("s3", "S3", ""),
            Self::SecretsManager => ("secretsmanager", "SECRETS_MANAGER", "secretsmanager"),
            Self::Ssm => ("ssm", "SSM", "AmazonSSM"),
            Self::Sts => ("sts", "STS", "2011-06-15"),
        }
    }
}
