"""The values of a YAML document with their places, so that each error can name its line."""

import difflib
import math
import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import NoReturn

import yaml

from workbench.errors import FormatError
from workbench.units import NS_PER, listed

NUMBER = re.compile(r"([+-]?(?:[0-9][0-9_]*\.?[0-9]*|\.[0-9]+)(?:e[+-]?[0-9]+)?)\s*(%|[nuµμm]?s)?", re.I)


def nearest(word: str, valid: Collection[str]) -> str:
    return difflib.get_close_matches(word.lower(), valid, n=1, cutoff=0)[0]


@dataclass(frozen=True)
class Value:
    """A node as it was typed. Text stays text, so an op named `no` or `1e3` is neither false nor 1000."""

    node: yaml.Node
    file: str
    key: str = "the file"

    @property
    def place(self) -> str:
        return f"{self.file}, line {self.node.start_mark.line + 1}"

    def refuse(self, cause: str) -> NoReturn:
        raise FormatError(f"{self.place}: {cause}")

    def fields(self, valid: Collection[str] | None = None) -> dict[str, "Value"]:
        """The entries of a mapping, whose keys are among `valid` if that is given."""
        if not isinstance(self.node, yaml.MappingNode):
            example = f", such as {listed(valid, 3)}" if valid else ""
            self.refuse(f"{self.key} needs 'key: value' entries{example}.")
        inherited: dict[str, Value] = {}
        own: dict[str, Value] = {}
        for key_node, node in self.node.value:
            key = Value(key_node, self.file, "a key")
            name = key.text()
            if name == "<<":
                for merged in Value(node, self.file, name).items():
                    inherited = merged.fields(valid) | inherited
            elif name in own:
                key.refuse(f"{name!r} is given twice. Keep one.")
            elif valid is not None and name not in valid:
                key.refuse(f"unknown key {name!r}. Did you mean {nearest(name, valid)!r}?")
            else:
                own[name] = Value(node, self.file, repr(name))
        return inherited | own

    def items(self) -> list["Value"]:
        """The items of a list. One value stands for a list of one."""
        if not isinstance(self.node, yaml.SequenceNode):
            return [self]
        if not self.node.value:
            self.refuse(f"{self.key} is an empty list.")
        return [Value(node, self.file, self.key) for node in self.node.value]

    def text(self) -> str:
        if not isinstance(self.node, yaml.ScalarNode) or not self.node.value.strip():
            self.refuse(f"{self.key} needs one value.")
        return self.node.value.strip().encode(errors="replace").decode()

    def choice(self, valid: Collection[str]) -> str:
        word = self.text().lower()
        if word not in valid:
            self.refuse(f"{self.key} cannot be {self.text()!r}. Did you mean {nearest(word, valid)!r}?")
        return word

    def number(self, *, time: bool = False, share: bool = False) -> float:
        """A plain number; with `time` also `3.5 ms` as nanoseconds, and with `share` also `95%`."""
        match = NUMBER.fullmatch(self.text())
        unit = (match[2] or "").lower() if match else None
        scales = {"": 1, **(NS_PER if time else {}), **({"%": 0.01} if share else {})}
        if not match or unit not in scales:
            examples = ["0.03", "3%"] if share else ["2500", "2.5 ms"] if time else ["2500", "2.5"]
            self.refuse(f"{self.key} needs a number such as {' or '.join(examples)}, not {self.text()!r}.")
        # Rounding takes off what binary fractions add: 1.1 us is 1100 ns.
        number = float(f"{float(match[1].replace('_', '')) * scales[unit]:.15g}")
        if not math.isfinite(number):
            self.refuse(f"{self.key} is too large.")
        if share and (number < 0 or (number > 1 and not unit)):
            self.refuse(f"{self.key} is a share: write 3% or 0.03, not {self.text()!r}.")
        return number
