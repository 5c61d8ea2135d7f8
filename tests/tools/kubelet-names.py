#!/usr/bin/env python3
"""Prints agent/src/config/spec/kubelet_settings/names.txt, by asking each real kubelet. Needs root.

For a new minor version, add it to recipes/kubelets.sh and run this again. It names the fields that fields.txt lacks.
"""

import json
import os
import re
import subprocess
import tempfile
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
FIELDS = REPOSITORY / "agent/src/config/spec/kubelet_settings/fields.txt"
HEADER = {"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"}
LEGEND = """\
# Made by tests/tools/kubelet-names.py. Each name has one mark for each minor version of kubelet, from the first below.
# `-`: it lacks the name. `y`: it has it. A gate is on or off by default, `t` or `f`, or is locked so, `T` or `F`.
# A policy's option is alpha, `a`, or beta, `b`. A flag ends with the type that --help gives it."""
# kubelet lists these nowhere, so it can only be asked about each.
CPU_OPTIONS = [
    "align-by-socket",
    "distribute-cpus-across-cores",
    "distribute-cpus-across-numa",
    "full-pcpus-only",
    "prefer-align-cpus-by-uncorecache",
    "strict-cpu-reservation",
]
TOPOLOGY_OPTIONS = ["max-allowable-numa-nodes", "prefer-closest-numa-nodes"]
# kubelet names no more than 100 unknown fields at a time.
BATCH = 90

Marks = dict[tuple[str, str], str]


def tool(name: str) -> Path:
    return Path(subprocess.check_output([REPOSITORY / "tests/tools/install", name], text=True).strip())


def ask(kubelet: Path, *arguments: str) -> str:
    """Each caller gives an argument that ends kubelet before it touches the machine."""
    command = ["unshare", "--net", str(kubelet), *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    return done.stdout + done.stderr


def start(kubelet: Path, work: Path, flags: str, then: str = "") -> str:
    file = work / "files/etc/eks/kubelet/environment"
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(f"NODEADM_KUBELET_ARGS=--container-runtime-endpoint=/run/containerd/containerd.sock {flags}")
    command = [REPOSITORY / "tests/peers/daemons/start", tool("image") / "root", work / "files", kubelet]
    environment = os.environ | {"THEN": then}
    done = subprocess.run(command, cwd=work, env=environment, capture_output=True, text=True, timeout=120, check=False)
    return done.stdout + done.stderr


def flag_types(kubelet: Path) -> dict[str, str]:
    found = re.findall(r"^  (?:-., |    )--([\w-]+)(?: (\S+))?", ask(kubelet, "--help"), re.MULTILINE)
    # --help takes a word in backquotes for the type.
    return {name: "bool" if kind in ("", "use") else kind for name, kind in found}


def in_help(kubelet: Path) -> Marks:
    ciphers = re.findall(r"\bTLS_\w+", ask(kubelet, "--help"))
    return {("flag", name): "y" for name in flag_types(kubelet)} | {("cipher", name): "y" for name in ciphers}


def fields(kubelet: Path, work: Path) -> Marks:
    """Every name that one of the program's Go types has in JSON is offered to it as a field."""
    rows = [line.split() for line in FIELDS.read_text().splitlines() if not line.startswith("#")]
    listed = {row[0].split(".")[0] for row in rows}
    durations = {row[0] for row in rows if row[2] == "duration"}
    tags = re.findall(rb'json:"([a-z]\w+),omitempty"(?! )', kubelet.read_bytes())
    offered = sorted(listed | {tag.decode() for tag in tags})
    config, known = work / "config.json", set()
    for first in range(0, len(offered), BATCH):
        names = offered[first : first + BATCH]
        config.write_text(json.dumps({name: "5s" if name in durations else None for name in names} | HEADER))
        said = ask(kubelet, f"--config={config}", "--oom-score-adj=5000")
        if "oomScoreAdj (" not in said:
            raise SystemExit(f"{kubelet} has a duration that fields.txt lacks, among {names}: {said}")
        known |= set(names) - set(re.findall(r'unknown field \\*"(\w+)', said))
    if known - listed:
        raise SystemExit(f"{kubelet} has fields that fields.txt lacks: {sorted(known - listed)}")
    return {("field", name): "y" for name in known}


def gates(kubelet: Path, work: Path) -> Marks:
    """--help leaves out the gates that are stable or deprecated. The metrics have them all."""
    said = start(kubelet, work, "", "curl -fsS --noproxy '*' --retry 10 --retry-connrefused 127.0.0.1:10255/metrics")
    found = re.findall(r'kubernetes_feature_enabled\{name="(\w+)",stage="(\w*)"\} (\d)', said)
    if not found:
        raise SystemExit(f"{kubelet} gave no metrics: {said}")
    marks = {}
    for name, stage, value in found:
        mark, other = ("t", "false") if value == "1" else ("f", "true")
        change = [f"--feature-gates={name}={other}", f"--config={work}/absent"]
        is_locked = stage not in ("ALPHA", "BETA") and "feature is locked" in ask(kubelet, *change)
        marks["gate", name] = mark.upper() if is_locked else mark
    return marks


def options(kubelet: Path, work: Path) -> Marks:
    """With the gates for alpha and beta options off, kubelet's refusal says which an option is."""
    marks = {}
    for kind, manager, policy, names in [
        ("cpu", "CPU", "static", CPU_OPTIONS),
        ("topology", "Topology", "restricted", TOPOLOGY_OPTIONS),
    ]:
        flags = f"--feature-gates={manager}ManagerPolicyBetaOptions=false --{kind}-manager-policy={policy}"
        for name in names:
            said = start(kubelet, work, f"{flags} --reserved-cpus=0 --{kind}-manager-policy-options={name}=x")
            signs = {"Manager Policy option": "-", "lpha-level": "a", "eta-level": "b"}
            marks[f"{kind}-option", name] = next((mark for sign, mark in signs.items() if sign in said), "y")
    return marks


def main() -> None:
    kubelets = sorted(tool("kubelets").glob("1.*/kubelet"))
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        columns = [in_help(one) | fields(one, work) | gates(one, work) | options(one, work) for one in kubelets]
    types = {name: kind for one in kubelets for name, kind in flag_types(one).items()}
    print(LEGEND)
    print("from", kubelets[0].parent.name)
    for kind, name in sorted({name for column in columns for name in column}):
        marks = [column.get((kind, name), "-") for column in columns]
        if kind != "flag":
            print(kind, name, "".join(marks))
            continue
        # --help leaves out some flags that kubelet still takes.
        for index, kubelet in enumerate(kubelets):
            if marks[index] == "-" and "unknown flag" not in ask(kubelet, f"--{name}=1", "--help"):
                marks[index] = "y"
        print(kind, name, "".join(marks), types[name])


main()
