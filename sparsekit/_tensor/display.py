"""Show a tensor as text, and as a table with a picture in notebooks."""

import numpy as np

from sparsekit._core.typing import Array
from sparsekit._engine import indexes
from sparsekit._engine.groups import Groups
from sparsekit._engine.reducing import count
from sparsekit._tensor.pattern import Pattern
from sparsekit._tensor.storage import Storage

_N_SHOWN = 5
_MAX_BINS = 64  # of the picture, along each side
_MAX_PIXELS, _MIN_PIXELS = 160, 24
_BLUE = (31, 119, 180)  # which shows on light and dark pages


def _first_coordinates(pattern: Pattern, axis: int) -> Array:
    if axis != pattern.major:
        return pattern.column(axis)[:_N_SHOWN]
    offsets = pattern.axes[axis].layout()[0]
    return offsets.searchsorted(np.arange(_N_SHOWN), "right") - 1


def _first_entries(tensor: Storage) -> list[str]:
    coords = [_first_coordinates(tensor._pattern, axis).tolist() for axis in range(tensor.ndim)]
    entries = [
        f"{tuple([column[i] for column in coords])}: {value!s:.40}"
        for i, value in enumerate(tensor._values[:_N_SHOWN])
    ]
    return entries + ["..."] * (tensor.nnz > _N_SHOWN)


def as_text(self: Storage) -> str:
    return (
        f"SparseTensor(shape={self.shape}, dtype={self.dtype}, nnz={self.nnz}, "
        f"entries={{{', '.join(_first_entries(self))}}})"
    )


def _entries_per_bin(pattern: Pattern) -> Array:
    """Count the entries in a small grid over the last two axes."""
    coords, shape = [], []
    for axis in range(len(pattern.shape))[-2:]:
        width = -(-pattern.shape[axis] // _MAX_BINS)
        coords.append(pattern.column(axis) // width)
        shape.append(-(-pattern.shape[axis] // width))
    cells = Groups(indexes.cell_index(coords, tuple(shape), pattern.nnz))
    return count(cells).reshape(-1, shape[-1])


def _png(opacities: Array) -> bytes:
    """Encode a blue picture."""
    import struct
    import zlib

    height, width = opacities.shape
    pixels = np.dstack([*[np.full_like(opacities, level) for level in _BLUE], opacities])
    rows = np.pad(pixels.reshape(height, -1), [(0, 0), (1, 0)])  # each begins with "no filter"
    chunks = [
        b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 6, 0, 0, 0),
        b"IDAT" + zlib.compress(rows.tobytes()),
        b"IEND",
    ]
    framed = [struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks]
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def _picture(tensor: Storage) -> str:
    import base64

    counts = _entries_per_bin(tensor._pattern)
    shades = 64 + 191 * counts / max(counts.max(), 1)  # a lone entry must still show
    image = base64.b64encode(_png(np.where(counts, shades, 0).astype(np.uint8))).decode()
    sides = (1, *tensor.shape)[-2:]
    height, width = [max(_MAX_PIXELS * n // max(sides), _MIN_PIXELS) for n in sides]
    axes = " along the last two axes" * (tensor.ndim > 2)
    return (
        f'<img src="data:image/png;base64,{image}" width="{width}" height="{height}" '
        f'alt="Where the entries lie{axes}" title="Where the entries lie{axes}" '
        f'style="width:{width}px;height:{height}px;flex:none;image-rendering:pixelated;'
        'border:1px solid rgba(128,128,128,0.5)">'
    )


def as_html(self: Storage) -> str:
    import html

    facts = {
        "shape": self.shape,
        "dtype": self.dtype,
        "nnz": f"{self.nnz:,}",
        "density": f"{self.nnz / (self.size or 1):.3g}",
        "bytes": f"{self.nbytes:,}",
        "entries": "\n".join(_first_entries(self)),
    }
    cell = 'style="text-align:left;vertical-align:top;white-space:pre;padding:2px 8px"'
    rows = [
        f"<tr><th {cell}>{name}</th><td {cell}>{html.escape(str(fact))}</td></tr>"
        for name, fact in facts.items()
    ]
    return (
        '<div style="display:flex;flex-wrap:wrap;gap:16px;align-items:flex-start"><table>'
        f'<thead><tr><th colspan="2" {cell}>SparseTensor</th></tr></thead>'
        f"<tbody>{''.join(rows)}</tbody></table>"
        f"{_picture(self) if self.ndim and self.size else ''}</div>"
    )
