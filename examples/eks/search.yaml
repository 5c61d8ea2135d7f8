apiVersion: nodeboot/v1
kind: Node
include:
  - source: defaults.yaml
kubelet:
  labels: {team: search}
  taints: [{key: dedicated, value: search, effect: NoSchedule}]
  flags: {v: null} # Drops the inherited flag.
hooks:
  pre:
    # Takes the place of the inherited hook with this name.
    - {name: tune, run: sysctl -w vm.max_map_count=262144, when: boot}
  post:
    - name: announce
      run: print("the search node is up")
      interpreter: [python3, -c]
      onFailure: continue
