locals {
  kms = { key = try(local.merged.kms.key, null), context = local.nested.context }

  # Each field of an entry's own `kms` takes the place of the document's.
  ciphertexts = concat(
    [
      for entry in local.sourced : merge(local.kms, try(entry.kms, null))
      if try(entry.encrypted == true, false) || try(entry.kms != null, false)
    ],
    [for patterns in local.given.decrypt : local.kms if length(flatten([patterns])) > 0],
    # A sealed source names its own context, which cannot be seen from here.
    [for entry in local.sourced : { key = local.kms.key, context = {} } if try(entry.sealed == true, false)],
    # What an include holds cannot be seen from here.
    [for entry in local.includes : { key = local.kms.key, context = {} }],
  )

  contexts = [
    for kms in local.ciphertexts : {
      for name, value in merge(kms.context) :
      "kms:EncryptionContext:${name}" => [replace(value, local.iam_special, local.iam_escaped)] if value != null
    }
  ]

  decryptions = [
    for index, kms in local.ciphertexts : {
      action    = "kms:Decrypt"
      resource  = kms.key
      condition = { for test in ["StringEquals"] : test => local.contexts[index] if length(local.contexts[index]) > 0 }
    } if kms.key != null
  ]

  reports_to_bucket = anytrue([for reporter in local.reporters : reporter.type == "s3" && startswith(reporter.url, "s3://${var.bucket}/")])

  bucket_keys = [
    for pair in setproduct(compact(["kms:Decrypt", local.reports_to_bucket ? "kms:GenerateDataKey" : ""]), compact(var.stored[*].key)) :
    { action = pair[0], resource = pair[1], condition = { StringLike = { "kms:ViaService" = ["s3.*"] } } }
  ]
}
