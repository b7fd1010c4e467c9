"""Share paragraphs between the docstrings of a family of functions."""

import textwrap
from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


def with_paragraphs(**paragraphs: str) -> Callable[[Function], Function]:
    """Return a decorator that replaces each docstring line `{name}` with that paragraph."""

    def decorate(function: Function) -> Function:
        lines = []
        for line in (function.__doc__ or "").split("\n"):
            text = line.lstrip()
            if text.startswith("{") and text[1:-1] in paragraphs:
                line = textwrap.indent(paragraphs[text[1:-1]].strip("\n"), line[: -len(text)])
            lines.append(line)
        function.__doc__ = "\n".join(lines)
        return function

    return decorate
