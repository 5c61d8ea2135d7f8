apiVersion: nodeboot/v1
kind: Node
cluster:
  name: prod # The node asks EKS for the rest.
kms:
  key: alias/nodes
  context: {cluster: prod}
files:
  - path: /etc/motd
    content: "{{ instance.id }} in {{ instance.zone }}\n"
    template: true
  - path: /etc/registry/token
    source: registry-token
    secret: true
kubelet:
  labels: {lifecycle: "{{ instance.lifecycle }}"}
  flags: {v: "2"}
hooks:
  pre:
    - {name: tune, run: sysctl -w vm.max_map_count=65530, when: boot}
report:
  - {type: tag}
