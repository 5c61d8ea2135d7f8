#!/usr/bin/env python3
"""Prints the agent's table of network limits, from DescribeInstanceTypes output.

    for region in $(aws ec2 describe-regions --query 'Regions[].RegionName' --output text); do
        aws ec2 describe-instance-types --region "$region" --output json >"types-$region.json"
    done
    packaging/eni-limits.py types-*.json >agent/src/desired/kube/eni-limits.txt

A later file wins, so name first any older output: it has the types that are no longer sold, but still run.
"""

import json
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

# EKS knows these, though EC2 describes them to no ordinary account.
UNDESCRIBED = {
    "bmn-sf1.metal": (15, 50),
    "c5a.metal": (15, 50),
    "c5ad.metal": (15, 50),
    "cr1.8xlarge": (8, 30),
    "hs1.8xlarge": (8, 30),
}


def limits(network: dict[str, Any]) -> tuple[int, int]:
    """The default network card's interfaces, and the IPv4 addresses of each."""
    default = network.get("DefaultNetworkCardIndex", 0)
    cards = (card for card in network.get("NetworkCards", []) if card["NetworkCardIndex"] == default)
    return next(cards, network)["MaximumNetworkInterfaces"], network["Ipv4AddressesPerInterface"]


def main(paths: list[str]) -> None:
    if not paths:
        sys.exit(__doc__)
    by_type = UNDESCRIBED | {
        entry["InstanceType"]: limits(entry["NetworkInfo"])
        for path in paths
        for entry in json.loads(Path(path).read_bytes())["InstanceTypes"]
    }
    rows: dict[tuple[tuple[int, int], str], list[str]] = defaultdict(list)
    for name, limit in sorted(by_type.items()):
        rows[limit, name[0]].append(name)
    print("# Made by packaging/eni-limits.py: interfaces, addresses of each, instance types.")
    for (limit, _), names in sorted(rows.items()):
        print(*limit, *names)


if __name__ == "__main__":
    main(sys.argv[1:])
