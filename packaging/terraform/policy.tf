data "aws_partition" "this" {}

module "needs" {
  source   = "./needs"
  for_each = toset(keys(var.groups))

  layers    = { defaults = var.defaults, group = var.groups[each.key] }
  stored    = concat([module.defaults.stored, module.group[each.key].stored], local.stored_agents)
  bucket    = var.bucket
  partition = data.aws_partition.this.partition
  patterns  = { group = var.group_pattern, stack = var.stack_pattern }
}

locals {
  without_key = [
    for name, group in module.group : name
    if(module.defaults.decrypts || group.decrypts) && !(module.defaults.names_key || group.names_key)
  ]

  # "*" is no group's name; it stands for all of them.
  grants = merge({ for name, needs in module.needs : name => needs.grants }, { "*" = flatten(values(module.needs)[*].grants) })

  # The resources that are all of their kind, as `nodeboot plan --iam` tells them.
  whole_kinds = {
    ":s3:::[^/]*\\*"                         = "every bucket with such a name, whoever owns it; write the bucket's name"
    ":secret:[*/?]*\\*[*/?]*-\\?{6}$"        = "every secret; start its name with fixed text"
    ":parameter/[*/?]*\\*[*/?]*$"            = "every parameter; start its name with fixed text"
    ":autoScalingGroupName/[*/?]*\\*[*/?]*$" = "every Auto Scaling group; set group_pattern"
    ":stack/[*/?]*\\*[*/?]*$"                = "every stack; give the reporter a stack, or set stack_pattern"
  }

  too_wide = join(" ", distinct([
    for pair in setproduct(flatten(values(module.needs)[*].named_grants), keys(local.whole_kinds)) :
    "The policy would allow ${pair[0].action} on ${local.whole_kinds[pair[1]]}." if can(regex(pair[1], pair[0].resource))
  ]))

  # One statement for each action and condition.
  statements = {
    for name, grants in local.grants : name => [
      for same in { for grant in grants : "${grant.action} ${grant.condition}" => grant... } : {
        action    = same[0].action
        condition = same[0].condition
        resources = sort(distinct(same[*].resource))
        wildcards = [
          for resource in same[*].resource : "^${replace(replace(resource, "/[^\\w*]/", "\\$0"), "*", ".*")}$"
          if strcontains(resource, "*")
        ]
      }
    ]
  }

  policies = {
    for name, statements in local.statements : name => jsonencode({
      Version = "2012-10-17"
      Statement = [
        for statement in statements : merge(
          {
            Effect = "Allow"
            Action = statement.action
            # Less each plain resource that a wildcard covers.
            Resource = [
              for resource in statement.resources : resource
              if strcontains(resource, "*") || !anytrue([for wildcard in statement.wildcards : can(regex(wildcard, resource))])
            ]
          },
          { for key in ["Condition"] : key => jsondecode(statement.condition) if statement.condition != "{}" },
        )
      ]
    })
  }
}
