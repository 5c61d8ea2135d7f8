# Vars narrow the names that they fill. One that cannot be known here stays, and becomes a wildcard as a fact does.

locals {
  # What the group includes lies above the defaults, and may change their vars.
  settled_vars = {
    for name, value in local.merged.vars : name => value
    if can(var.layers.group.vars[name]) || !anytrue([for entry in flatten([try(var.layers.group.include, [])]) : can(keys(entry))])
  }
}

module "sources" {
  source = "./fill"
  vars   = local.settled_vars
  texts  = [for entry in local.sourced : try(format("%s", entry.source), "")]
}

module "report_urls" {
  source = "./fill"
  vars   = local.settled_vars
  texts  = [for reporter in local.entries.report : try(format("%s", reporter.url), "")]
}

module "cluster_name" {
  source = "./fill"
  vars   = local.settled_vars
  texts  = [try(format("%s", local.cluster.name), "")]
}
