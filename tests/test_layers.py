"""Imports point down only."""

import re
from pathlib import Path

SOURCE = Path(__file__).parents[1] / "sparsekit"
LAYERS = [
    ["_kernels"],
    ["_core"],
    ["_engine"],
    ["_tensor"],
    ["_segment", "_scatter"],
    ["_accumulate", "_functional", "_io"],
    ["_gradients"],
    ["dask", "torch"],
]
HEIGHTS = {package: height for height, layer in enumerate(LAYERS) for package in layer}
PUBLIC = len(LAYERS) - 2  # only the bridges may import the package itself


def test_every_package_has_a_layer():
    assert {path.parent.name for path in SOURCE.glob("*/__init__.py")} == set(HEIGHTS)


def test_no_package_imports_from_its_own_layer_or_above():
    faults = [
        (path.relative_to(SOURCE), imported)
        for package, height in HEIGHTS.items()
        for path in (SOURCE / package).glob("*.py")
        for imported in re.findall(r"^ *(?:from|import) sparsekit\.?(\w*)", path.read_text(), re.M)
        if imported != package and HEIGHTS.get(imported, PUBLIC) >= height
    ]
    assert not faults
