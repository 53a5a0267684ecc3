"""Changing a bundle as its users do, and planning it."""

import copy
import json

from tests.planning.boards import plan_for
from workbench.setups.setup import Setup
from workbench.simulator.kit import practice_kit

CONFIG, SETTINGS = "genie_config.json", "htp_backend_ext_config.json"
HTP, MODEL = "dialog.engine.backend.QnnHtp", "dialog.engine.model"
PARTS = [f"practice_part_{number}_of_3.bin" for number in (1, 2, 3)]
REMOVED = object()


def changed(document, path, value):
    document = inner = copy.deepcopy(document)
    *parents, key = path.split(".")
    for parent in parents:
        inner = inner[parent]
    if value is REMOVED:
        inner.pop(key, None)
    else:
        inner[key] = value
    return document


def edit(bundle, path, value, file=CONFIG):
    (bundle / file).write_text(json.dumps(changed(json.loads((bundle / file).read_text()), path, value)))


def setup_of(bundle, **fields):
    kit = practice_kit()
    return Setup(**{"model": bundle, "libs": (kit.sdk, kit.hexagon_tools)} | fields)


def planned(bundle, chip="sa8295", **fields):
    return plan_for(chip, setup_of(bundle, **fields))


def staged_bytes(plan, name):
    (content,) = (file.content for file in plan.files if file.destination == f"{plan.model}/{name}")
    return content if isinstance(content, bytes) else content.head(content.size)
