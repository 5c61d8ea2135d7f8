# For an image that lacks nodeboot: the agent's binaries, and the loader that fetches one before the stub runs.
# `nodeboot pack --agent` fills the same templates. A test keeps the two equal.

locals {
  agents_folder = join("/", concat(local.prefix, ["agents"]))
  agent_hashes  = { for architecture, path in var.agents : architecture => filesha256(path) }
}

# As with the documents: one name, rewritten in place, so that earlier versions stay.
resource "aws_s3_object" "agent" {
  for_each = toset(keys(var.agents))

  bucket       = var.bucket
  key          = "${local.agents_folder}/${each.key}"
  source       = var.agents[each.key]
  source_hash  = local.agent_hashes[each.key]
  content_type = "application/octet-stream"
  tags         = var.tags
}

locals {
  # Without versioning, S3 gives no version, or the word "null".
  agent_names = {
    for architecture, object in aws_s3_object.agent :
    architecture => coalesce(object.version_id, "null") == "null" ? architecture : "${architecture}?versionId=${urlencode(object.version_id)}"
  }

  stored_agents = [
    for architecture, object in aws_s3_object.agent :
    { source = "s3://${var.bucket}/${local.agents_folder}/${local.agent_names[architecture]}", key = object.kms_key_id }
  ]
}

module "loader" {
  source   = "./loader"
  for_each = toset(length(var.agents) == 0 ? [] : keys(var.groups))

  reader   = var.loader
  folder   = "s3://${var.bucket}/${local.agents_folder}"
  pins     = { for architecture, name in local.agent_names : architecture => "${local.agent_hashes[architecture]} ${name}" }
  layers   = { defaults = module.defaults.stub_fields, group = module.group[each.key].stub_fields }
  metadata = local.metadata[each.key]
  stub     = local.stubs[each.key]
}

locals {
  user_data = merge(local.stubs, { for name, loader in module.loader : name => loader.user_data })
}
