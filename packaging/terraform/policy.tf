data "aws_partition" "this" {}

locals {
  clusters = {
    for name in keys(var.groups) : name => merge(try(var.defaults.cluster, null), try(var.groups[name].cluster, null))
  }

  eks_grants = {
    for name, cluster in local.clusters : name => [
      for grant in [
        { action = "ec2:DescribeInstances", resource = "*", needed = true },
        { action = "ec2:DescribeInstanceTypes", resource = "*", needed = true },
        {
          action   = "eks:DescribeCluster"
          resource = "arn:${data.aws_partition.this.partition}:eks:*:*:cluster/${try(coalesce(cluster.name), "*")}"
          needed = anytrue([
            try(cluster.endpoint, null) == null,
            try(cluster.serviceCidr, null) == null,
            try(cluster.certificateAuthority, cluster.caFile, null) == null,
          ])
        },
      ] : grant if grant.needed && length(cluster) > 0 && try(cluster.auth.type, "eks") == "eks"
    ]
  }

  without_key = [
    for name, group in module.group : name
    if(module.defaults.decrypts || group.decrypts) && !(module.defaults.names_key || group.names_key)
  ]

  group_grants = { for name, group in module.group : name => concat(module.defaults.grants, group.grants, local.eks_grants[name]) }

  # "*" is no group's name; it stands for all of them.
  grants = merge(local.group_grants, { "*" = flatten([module.defaults.grants, values(local.group_grants)]) })

  # One statement an action.
  policies = {
    for name, grants in local.grants : name => jsonencode({
      Version = "2012-10-17"
      Statement = [
        for action, same in { for grant in grants : grant.action => grant... } : merge(
          { Effect = "Allow", Action = action, Resource = sort(distinct(same[*].resource)) },
          action != "ec2:CreateTags" ? {} : { Condition = { "ForAllValues:StringLike" = { "aws:TagKeys" = sort(distinct(same[*].tag)) } } },
        )
      ]
    })
  }
}
