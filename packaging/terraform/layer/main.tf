locals {
  ignition = [
    for text in lookup(local.values, "ignition", []) :
    { source = "data:;base64,${base64encode(text)}" } if text != null
  ]
  include = concat(local.ignition, [for entry in flatten(lookup(local.values, "include", [])) : entry if entry != null])

  document = yamlencode(merge(
    { for name, value in var.layer.fields : name => value if name != "ignition" },
    { apiVersion = "nodeboot/v1", kind = "Node", include = local.include },
  ))
}

# One name, rewritten in place: replacing an object would delete what earlier stubs point at.
resource "aws_s3_object" "document" {
  bucket       = var.bucket
  key          = var.key
  content      = local.document
  content_type = "application/yaml"
  tags         = var.tags

  lifecycle {
    # anytrue() fails the plan even while other values are unknown. The list of mistakes cannot.
    precondition {
      condition     = !anytrue(local.checks[*].found)
      error_message = "${var.layer.name} has a mistake. If no other error names it, look for a path where contents belong (write file(PATH) or templatefile(PATH, VARIABLES)) and for a misspelt field."
    }

    precondition {
      condition     = local.mistakes == ""
      error_message = try(nonsensitive(local.mistakes), local.mistakes)
    }
  }
}

locals {
  # Without versioning, S3 gives no version, or the word "null".
  version_id = coalesce(aws_s3_object.document.version_id, "null")
  source     = "s3://${var.bucket}/${var.key}${local.version_id == "null" ? "" : "?versionId=${urlencode(local.version_id)}"}"
}
