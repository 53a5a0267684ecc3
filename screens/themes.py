"""The app's own two themes, and the user's last choice among all of them."""

from contextlib import suppress

from textual.theme import Theme

from workbench import storage

DARK = Theme(
    "workbench-dark",
    primary="#6ea8fe",
    secondary="#9d8cff",
    accent="#f2a65a",
    foreground="#d9dee7",
    background="#11141b",
    surface="#181c25",
    panel="#242a37",
    success="#5fd08a",
    warning="#e8c15a",
    error="#f2707a",
    variables={"block-cursor-background": "#2c436b", "block-cursor-foreground": "#ffffff"},
)
LIGHT = Theme(
    "workbench-light",
    primary="#1f5fd0",
    secondary="#6447d6",
    accent="#b85c00",
    foreground="#1d2330",
    background="#fafbfd",
    surface="#f0f2f7",
    panel="#dfe4ee",
    success="#17803f",
    warning="#946400",
    error="#c42b3a",
    dark=False,
    variables={"block-cursor-background": "#c6dafc", "block-cursor-foreground": "#101520"},
)


def remembered() -> str:
    with suppress(OSError):
        return storage.decode((storage.data_folder() / "theme").read_bytes()).strip()
    return DARK.name


def remember(name: str) -> None:
    if name != remembered():
        with suppress(OSError):
            storage.write_whole(storage.data_folder() / "theme", name.encode())
