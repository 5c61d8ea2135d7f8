//! S3 and KMS against moto, which checks every signature and the role's policy.

use nodeboot_testkit::{Aws, Moto, Outcome, isolated};

use crate::BINARY;

#[test]
fn moto_refuses_a_wrong_signature() {
    isolated(|| {
        let moto = Moto::start();
        let policy =
            r#"{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Action":"s3:GetObject","Resource":"*"}]}"#;
        moto.node(BINARY, &Aws::start(), policy);
        let mut c = moto.command(nodeboot_testkit::tool("aws").join("bin/aws"));
        c.args(["s3", "ls"]).env("AWS_SECRET_ACCESS_KEY", "wrong");
        Outcome::of(c).says("SignatureDoesNotMatch");
    });
}
