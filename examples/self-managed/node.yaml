apiVersion: nodeboot/v1
kind: Node
cluster:
  endpoint: https://api.prod.example:6443
  caFile: /etc/kubernetes/pki/ca.crt
  serviceCidr: 10.96.0.0/12
  auth: {type: bootstrapToken, tokenFile: /run/kubernetes/bootstrap-token}
  wait:
    run: until curl -sk "$ENDPOINT/livez" >/dev/null; do sleep 4; done
    interpreter: [/bin/sh, -c]
    timeout: 10m
files:
  - path: /etc/kubernetes/pki/ca.crt
    source: s3://acme-nodes/pki/ca.crt
  - path: /run/kubernetes/bootstrap-token
    source: ssm:///prod/bootstrap-token
units:
  - name: kubelet.service
    dropins:
      - name: 20-limits.conf
        content: |
          [Service]
          LimitNOFILE=1048576
kubelet:
  labels: {topology.kubernetes.io/zone: "{{ instance.zone }}"}
  config: {maxPods: 110}
  ready: ready
report:
  - {type: s3, url: "s3://acme-nodes/status/{{ instance.id }}.json"}
  - {type: instanceHealth}
