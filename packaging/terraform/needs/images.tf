# Images in a private registry of ECR, whose logins kubelet's credential provider gets with the node's role.

locals {
  # A var may hold the registry, so those of these two layers are filled in.
  image_names = [
    for entry in local.entries.images : join("", [
      for piece in regexall("\\{\\{\\s*(.*?)\\s*\\}\\}|([^{]+)", try(coalesce(entry.name), "")) : coalesce(
        piece[1],
        try(replace(local.merged.vars[trimprefix(piece[0], "vars.")], local.fact, local.any), local.any),
        local.any,
      )
    ])
  ]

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
