//! What a change reaches, as far as a folder can show it. tests/boot/effects has the processes.

use nodeboot_testkit::Aws;

use crate::{HEADER, agent, boot};

const NOTE: &str = r#"echo $0 >>"$NODEBOOT_ROOT/notes""#;

#[test]
fn a_wrong_pattern_or_check_is_refused() {
    let aws = Aws::start();
    for (fields, cause) in [
        ("units: [{name: a.service, restartOn: [etc/app]}]", "`etc/app` in restartOn is not an absolute path"),
        ("units: [{name: a.service, reloadOn: ['']}]", "in reloadOn is not an absolute path"),
        ("units: [{name: a.service, reloadOn: [/etc/../app]}]", "in reloadOn is not an absolute path"),
        ("units: [{name: a.service, restartOn: ['/etc/[']}]", "is not a pattern"),
        ("hooks: {pre: [{name: a, run: b, onChange: ['*.conf']}]}", "in onChange is not an absolute path"),
        ("hooks: {check: [{name: a}]}", "needs `run`"),
        ("hooks: {check: [{name: a, run: ' '}]}", "needs `run`"),
        ("hooks: {check: [{name: a, run: b, reboot: true}]}", "cannot have `reboot`"),
        ("hooks: {check: [{name: a, run: b, onChange: [/a]}]}", "only a pre or a post hook takes `onChange`"),
    ] {
        agent(&aws).run_with_input(&["validate", "-"], format!("{HEADER}{fields}")).exits(2).says(cause);
    }
}

#[test]
fn an_entry_without_content_adds_to_the_inherited_unit() {
    let aws = Aws::start();
    let agent = agent(&aws);
    let inherited = r#"{name: etcd.service, enabled: true, content: "[Install]\nWantedBy=a.target\n",
        dropins: [{name: a.conf, content: kept}, {name: b.conf, content: old}]}"#;
    aws.put_object("s3://b/base.yaml", format!("{HEADER}units: [{inherited}]"));
    let own = "{name: etcd.service, required: true, dropins: [{name: b.conf, content: new}]}";

    boot(&aws, &agent, &format!("include: [{{source: s3://b/base.yaml}}]\nunits: [{own}]")).succeeds();
    agent.run(&["apply", "--prune"]).succeeds();

    let read = |name: &str| agent.root.read(&format!("/etc/systemd/system/etcd.service{name}"));
    assert_eq!([read(""), read(".d/a.conf"), read(".d/b.conf")], ["[Install]\nWantedBy=a.target\n", "kept", "new"]);
    assert!(agent.root.exists("/etc/systemd/system/a.target.wants/etcd.service"));
}

#[test]
fn plan_names_each_cause_and_what_is_put_off() {
    let aws = Aws::start();
    let agent = agent(&aws);
    let fields = |word: &str, is_system: bool| {
        format!(
            r#"files: [{{path: /etc/app/conf, content: {word}}}, {{path: /etc/app/rules, content: {word}}}]
groups: [{{name: app, system: {is_system}}}]
units:
  - {{name: app.service, start: true, content: "[Service]\nExecStart=/bin/app --config=/etc/app/conf"}}
  - {{name: other.service, start: true, content: "[Service]\nExecStart=/bin/other /etc/app/conf.old"}}
  - {{name: image.service, reloadOn: [/etc/app/rules]}}
hooks: {{pre: [{{name: index, run: 'true', onChange: ['/etc/*/conf']}}]}}"#
        )
    };
    boot(&aws, &agent, &fields("one", false)).succeeds();
    aws.set_user_data(format!("{HEADER}{}", fields("two", true)));

    agent
        .run(&["plan"])
        .succeeds()
        .prints("* restart app.service (for /etc/app/conf)")
        .prints("* reload image.service (for /etc/app/rules)")
        .prints("* pre hook index (")
        .prints("groups.system of app (only on a new node)")
        .never_shows("restart other.service");
    agent.run(&["apply"]).succeeds().says("groups.system of app has changed, which takes effect only on a new node");
}

#[test]
fn a_check_is_repeated_until_it_passes_and_runs_in_every_boot() {
    let aws = Aws::start();
    let agent = agent(&aws);
    let hook = |name: &str, more: &str| format!("{{name: {name}, run: '{}{more}'}}", NOTE.replace("$0", name));
    let passes_the_second_time = r#"; test $(wc -l <"$NODEBOOT_ROOT/notes") -gt 2"#;

    let hooks = format!("hooks: {{check: [{}], post: [{}]}}", hook("check", passes_the_second_time), hook("post", ""));
    boot(&aws, &agent, &hooks).succeeds();
    assert_eq!(agent.root.read("/notes"), "post\ncheck\ncheck\n");

    agent.run(&["apply", "--with-hooks"]).succeeds();
    assert_eq!(agent.root.read("/notes"), "post\ncheck\ncheck\n");

    crate::power_cycle(&agent);
    agent.run(&["run", "--with-hooks"]).succeeds();
    assert_eq!(agent.root.read("/notes"), "post\ncheck\ncheck\ncheck\n");
}
