"""What is made to be sent holds no absolute path, since folders are named after users and hosts."""

import os
import re
from typing import Any, TypeVar

NAME = r"[\w.@+~=%#*-]+"
# A folder's name may have spaces. One with a dot before them is more likely a file in a sentence.
FOLDER = rf"(?:{NAME}|[\w-]+(?: [\w()-]+){{1,3}})/"
START = r"(?:file://|(?<![\w./<)\]*~+%-]))"
PATH = re.compile(
    # A notebook may show a library's own script, which is full of slashes.
    rf"<script\b.*?</script>|\b[A-Z]:\\(?:[^\\/:\n]+\\)+|{START}(?P<folders>/(?:{FOLDER})+)(?P<name>{NAME})?",
    re.DOTALL,
)
# PyTorch names a trace after its host and process, and the time.
TRACE_HOST = re.compile(r"(?<![\w.-])[\w.-]{1,255}_\d{3,7}(?=\.\d{13,19}\b)")
HOMES = ("home", "Users")

Data = TypeVar("Data")


def home_folder() -> str:
    """The user's own folder, which may lie anywhere and have any name."""
    return os.path.expanduser("~")  # noqa: PTH111 (Path.home may raise)


def without_paths(data: Data) -> Data:
    """A text, or lists and dicts of them, with each absolute path cut down to its last name."""
    value: Any = data
    if isinstance(data, dict):
        value = {without_paths(key): without_paths(item) for key, item in data.items()}
    elif isinstance(data, list | tuple):
        value = [without_paths(item) for item in data]
    elif isinstance(data, str) and ("/" in data or "\\" in data):
        home = home_folder().rstrip("/")
        text = re.sub(rf"{START}{re.escape(home)}(?![\w-])", "/home/~", data) if home else data
        value = PATH.sub(_last_name, text)
    if isinstance(value, str) and ".pt.trace" in value:
        value = TRACE_HOST.sub("trace", value)
    return value


def _last_name(found: re.Match[str]) -> str:
    if not found["folders"]:
        return found[0] if found[0].startswith("<") else ""
    *folders, name = (found["folders"] + (found["name"] or "")).strip("/").split("/")
    root = [*folders, name][0]
    if root in HOMES:
        return name if len(folders) > 1 else "~"
    # A route such as /api/users, or an ONNX node such as /encoder/MatMul, is a name and no file.
    is_file = re.search(r"\.[a-z]{1,7}\.?$", name) or os.path.isdir(f"/{root}")  # noqa: PTH112 (it never raises)
    return name if is_file else found[0]
