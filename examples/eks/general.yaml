apiVersion: nodeboot/v1
kind: Node
include:
  - source: defaults.yaml
kubelet:
  labels: {team: general}
