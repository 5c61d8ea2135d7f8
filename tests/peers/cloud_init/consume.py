"""Has cloud-init take each file of user data as on a first boot. Prints, as JSON, what the scripts of each noted."""

import json
import logging
import os
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

from cloudinit import handlers, helpers, stages, subp, user_data, util
from cloudinit.config import cc_runcmd as runcmd


def consume(data: bytes, folder: Path) -> None:
    source = SimpleNamespace(get_instance_id=lambda: "i-1")
    paths = helpers.Paths({"cloud_dir": str(folder), "run_dir": str(folder)}, source)
    Path(paths.get_ipath()).mkdir(parents=True)
    (folder / "instance").symlink_to(paths.get_ipath())
    Path(paths.get_runpath("instance_data_sensitive")).write_text("{}")
    try:
        message = user_data.UserDataProcessor(paths).process(data)
    except Exception:  # noqa: BLE001 - it ends cloud-init's stage
        return
    known = helpers.ContentHandlers()
    modules = stages.Init._default_handlers(SimpleNamespace(paths=paths, datasource=source))
    for module in modules:
        known.register(module)
        handlers.call_begin(module, None, "once-per-instance")
    walk = {"handlers": known, "data": None, "frequency": "once-per-instance", "excluded": []}
    handlers.walk(message, handlers.walker_callback, data=walk)
    for module in modules:
        handlers.call_end(module, None, "once-per-instance")
    with suppress(Exception):
        runcmd.handle("runcmd", util.read_conf(paths.get_ipath("cloud_config")), paths, logging.getLogger(), [])
    for scripts in ["scripts/per-once", "scripts/per-boot", "scripts/per-instance", "instance/scripts"]:
        with suppress(RuntimeError):
            subp.runparts(str(folder / scripts))


def notes(path: str) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        noted = Path(folder, "notes")
        noted.touch()
        os.environ["NOTES"] = str(noted)
        consume(Path(path).read_bytes(), Path(folder))
        return noted.read_text().split()


logging.disable()
print(json.dumps([notes(path) for path in sys.argv[1:]]))
