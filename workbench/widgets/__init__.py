"""The live explorer: ipywidgets controls bound to the arguments of views."""

import os
from collections.abc import Sequence
from pathlib import Path

from workbench.files import PathLike, asset
from workbench.widgets.explorer import Explorer


def explore(*paths: PathLike | Sequence[PathLike] | None, arch: str | None = None) -> Explorer:
    """A widget over the runs in these files, folders or globs. With none, the synthetic demo data.

    `arch` names the chip where the files do not. A path that cannot be read is reported in the widget.
    """
    lists = ([each] if isinstance(each, str | os.PathLike) else each or [] for each in paths)
    given = [path for each in lists for path in each]
    return Explorer(given or [*_demo_folders()], arch)


def _demo_folders() -> list[Path]:
    folders = (path for path in asset("data").iterdir() if path.is_dir() and not any(path.glob("*.py*")))
    return sorted(folders, key=lambda folder: (folder.name != "ops", folder.name))
