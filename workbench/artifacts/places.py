"""Where Qualcomm's libraries usually are."""

import os
from pathlib import Path

VARIABLES = (
    "QNN_SDK_ROOT",
    "QAIRT_SDK_ROOT",
    "QAIRT_HOME",
    "QAIRT_ROOT",
    "HEXAGON_TOOLS_ROOT",
    "DEFAULT_HEXAGON_TOOLS_ROOT",
    "HEXAGON_SDK_ROOT",
)

INSTALL_FOLDERS = (
    # Qualcomm Package Manager's defaults on Linux and on Windows, then where people unpack the zips.
    "/opt/qcom/aistack/qairt",
    "/opt/qcom/aistack/qnn",
    "/local/mnt/workspace/Qualcomm",
    "C:/Qualcomm/AIStack/QAIRT",
    "C:/Qualcomm/Hexagon_SDK",
    "C:/Qualcomm/HEXAGON_Tools",
    "/opt/qairt",
    "/opt/hexagon",
    "~/Qualcomm",
    "~/qairt",
)

VENDOR_DSP_FOLDERS = (
    "/vendor/lib64/rfs/dsp",
    "/vendor/lib/rfsa/adsp",
    "/vendor/lib/rfsa/dsp",
    "/vendor/dsp",
    "/system/lib/rfsa/adsp",
    "/dsp",
    "/usr/lib/rfsa/adsp",
    "/usr/lib/dsp",
)
"""The default search folders of all known versions of FastRPC, for Android and for Linux."""


def usual_places() -> list[Path]:
    """Return the SDK folders that exist on this host, starting with those that a variable names."""
    # cmd.exe keeps the quotes of `set NAME="value"`.
    named = [os.environ.get(variable, "").strip('" ') for variable in VARIABLES]
    paths = [Path(os.path.expanduser(place)).absolute() for place in named if place]  # noqa: PTH111
    paths += [Path(os.path.expanduser(place)) for place in INSTALL_FOLDERS]  # noqa: PTH111
    # Unlike pathlib's, these two functions do not raise for an unknown home or a forbidden folder.
    return [path for path in dict.fromkeys(paths) if path.is_absolute() and os.path.exists(path)]  # noqa: PTH110
