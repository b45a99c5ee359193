"""Each folder includes only its own headers and those of the layers above it in the table of
docs/architecture.md. Only one header asks which processor it is compiled for."""

import re

import pytest
from harness import ROOT

LAYERS = re.findall(r"^\| `([a-z/]+/)` \|", (ROOT / "docs/architecture.md").read_text(), re.M)
PUBLIC_HEADER = "collector/pprofd.h"


def layer_of(path):
    return next((layer for layer in LAYERS if path.startswith(layer)), None)


def sources(folder):
    return [path for path in (ROOT / folder).rglob("*.[ch]") if ".pb-c." not in path.name]


def includes(path):
    text = path.read_text()
    return re.findall(r'^#\s*include "(.*)"', text, re.M) + [
        f"collector/{layer}/{name}"
        for layer, name in re.findall(r"^#\s*include ARCH_HEADER\((.*), (.*)\)", text, re.M)]


def test_every_source_is_in_a_layer():
    paths = {str(path.relative_to(ROOT))
             for folder in ("collector", "proto", "web", "daemon") for path in sources(folder)}
    assert {path for path in paths if not layer_of(path)} == {PUBLIC_HEADER}


@pytest.mark.parametrize("layer", LAYERS)
def test_layer_uses_only_those_above_it(layer):
    allowed = LAYERS[:LAYERS.index(layer) + 1]
    assert sources(layer)
    assert [f"{path.relative_to(ROOT)} includes {header}" for path in sources(layer)
            for header in includes(path)
            if header != PUBLIC_HEADER and layer_of(header) not in allowed] == []


def test_only_one_header_asks_for_the_processor():
    macros = re.compile(r"\b__(x86_64|amd64|i386|aarch64|arm|LP64|ILP32|SIZEOF_(POINTER|LONG))__\b"
                        r"|\b(_LP64|__WORDSIZE|__TIMESIZE)\b")
    assert [str(path.relative_to(ROOT))
            for folder in ("collector", "proto", "web", "daemon") for path in sources(folder)
            if macros.search(path.read_text())] == ["collector/base/arch.h"]
