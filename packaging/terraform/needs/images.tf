# Images in a private registry of ECR, whose logins kubelet's credential provider gets with the node's role.

# A var may hold the registry, without which nothing is granted. So even one that an include may change is filled in.
module "image_names" {
  source = "./fill"
  vars   = local.merged.vars
  texts  = [for entry in local.entries.images : try(format("%s", entry.name), "")]
  encode = false
}

locals {
  image_names = [for name in module.image_names.filled : replace(name, local.fact, local.any)]

  pulls = flatten([
    for name in local.image_names : [
      for match in regexall("^([^./]+)\\.dkr[.-]ecr(?:-fips)?\\.([^./]+)\\.[^/]+/([^:@]+)", name) : [
        { action = "ecr:GetAuthorizationToken", resource = local.any },
        [
          for action in ["ecr:BatchGetImage", "ecr:GetDownloadUrlForLayer"] :
          { action = action, resource = "${local.arn}:ecr:${match[1]}:${match[0]}:repository/${match[2]}" }
        ],
      ]
    ]
  ])
}
