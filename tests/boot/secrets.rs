//! What systemd gives to a service, and what it tells any user of the node.

use crate::rig::{HEADER, Rig};

const FIELDS: &str = r#"
proxy: {https: "http://me:hush-proxy@127.0.0.1:1", noProxy: ["*"]}
environment:
  default: {API_KEY: hush-shared, OWN_TOKEN: hush-overridden, PLAIN: shown}
  app: {DB_PASSWORD: "hush \"$a\" `b` \\ %c\n'd'", OWN_TOKEN: hush-own}
units:
  - name: app.service
    start: true
    content: |
      [Service]
      Type=oneshot
      RemainAfterExit=yes
      UMask=0077
      ExecStart=/bin/sh -c 'printf "%%s|" "$$API_KEY" "$$OWN_TOKEN" "$$DB_PASSWORD" >/run/app'
"#;

#[test]
fn services_get_their_secrets_and_nobody_else_does() {
    let rig = Rig::new();
    rig.boot(format!("{HEADER}{}{FIELDS}", rig.bake_cluster()));
    rig.joined();

    assert_eq!(rig.read("/run/app"), "hush-shared|hush-own|hush \"$a\" `b` \\ %c\n'd'|");
    rig.sh("grep -q hush-proxy /proc/$(systemctl show --value -p MainPID containerd)/environ").succeeds();
    // As root, which is told no less than any other user.
    let asked = rig.sh("systemctl show app containerd kubelet; systemctl show-environment; journalctl --no-pager");
    asked.succeeds().prints("PLAIN=shown").prints("EnvironmentFiles=").never_shows("hush");
    let readable = "setpriv --reuid=nobody --regid=nogroup --clear-groups grep -rls hush /etc /run /var/lib/nodeboot";
    assert_eq!(rig.sh(readable).stdout, "");
}
