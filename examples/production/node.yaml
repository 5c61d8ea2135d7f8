# An EKS node for x86_64 and arm64, with no script and no hook.
apiVersion: nodeboot/v1
kind: Node

vars: # `pack --set cluster=staging` overrides one.
  cluster: prod
  artifacts: acme-artifacts
  mirror: https://harbor.example/v2/dockerhub
  mirrorPassword: {source: "secretsmanager://{{ vars.cluster }}/mirror", key: password}

cluster:
  name: "{{ vars.cluster }}" # The node asks EKS for the rest.

disks:
  # On a type without an instance store, these folders stay on the root volume.
  - name: scratch
    instanceStore: raid0
    mount: /mnt/scratch
    bind: [/var/lib/containerd, /var/lib/kubelet, /var/log/pods]
  # The launch template's second EBS volume.
  - {name: data, device: /dev/xvdb, format: ext4, mount: /srv/data, options: [noatime]}

kernel:
  modules: [ip_vs]
  sysctls:
    vm.max_map_count: 262144
    net.ipv4.vs.conntrack: 1

trust:
  - {name: corp, source: corp-ca.pem}

directories:
  - path: /opt/node-exporter
    source: "s3://{{ vars.artifacts }}/node_exporter-1.9.1.linux-{{ instance.goarch }}.tar.gz"
    stripComponents: 1

files:
  - {path: /opt/edr/sensor, source: "s3://{{ vars.artifacts }}/sensor-x64", mode: "0755", if: instance.arch == "x86_64"}
  - {path: /opt/edr/sensor, source: "s3://{{ vars.artifacts }}/sensor-aarch64", mode: "0755", if: instance.arch == "arm64"}

units:
  - name: node-exporter.service
    enabled: true
    required: true
    template: true
    content: |
      [Service]
      ExecStart=/opt/node-exporter/node_exporter --web.listen-address={{ instance.privateIp }}:9100
      Restart=always

      [Install]
      WantedBy=multi-user.target

containerd:
  registries:
    docker.io:
      mirrors: ["{{ vars.mirror }}"]
      username: nodes
      password: "{{ vars.mirrorPassword }}"

kubelet:
  labels:
    acme.example/cluster: "{{ vars.cluster }}"
    acme.example/lifecycle: "{{ instance.lifecycle }}"
  ready: ready

report:
  - {type: s3, url: "s3://acme-nodes/status/"}
