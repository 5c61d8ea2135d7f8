# The layer goes to S3 as it is, so no field may hold a credential, under any wrapping that HCL can undo.

locals {
  leaves = [for field in local.fields : field if !contains(keys(local.schema), field.kind) && !contains(keys(local.schema), "${field.kind}[]")]
}

# Three rounds reach a key in a kubeconfig in an Ignition config.
module "outer" {
  source = "./unwrap"
  texts  = [for field in local.leaves : try(format("%s", field.value), jsonencode(field.value))]
}

module "middle" {
  source = "./unwrap"
  texts  = module.outer.decoded
}

module "inner" {
  source = "./unwrap"
  texts  = module.middle.decoded
}

locals {
  unwrapped = [
    for index, field in local.leaves : merge(field, {
      text = join("\n", [module.outer.plain[index], module.middle.plain[index], module.inner.plain[index], module.inner.decoded[index]])
    })
  ]

  # Manuals and scripts name these too, so the credential itself must follow.
  credentials = {
    "a private key"         = "-----BEGIN[ +]((RSA|EC|DSA|OPENSSH)[ +])?PRIVATE[ +]KEY-----(\\s*\\n\\s*[[:alnum:]+/]|\\s+[[:alnum:]+/]{40})"
    "an age private key"    = "AGE-SECRET-KEY-(PQ-)?[[:alnum:]]{40}"
    "an AWS secret key"     = "(?i)AWS_SECRET_ACCESS_KEY[\"' ]*[=:][\"' ]*[[:alnum:]+/]{40}"
    "a registry's password" = "(?is)(registry\\.configs|registry\\.auths|\"auths\"|\\[host\\.).{0,1000}(password|auth|identitytoken|authorization)[\"' ]*[=:][ \\[]*[\"'][^\"'$<{]+[\"']"
  }

  # What SOPS has encrypted is left out.
  exposed_secrets = flatten([
    for field in local.unwrapped : [
      for name, pattern in local.credentials : {
        found   = can(regex(pattern, replace(field.text, "/ENC\\[AES256_GCM,[^\\]]*\\]/", "")))
        message = "${field.at} holds ${name} in the clear. Put it in a file that is encrypted with aws_kms_ciphertext or `nodeboot seal`, and set encrypted = true."
      }
    ]
  ])

  # Only a var with a source keeps one out of the document.
  exposed_passwords = [
    for name in try(keys(var.layer.fields.containerd.registries), []) : {
      found = try(alltrue([
        for used in flatten(regexall("\\{\\{\\s*vars\\.([\\w-]+)", var.layer.fields.containerd.registries[name].password)) :
        can(format("%s", var.layer.fields.vars[used]))
      ]), false)
      message = "${var.layer.name}.containerd.registries has the password of ${name} in the clear. Write \"{{ vars.NAME }}\", and give that var a source in a secret store."
    }
  ]

  # By the agent's rule for a secret's name.
  exposed_variables = flatten([
    for service in try(keys(var.layer.fields.environment), []) : [
      for name in try(keys(var.layer.fields.environment[service]), []) : {
        found = try(alltrue([
          for used in flatten(regexall("\\{\\{\\s*vars\\.([\\w-]+)", var.layer.fields.environment[service][name])) :
          can(format("%s", var.layer.fields.vars[used]))
        ]), false)
        message = "${var.layer.name}.environment.${service}.${name} is a secret in the clear. Write \"{{ vars.NAME }}\", and give that var a source in a secret store."
      } if can(regex("SECRET|TOKEN|PASSW|CREDENTIAL|_KEY|KEY$|_PWD$|(^|[_.-])(AUTH|AUTHORIZATION|APIKEY|PASS|PASSPHRASE)($|[_.-])", upper(name))) && !can(regex("_(FILE|PATH|ARN|NAME|ID)$", upper(name)))
    ]
  ])

  # How gzip begins, in base64 and percent-encoded.
  compressed = join(", ", [for field in local.unwrapped : field.at if can(regex("(^|[^[:alnum:]+/])H4sI[[:alnum:]+/]{16}|\\x1F%8[Bb]", field.text))])
}

check "compressed_contents" {
  assert {
    condition     = local.compressed == ""
    error_message = "${try(nonsensitive(local.compressed), local.compressed)} has compressed contents, which cannot be searched for secrets here, and which go to S3 as they are. Make sure that they hold none, or use `nodeboot pack`, which does search them."
  }
}
