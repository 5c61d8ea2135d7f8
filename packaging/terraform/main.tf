locals {
  prefix = compact(split("/", var.prefix))
}

module "defaults" {
  source = "./layer"

  layer  = { name = "defaults", fields = var.defaults }
  bucket = var.bucket
  key    = join("/", concat(local.prefix, ["defaults.yaml"]))
  tags   = var.tags
}

module "group" {
  source   = "./layer"
  for_each = toset(keys(var.groups))

  layer  = { name = "groups.${each.key}", fields = var.groups[each.key] }
  bucket = var.bucket
  key    = join("/", concat(local.prefix, ["groups", "${each.key}.yaml"]))
  tags   = var.tags
}

locals {
  header = "apiVersion: nodeboot/v1\nkind: Node\n"

  # What a node's status and history call its configuration, unless the group says so itself.
  metadata = {
    for name, group in module.group : name => {
      name     = try(tostring(var.groups[name].metadata.name), name)
      revision = try(tostring(var.groups[name].metadata.revision), substr(sha256("${module.defaults.include.sha256}${group.include.sha256}"), 0, 12))
    }
  }

  # The stub names both layers, so that a node fetches them at once.
  # A group's own `report`, `proxy` or `fetch` follows as a second document, which the node merges.
  stubs = {
    for name, group in module.group : name => join("", [
      "#!/usr/bin/nodeboot\n${local.header}",
      "metadata: ${jsonencode(local.metadata[name])}\n",
      yamlencode(merge(module.defaults.stub_fields, { include = [module.defaults.include, group.include] })),
      length(group.stub_fields) == 0 ? "" : "---\n${local.header}${yamlencode(group.stub_fields)}",
    ])
  }
}
