apiVersion: nodeboot/v1
kind: Node
cluster:
  endpoint: https://api.prod.example
  certificateAuthority: Y2E=
  auth: {type: bootstrapToken, tokenFile: /etc/key}
proxy: {https: "http://127.0.0.1:1"}
directories: [{path: /var/lib/etcd, overwrite: true}]
files:
  - {path: /etc/key, source: "s3://nodes/key", encrypted: true}
  - {path: /run/key, source: "s3://nodes/key", encrypted: true}
hooks:
  pre:
    - {name: once, run: echo once >> log}
    - {name: boot, run: echo boot >> log, when: boot}
    - {name: fragile, run: test -e mended; echo fragile >> log}
  post: [{name: post, run: echo post >> log}]
report: [{type: lifecycleHook, hook: launch}]
