# What a node needs in order to apply this layer. `nodeboot plan --iam` follows the same rules.

data "aws_partition" "this" {}

locals {
  arn = "arn:${data.aws_partition.this.partition}"

  # A fact may have any value.
  sources = [
    for source in concat(
      lookup(local.values, "files[].source", []),
      lookup(local.values, "include[].source", []),
      flatten([for text in lookup(local.values, "ignition", []) : try(regexall("\"source\"\\s*:\\s*\"((?:s3|arn):[^\"]+)\"", text), [])]),
    ) : replace(source, "/\\{\\{.*?\\}\\}/", "*") if source != null
  ]

  objects_read = flatten([
    for source in local.sources : [
      for match in regexall("^(?:(?i:s3)://|(arn:[^?]*:s3:[^?]*:))([^?]+)(\\?versionId=)?", source) : {
        action = match[2] == null ? "s3:GetObject" : "s3:GetObjectVersion"
        # A percent-encoded byte is one character, or part of one.
        resource = "${coalesce(match[0], "${local.arn}:s3:::")}${replace(match[1], "/(%[0-9A-Fa-f]{2})+/", "*")}"
      }
    ]
  ])

  parameters = flatten([
    for source in local.sources : [
      for match in regexall("^(?i:ssm)://(?:(arn:.*:parameter/[^:]+)|/?([^:]+))", source) :
      { action = "ssm:GetParameter", resource = match[0] != null ? match[0] : "${local.arn}:ssm:*:*:parameter/${match[1]}" }
    ]
  ])

  secrets = flatten([
    for source in local.sources : [
      for match in regexall("^(?i:secretsmanager)://([^?]+)", source) : {
        action   = "secretsmanager:GetSecretValue"
        resource = startswith(match[0], "arn:") ? match[0] : "${local.arn}:secretsmanager:*:*:secret:${match[0]}-??????"
      }
    ]
  ])

  reporters = [
    for object in local.level1 : {
      for name in ["type", "url", "key", "stack", "group"] :
      name => try(replace(object.value[name], "/\\{\\{.*?\\}\\}/", "*"), "")
    } if object.kind == "report[]" && object.value != null && try(object.value.skip, false) != true
  ]

  groups = "${local.arn}:autoscaling:*:*:autoScalingGroup:*:autoScalingGroupName"

  reports = flatten([
    for reporter in local.reporters : try({
      s3 = [{
        action   = "s3:PutObject"
        resource = "${local.arn}:s3:::${trimprefix(reporter.url, "s3://")}${endswith(reporter.url, "/") ? "*.json" : ""}"
      }]
      tag = [{ action = "ec2:CreateTags", resource = "${local.arn}:ec2:*:*:instance/*", tag = coalesce(reporter.key, "nodeboot:status") }]
      cloudFormation = [{
        action   = "cloudformation:SignalResource"
        resource = startswith(reporter.stack, "arn:") ? reporter.stack : "${local.arn}:cloudformation:*:*:stack/${coalesce(reporter.stack, "*")}/*"
      }]
      lifecycleHook = [
        { action = "autoscaling:CompleteLifecycleAction", resource = "${local.groups}/${coalesce(reporter.group, "*")}" },
        { action = "autoscaling:DescribeAutoScalingInstances", resource = "*" },
      ]
      instanceHealth = [{ action = "autoscaling:SetInstanceHealth", resource = "${local.groups}/*" }]
    }[reporter.type], [])
  ])

  # The last is the bucket's own key, where it encrypts with KMS.
  keys = compact(concat(
    lookup(local.values, "kms.key", []),
    lookup(local.values, "files[].kms.key", []),
    [aws_s3_object.document.kms_key_id],
  ))

  grants = concat(
    [{ action = local.versioned ? "s3:GetObjectVersion" : "s3:GetObject", resource = "${local.arn}:s3:::${var.bucket}/${var.key}" }],
    [for key in local.keys : { action = "kms:Decrypt", resource = key }],
    local.objects_read,
    local.parameters,
    local.secrets,
    local.reports,
  )
}
