#!/usr/bin/env python3
"""Prints the agent's table of network limits, from DescribeInstanceTypes output.

    for region in $(aws ec2 describe-regions --query 'Regions[].RegionName' --output text); do
        aws ec2 describe-instance-types --region "$region" --output json >"types-$region.json"
    done
    packaging/eni-limits.py types-*.json >agent/src/kube/eni-limits.txt
"""

import json
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any


def limits(network: dict[str, Any]) -> tuple[int, int]:
    """The default network card's interfaces, and the IPv4 addresses of each."""
    default = network.get("DefaultNetworkCardIndex", 0)
    cards = (card for card in network.get("NetworkCards", []) if card["NetworkCardIndex"] == default)
    return next(cards, network)["MaximumNetworkInterfaces"], network["Ipv4AddressesPerInterface"]


def main(paths: list[str]) -> None:
    if not paths:
        sys.exit(__doc__)
    by_type = {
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
