locals {
  arn = "arn:${var.partition}"

  # A fact may have any value. This stands for it until the name around it has been escaped.
  any  = "_any-fact_"
  fact = "/\\{\\{.*?\\}\\}/"

  # An ARN's region and account.
  anywhere = "${local.any}:${local.any}"

  sourced = concat(local.includes, local.entries.files, local.entries.directories, local.entries.trust, local.texts, values(local.merged.vars))

  sources = [
    for source in compact(concat(
      module.sources.filled,
      flatten([for text in local.ignitions : regexall("\"source\"\\s*:\\s*\"((?:s3|arn):[^\"]+)\"", text)]),
    )) : replace(source, local.fact, local.any)
  ]

  objects_read = {
    for kind, sources in { stored = var.stored[*].source, named = local.sources } : kind => flatten([
      for source in sources : [
        for match in regexall("^(?:(?i:s3)://|(arn:[^?]*:s3:[^?]*:))([^?]+)(\\?versionId=)?", source) : {
          action = match[2] == null ? "s3:GetObject" : "s3:GetObjectVersion"
          # What `nodeboot pack` uploads changes its name with its contents.
          resource = "${coalesce(match[0], "${local.arn}:s3:::")}${replace(match[1], "//sha256/[0-9a-f]{64}$/", "/sha256/${local.any}")}"
        }
      ]
    ])
  }

  parameters = flatten([
    for source in local.sources : [
      for match in regexall("^(?i:ssm)://(?:(arn:.*:parameter/[^:]+)|/?([^:]+))", source) : {
        action   = "ssm:GetParameter"
        resource = match[0] != null ? match[0] : "${local.arn}:ssm:${local.anywhere}:parameter/${match[1]}"
      }
    ]
  ])

  # IAM matches a secret's whole ARN, which ends in six characters that a call may leave out.
  secret_ids = flatten([for source in local.sources : regexall("^(?i:secretsmanager)://([^?]+)", source)])
  secrets = concat(
    [
      for id in local.secret_ids : {
        action   = "secretsmanager:GetSecretValue"
        resource = startswith(id, "arn:") ? id : "${local.arn}:secretsmanager:${local.anywhere}:secret:${id}"
        suffix   = "-??????"
      }
    ],
    [for id in local.secret_ids : { action = "secretsmanager:GetSecretValue", resource = id } if can(regex("^arn:.*-[[:alnum:]]{6}$", id))],
  )

  scaling_groups = "${local.arn}:autoscaling:${local.anywhere}:autoScalingGroup:${local.any}:autoScalingGroupName"

  patterns = { for name, pattern in var.patterns : name => replace(pattern, "*", local.any) }

  reporters = [
    for index, reporter in local.entries.report : merge(
      { for name in ["type", "key", "stack", "resource", "group"] : name => try(trimspace(replace(reporter[name], local.fact, local.any)), "") },
      { logs = try(tostring(reporter.logs), "") != "false" },
      { url = trimspace(replace(module.report_urls.filled[index], local.fact, local.any)) },
    )
  ]

  reports = flatten([
    for reporter in local.reporters : try({
      s3 = [
        for url in compact([
          endswith(reporter.url, "/") ? "${reporter.url}${local.any}.json" : reporter.url,
          reporter.logs ? "${replace(reporter.url, "/[^/]*$/", "")}${local.any}.log.gz" : "",
        ]) : { action = "s3:PutObject", resource = "${local.arn}:s3:::${trimprefix(url, "s3://")}" }
      ]
      tag = [{
        action   = "ec2:CreateTags"
        resource = "${local.arn}:ec2:${local.anywhere}:instance/${local.any}"
        condition = {
          "ForAllValues:StringLike" = { "aws:TagKeys" = [replace(replace(coalesce(reporter.key, "nodeboot:status"), local.iam_special, local.iam_escaped), local.any, "*")] }
          # An instance's session is named after it, so each can tag only itself.
          StringLike = { "aws:userid" = ["*:$${ec2:InstanceID}"] }
        }
      }]
      cloudFormation = [{
        action   = "cloudformation:SignalResource"
        resource = startswith(reporter.stack, "arn:") ? reporter.stack : "${local.arn}:cloudformation:${local.anywhere}:stack/${contains(["", local.any], reporter.stack) ? local.patterns.stack : reporter.stack}/${local.any}"
      }]
      lifecycleHook = [
        { action = "autoscaling:CompleteLifecycleAction", resource = "${local.scaling_groups}/${contains(["", local.any], reporter.group) ? local.patterns.group : reporter.group}" },
        { action = "autoscaling:DescribeAutoScalingInstances", resource = local.any },
      ]
      instanceHealth = [{ action = "autoscaling:SetInstanceHealth", resource = "${local.scaling_groups}/${local.patterns.group}" }]
    }[reporter.type], [])
  ])

  # In a policy these three are wildcards or begin a variable, unless they stand in ${ }.
  iam_special = "/[*?$]/"
  iam_escaped = format("%s{%s{0}}", "$$", "$")

  unescaped = {
    named = concat(local.objects_read.named, local.parameters, local.secrets, local.reports)
    other = concat(local.objects_read.stored, local.decryptions, local.bucket_keys, local.lookups, local.pulls)
  }

  grants = {
    for kind, grants in local.unescaped : kind => [
      for grant in grants : {
        action    = grant.action
        condition = jsonencode(try(grant.condition, {}))
        resource = join("", [
          replace(replace(
            # jsondecode undoes the percent-encoding of ASCII. Any other byte may be part of a character.
            jsondecode(replace(replace(jsonencode(grant.resource), "/(%[89A-Fa-f][[:xdigit:]])+/", local.any), "/%([0-7][[:xdigit:]])/", "\\u00$1")),
          local.iam_special, local.iam_escaped), local.any, "*"),
          try(grant.suffix, ""),
        ])
      }
    ]
  }
}

output "grants" {
  description = "Each an action, a resource, and a condition as JSON."
  value       = concat(local.grants.named, local.grants.other)
}

output "named_grants" {
  description = "Those for the layers' sources and reporters. Unlike the rest, they are known before anything is uploaded."
  value       = local.grants.named
}
