output "include" {
  description = "The stub's entry for this layer."
  value = {
    source = "s3://${var.bucket}/${var.key}${local.versioned ? "?versionId=${urlencode(local.version_id)}" : ""}"
    sha256 = sha256(local.document)
  }
}

output "stub_fields" {
  description = "What the stub repeats, so that it works even when S3 does not."
  value       = { for name, value in var.layer.fields : name => value if contains(["fetch", "proxy", "report"], name) }
}

output "document" {
  value = local.document
}

output "grants" {
  value = local.grants
}

output "decrypts" {
  value = anytrue(lookup(local.values, "files[].encrypted", [])) || length(flatten(lookup(local.values, "decrypt", []))) > 0
}

output "names_key" {
  value = contains(keys(local.values), "kms.key") || contains(keys(local.values), "files[].kms.key")
}
