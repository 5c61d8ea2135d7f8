apiVersion: nodeboot/v1
kind: Node
include:
  - source: worker.ign
hooks:
  post:
    - {name: announce, run: logger the worker is up}
