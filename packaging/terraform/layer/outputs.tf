output "include" {
  description = "The stub's entry for this layer."
  value       = { source = local.source, sha256 = sha256(local.document) }
}

output "stored" {
  description = "The object's URL, and the key that the bucket encrypts it with."
  value       = { source = local.source, key = aws_s3_object.document.kms_key_id }
}

output "stub_fields" {
  description = "What the stub repeats, so that it works even when S3 does not."
  value = merge(
    { for name, value in var.layer.fields : name => value if contains(["fetch", "proxy", "report"], name) },
    # A webhook that names a var, such as its credential, cannot be told before the documents have loaded.
    try({ report = [for own in var.layer.fields.report : own if own.type != "webhook" || !can(regex("\\{\\{\\s*vars\\.", jsonencode(own)))] }, {}),
  )
}

output "document" {
  value = local.document
}

locals {
  vars = try(values(var.layer.fields.vars), [])
  encrypted = concat(
    lookup(local.values, "files[].encrypted", []),
    lookup(local.values, "directories[].encrypted", []),
    [for own in local.vars : try(own.encrypted == true, false)],
  )
}

output "decrypts" {
  description = "Whether the layer has a ciphertext for the node to open."
  value       = anytrue(local.encrypted) || length(flatten(lookup(local.values, "decrypt", []))) > 0
}

output "names_key" {
  description = "Whether it has a `kms.key`, at its top or on an entry."
  value       = length(setintersection(keys(local.values), ["kms.key", "files[].kms.key", "directories[].kms.key"])) > 0 || anytrue([for own in local.vars : can(own.kms.key)])
}
