# What the node must ask EKS and EC2, because the configuration does not say it.

locals {
  cluster     = { for name, value in local.merged.cluster : name => value if value != null }
  has_cluster = length(local.given.cluster) > 0
  is_eks      = local.has_cluster && try(local.merged.kubelet.run == null, true) && try(local.nested.auth.type, "eks") == "eks"

  is_described = alltrue([
    can(local.cluster.endpoint),
    can(local.cluster.serviceCidr),
    can(local.cluster.certificateAuthority) || can(local.cluster.caFile),
  ])

  node_name = coalesce(try(merge(local.layers...).nodeName, null), local.is_eks ? "privateDnsName" : "none")
  asks_name = local.has_cluster && local.node_name == "privateDnsName" && !can(local.nested.flags["hostname-override"])

  # A template from a source may name a tag.
  names_tags = anytrue(concat(
    [strcontains(jsonencode(var.layers), "instance.tags")],
    [for file in local.entries.files : try(file.template == true && (try(file.source != null, false) || try(file.encrypted == true, false)), false)],
    [for reporter in local.reporters : reporter.type == "cloudFormation" && (reporter.stack == "" || reporter.resource == "")],
  ))

  has_limits = can(local.nested.config.maxPods) && anytrue([for layer in local.given.kubelet : try(layer.config.kubeReserved.memory != null, false)])

  lookups = [
    for grant in [
      { action = "ec2:DescribeInstances", resource = local.any, needed = local.asks_name || try(nonsensitive(local.names_tags), local.names_tags) },
      { action = "ec2:DescribeInstanceTypes", resource = local.any, needed = local.is_eks && !local.has_limits },
      {
        action   = "eks:DescribeCluster"
        resource = "${local.arn}:eks:${local.anywhere}:cluster/${replace(coalesce(module.cluster_name.filled[0], local.any), local.fact, local.any)}"
        needed   = local.is_eks && !local.is_described
      },
    ] : grant if grant.needed
  ]
}
