# What is certain to fail on a node. Each check is `found`, and the `message` for it.

locals {
  commands = ["cluster.wait.run", "kubelet.run", "hooks.pre[].run", "hooks.post[].run", "hooks.check[].run", "hooks.failure[].run"]
  contents = ["ignition", "cluster.certificateAuthority", "containerd.config", "files[].content", "trust[].content", "units[].content", "units[].dropins[].content"]

  texts = [
    for field in local.fields : merge(field, { text = try(format("%s", field.value), "") })
    if contains(concat(local.commands, local.contents), field.kind)
  ]

  # A command may well be an absolute path on the node, and a file may well hold "Europe/Paris".
  # Whatever ends in a line break is taken at its word.
  paths_for_contents = [
    for field in local.texts : {
      found = !strcontains(field.text, "\n") && length(field.text) < 4096 && anytrue([
        can(regex("^(\\.\\.?[/\\\\]|~/|[A-Za-z]:[/\\\\])\\S*$", field.text)),
        can(regex("^\\S+\\.(tftpl|tpl|tmpl)$", field.text)),
        can(regex("^[\\w.-]+[/\\\\][\\w./\\\\-]+\\.[a-z]{2,7}$", field.text)),
        startswith(field.text, "${abspath(path.root)}/"),
        try(fileexists(field.text), false) && !(startswith(field.text, "/") && contains(local.commands, field.kind)),
      ])
      message = "${field.at} is a path, where the contents belong. Write file(PATH) or templatefile(PATH, VARIABLES). If it is meant as it is, end it with \\n."
    }
  ]

  unknown_fields = [
    for field in local.fields : {
      found   = !field.known
      message = "${field.at} is not a field. The fields there are: ${join(", ", field.siblings)}."
    }
  ]

  wrong_shapes = concat(
    [
      for object in local.objects : {
        found   = object.value != null && !can(keys(object.value)) && !(object.kind == "cluster.wait" && can(tobool(object.value))) && object.kind != "decrypt[]"
        message = "${object.at} must be an object, with fields among: ${join(", ", local.schema[object.kind])}."
      }
    ],
    [
      for field in local.fields : {
        found   = can(keys(field.value))
        message = "${field.at} must be a list: put [ ] around it."
      } if contains(keys(local.schema), "${field.kind}[]")
    ],
  )

  absolute_path = { pattern = "^/", advice = "must be an absolute path on the node." }
  octal_mode    = { pattern = "^(0o)?0?[0-7]{1,4}$", advice = "must be octal digits, such as \"0644\"." }
  key_arn       = { pattern = "^arn:[^:]+:kms:[^:]+:\\d+:key/", advice = "must be the key's ARN, which the node's policy needs." }
  url           = { pattern = "^[A-Za-z0-9]{2,}:", advice = "must be a URL that the node can fetch. For a local file, write content = file(PATH). In a hook, write run = file(PATH)." }

  # Each pattern is what a value must match.
  rules = merge(local.field_rules, { for kind in local.text_entries : "${kind}.source" => local.url })

  text_entries = ["units[]", "units[].dropins[]", "hooks.pre[]", "hooks.post[]", "hooks.check[]", "hooks.failure[]"]

  field_rules = {
    "files[].path"            = local.absolute_path
    "directories[].path"      = local.absolute_path
    "links[].path"            = local.absolute_path
    "files[].mode"            = local.octal_mode
    "directories[].mode"      = local.octal_mode
    "kms.key"                 = local.key_arn
    "files[].kms.key"         = local.key_arn
    "directories[].kms.key"   = local.key_arn
    "files[].source"          = local.url
    "trust[].source"          = local.url
    "files[].secret"          = { pattern = "^false$", advice = "would put plaintext in S3. Encrypt it with aws_kms_ciphertext or `nodeboot seal`, and set encrypted = true." }
    "directories[].secret"    = { pattern = "^false$", advice = "would put plaintext in S3. Encrypt the archive with `nodeboot seal`, and set encrypted = true." }
    "directories[].source"    = { pattern = local.url.pattern, advice = "must be the URL of a tar archive that the node can fetch. Only `nodeboot pack` uploads a folder." }
    "include[].source"        = { pattern = "^(?i:s3|https?|data|arn|ssm|secretsmanager):", advice = "must be a remote URL. For a local file, write yamldecode(file(PATH)) or ignition = file(PATH)." }
    "ignition"                = { pattern = "(?s)^\\x{FEFF}?\\s*\\{.*\"ignition\"", advice = "must be the JSON text of an Ignition config." }
    "cluster.endpoint"        = { pattern = "^(https://|\\{\\{)", advice = "must be an https:// URL." }
    "kubelet.taints[].effect" = { pattern = "^(NoSchedule|PreferNoSchedule|NoExecute)$", advice = "must be NoSchedule, PreferNoSchedule or NoExecute." }
    "report[].type"           = { pattern = "^(s3|tag|cloudFormation|lifecycleHook|instanceHealth|webhook)$", advice = "must be s3, tag, cloudFormation, lifecycleHook, instanceHealth or webhook." }
    "units[].name"            = { pattern = "^[\\w:.\\\\@-]+\\.[a-z]+$", advice = "must be a unit's name with its suffix, such as audit.service." }
  }

  broken_rules = [
    for field in local.fields : {
      found   = field.value != null && !can(regex(local.rules[field.kind].pattern, field.value))
      message = "${field.at} ${local.rules[field.kind].advice}"
    } if contains(keys(local.rules), field.kind)
  ]

  # Those of Kubernetes' own labels that a node may give itself.
  allowed_labels = "^(([^/]+\\.)?(node|kubelet)\\.kubernetes\\.io/.*|kubernetes\\.io/(hostname|arch|os)|beta\\.kubernetes\\.io/(arch|os|instance-type)|(topology|failure-domain\\.beta)\\.kubernetes\\.io/(region|zone))$"

  reserved_labels = [
    for name in try(keys(var.layer.fields.kubelet.labels), []) : {
      found   = can(regex("^([^/]+\\.)?(kubernetes|k8s)\\.io/", name)) && !can(regex(local.allowed_labels, name))
      message = "${var.layer.name}.kubelet.labels: kubelet refuses to set ${name}. Use the prefix node.kubernetes.io/, or one of your own."
    }
  ]

  var_sources = [
    for name in try(keys(var.layer.fields.vars), []) : {
      found   = can(keys(var.layer.fields.vars[name])) && !can(regex(local.url.pattern, var.layer.fields.vars[name].source))
      message = "${var.layer.name}.vars.${name} must be text, or have as its source a URL that the node can fetch."
    }
  ]

  missing_fields = flatten([
    for object in local.objects : [
      for name in lookup(local.required, object.kind, []) : {
        found   = !contains(try(keys(object.value), [name]), name)
        message = "${object.at} needs the field ${name}."
      }
    ]
  ])

  checks = concat(
    local.missing_fields,
    local.paths_for_contents,
    local.exposed_secrets,
    local.unknown_fields,
    local.wrong_shapes,
    local.broken_rules,
    local.reserved_labels,
    local.var_sources,
    local.exposed_passwords,
    local.exposed_variables,
  )

  mistakes = join("\n", [for check in local.checks : check.message if check.found])
}
