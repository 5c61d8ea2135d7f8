output "include" {
  description = "The stub's entry for this layer."
  value       = { source = local.source, sha256 = sha256(local.document) }
}

output "stored" {
  value = { source = local.source, key = aws_s3_object.document.kms_key_id }
}

output "stub_fields" {
  description = "What the stub repeats, so that it works even when S3 does not."
  value       = { for name, value in var.layer.fields : name => value if contains(["fetch", "proxy", "report"], name) }
}

output "document" {
  value = local.document
}

output "decrypts" {
  value = anytrue(lookup(local.values, "files[].encrypted", [])) || length(flatten(lookup(local.values, "decrypt", []))) > 0
}

output "names_key" {
  value = contains(keys(local.values), "kms.key") || contains(keys(local.values), "files[].kms.key")
}
