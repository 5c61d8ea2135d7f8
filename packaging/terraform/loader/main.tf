# One group's stub, behind the loader. This module is private to its parent.

variable "reader" {
  description = "What reads the user data on the image: cloud-init or ignition."
  type        = string
}

variable "folder" {
  description = "The S3 URL below which the agents lie."
  type        = string
}

variable "pins" {
  description = "For each architecture: the agent's hash, and its name in the folder."
  type        = map(string)
}

variable "layers" {
  description = "What the stub repeats of the defaults, and of the group."
  type        = object({ defaults = any, group = any })
}

variable "metadata" {
  description = "What the group's configuration is called."
  type        = object({ name = string, revision = string })
}

variable "stub" {
  type = string
}

locals {
  # A group's null drops the section, or one of its fields.
  sections = {
    for section in ["proxy", "fetch"] : section => {
      for name, value in merge(try(var.layers.defaults[section], null), try(var.layers.group[section], null), {}) :
      name => value if value != null && try(var.layers.group[section] != null, true)
    }
  }

  switches = {
    for field, name in { fips = "AWS_USE_FIPS_ENDPOINT", dualStack = "AWS_USE_DUALSTACK_ENDPOINT" } :
    name => tostring(local.sections.fetch[field]) if can(local.sections.fetch[field])
  }

  proxies = { for scheme in ["http", "https"] : "${scheme}_proxy" => local.sections.proxy[scheme] if can(local.sections.proxy[scheme]) }
  direct  = regexall("[^,\\s]+", join(",", flatten(["localhost,127.0.0.1,::1", try(local.sections.proxy.noProxy, [])])))

  # The loader stores its own failure with the first s3 reporter that the group has not dropped.
  reporters = [
    for reporter in flatten([for layer in ["defaults", "group"] : try(var.layers[layer].report, [])]) :
    { url = try(tostring(reporter.url), ""), is_dropped = try(tostring(reporter.skip), "") == "true" }
    if try(reporter.type, "") == "s3" && try(var.layers.group.report != null, true)
  ]
  dropped = [for reporter in local.reporters : reporter.url if reporter.is_dropped]
  reports = [for reporter in local.reporters : reporter.url if !contains(local.dropped, reporter.url)]

  settings = merge(
    var.pins,
    length(local.reports) == 0 ? {} : merge(var.metadata, { report = local.reports[0] }),
    local.switches,
    local.proxies,
    { from = var.folder, prefix = var.reader == "ignition" ? "/opt" : "/usr" },
    # curl knows `*` only when it stands alone.
    { for name in ["no_proxy"] : name => contains(local.direct, "*") ? "*" : replace(join(",", local.direct), "*.", ".") if length(local.proxies) > 0 },
  )

  # A checkout on Windows may have changed the line ends.
  templates = { for name in ["loader.sh", "cloud-init.mime", "ignition.json"] : name => replace(file("${path.module}/${name}"), "\r", "") }

  without_comments = replace(local.templates["loader.sh"], "/(?m)^ *#( .*)?\\n/", "")

  script = replace(local.without_comments, "@SETTINGS@", join(" ", concat(
    ["export"],
    [for name, value in local.settings : "${name}='${replace(value, "'", "'\\''")}'"],
  )))

  forms = {
    cloud-init = replace(replace(local.templates["cloud-init.mime"], "@LOADER@", local.script), "@STUB@", var.stub)
    ignition   = replace(replace(local.templates["ignition.json"], "@LOADER@", base64gzip(local.script)), "@STUB@", base64gzip(var.stub))
  }
}

output "boothook" {
  value = "#cloud-boothook\n${local.script}"
}

output "user_data" {
  value = local.forms[var.reader]

  precondition {
    condition     = var.reader == "ignition" || length(regexall("[^[:ascii:]]", jsonencode(var.layers))) == 0
    error_message = "`report`, `proxy` or `fetch` holds a character that is not ASCII, which cloud-init would damage beside the loader. Percent-encode it, or leave it out."
  }
}
