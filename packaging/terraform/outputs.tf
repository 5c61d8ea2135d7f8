output "user_data" {
  description = "Each group's stub, behind the loader if there are agents."
  value       = local.user_data

  # Only base64 tells a text's size in bytes. This is 16,383 of them, the limit that `nodeboot validate` takes.
  precondition {
    condition     = alltrue([for text in local.user_data : length(base64encode(text)) <= 21844])
    error_message = "A stub is too large for user data. It holds `report`, `proxy` and `fetch`: shorten those."
  }

  precondition {
    condition     = var.loader == "cloud-init" || length(var.agents) > 0
    error_message = "loader = \"ignition\" delivers the agent, so it needs agents."
  }
}

output "user_data_base64" {
  description = "The same in base64, as a launch template takes it."
  value       = { for name, text in local.user_data : name => base64encode(text) }
}

output "user_data_parts" {
  description = "The same as a list of parts, as terraform-aws-eks takes them in cloudinit_pre_nodeadm. null for Ignition."
  value = var.loader == "ignition" ? null : {
    for name, stub in local.stubs : name => concat(
      length(var.agents) == 0 ? [] : [{ content_type = "text/cloud-boothook", content = module.loader[name].boothook }],
      [{ content_type = "text/x-shellscript", content = stub }],
    )
  }
}

output "node_policy" {
  description = "The IAM policy, as JSON, for a node role that all the groups share."
  value       = local.policies["*"]

  precondition {
    condition     = length(local.without_key) == 0
    error_message = "These groups decrypt files, so their policy needs the key's ARN as kms.key: ${join(", ", local.without_key)}."
  }

  precondition {
    condition     = var.allow_wildcards || local.too_wide == ""
    error_message = "${try(nonsensitive(local.too_wide), local.too_wide)} allow_wildcards = true accepts it as it is."
  }
}

output "group_policies" {
  description = "Each group's IAM policy, as JSON, for groups with roles of their own."
  value       = { for name in keys(module.group) : name => local.policies[name] }
}

output "documents" {
  description = "Each group's layers as one YAML stream, for `nodeboot validate` and `nodeboot plan`."
  value       = { for name, group in module.group : name => join("---\n", [module.defaults.document, group.document]) }
}

output "groups" {
  description = "The groups' names, for for_each."
  value       = toset(keys(var.groups))
}
