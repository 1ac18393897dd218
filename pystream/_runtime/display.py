"""The text and HTML forms of streams, devices, kernels and modules, and a kernel's help.

The extension's types call these functions by name. HTML is styled inline, in colours that suit
light and dark pages, since notebook viewers drop style sheets.
"""

from __future__ import annotations

import inspect
import keyword
import re
import textwrap
from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pystream._core import Device, FreedError, Kernel, Stream, _without_note
from pystream._language.module import Module
from pystream._language.templates import KernelTemplate

# Past either, no part of a stream is read, so that showing one never waits for the device.
_MOST_ELEMENTS = 256
_MOST_BYTES = 4096

_CALL_OPTIONS = ("domain", "resize", "axis", "keepdims", "initial")
_OPTIONAL_ROLES = ("output", "accumulator", "vout")
_ROLES = {
    "constant": "one value for the whole call",
    "input": "input, an element at each position",
    "output": "output, allocated if left out",
    "gather": "input, read at any index",
    "scatter": "output, written at any index; must be passed",
    "accumulator": "result of the reduction",
    "vout": "output of variable length, always allocated",
}
_TOKEN_STYLES = {
    "Comment.Preproc": "color:#a8761f",
    "Comment": "color:#7d8590;font-style:italic",
    "Keyword.Type": "color:#2a9187",
    "Keyword": "color:#a45bd6;font-weight:bold",
    "Literal": "color:#c9652a",
    "Name.Builtin": "color:#3b82d9",
    "Name.Constant": "color:#c9652a",
}
_COMMENT = re.compile(r"//[/!]*(?P<line>.*)|/\*[*!]*?(?!\*[^/])(?P<block>[\s\S]*?)\*+/")


def _size_text(nbytes: int) -> str:
    for shift, unit in ((40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")):
        if nbytes >> shift:
            return f"{nbytes / (1 << shift):.1f} {unit}"
    return f"{nbytes} byte{'' if nbytes == 1 else 's'}"


def _code(text: object) -> str:
    return f"<code>{escape(str(text))}</code>"


def _preformatted(markup: str) -> str:
    return f'<pre style="margin:0.4em 0;line-height:1.3;white-space:pre-wrap">{markup}</pre>'


def _table(rows: Iterable[Sequence[str]]) -> str:
    """The cells are markup already."""
    cell = '<td style="text-align:left;vertical-align:top">{}</td>'
    body = "".join(f"<tr>{''.join(map(cell.format, row))}</tr>" for row in rows)
    return f'<table style="margin:0.4em 0;table-layout:auto">{body}</table>' if body else ""


def _card(kind: str, summary: str, *parts: str) -> str:
    return f"<div><div><strong>{kind}</strong> {summary}</div>{''.join(parts)}</div>"


def _small_values(stream: Stream) -> NDArray[Any] | None:
    """A kernel's pending error is left to rise: it is raised once, so this must not swallow it."""
    try:
        if stream.freed or not 0 < stream.size <= _MOST_ELEMENTS or stream.nbytes > _MOST_BYTES:
            return None
        return _without_note(stream).numpy()
    except FreedError:  # By another thread, just now.
        return None


def _corners(stream: Stream, edge: int, axis: int = 0) -> NDArray[Any]:
    """What NumPy shows of a large array, and one element for the gap in each axis."""
    if axis == stream.ndim:
        return stream.numpy()
    extent, whole = stream.shape[axis], (slice(None),) * axis
    parts = np.s_[: edge + 1, extent - edge :] if extent > 2 * edge + 1 else np.s_[:,]
    return np.concatenate([_corners(stream[(*whole, p)], edge, axis + 1) for p in parts], axis)


def stream_values(stream: Stream) -> str:
    """As NumPy prints an array. Only the elements that are shown are read."""
    if stream.freed:
        return repr(stream)
    stream, options = _without_note(stream), np.get_printoptions()
    if stream.size <= options["threshold"] or stream.ndim == 0:
        return str(stream.numpy())
    return np.array2string(_corners(stream, options["edgeitems"]), threshold=0)


def stream_text(stream: Stream) -> str:
    values = _small_values(stream)
    return repr(stream) if values is None else f"{stream!r}\n{np.array2string(values)}"


def stream_html(stream: Stream) -> str:
    values = _small_values(stream)
    summary = f"{_code(stream.shape)} {_code(stream.dtype)}"
    if stream.freed:
        return _card("Stream", f"{summary}, <strong>freed</strong>")
    summary += f", {_size_text(stream.nbytes)} on {escape(stream.device.name)}"
    if values is not None:
        return _card("Stream", summary, _preformatted(escape(np.array2string(values))))
    hint = f"<div><em>The values stay on the device;</em> {_code('.numpy()')} <em>copies them.</em>"
    return _card("Stream", summary, f"{hint}</div>" if stream.size else "")


def device_html(device: Device) -> str:
    use = device.memory()
    facts = {
        "Kind": f"{device.kind}, {device.compute_units} compute units",
        "Vendor": device.vendor,
        "Driver": device.driver,
        "Double precision": "yes" if device.supports_double else "no",
        "Memory": f"{_size_text(device.total_memory)}; limit {_size_text(device.memory_limit)}",
        "Streams": f"{use.streams}, in {_size_text(use.live)}; peak {_size_text(use.peak)}",
        "Kept for reuse": _size_text(use.pooled),
    }
    rows = ((name, escape(fact)) for name, fact in facts.items())
    return _card("Device", escape(device.name), _table(rows))


def _block_comment_lines(text: str) -> list[str]:
    first, *rest = text.split("\n")
    if all(line.lstrip().startswith("*") for line in rest if line.strip()):
        rest = [line.lstrip().lstrip("*") for line in rest]
    return [first.strip(), *textwrap.dedent("\n".join(rest)).split("\n")]


def _description(kernel: Kernel | KernelTemplate) -> str:
    """The comment above the kernel, without its markers and its rules of dashes."""
    lines = []
    for match in _COMMENT.finditer(kernel._comment[2]):
        if match["block"] is None:
            lines.append(match["line"].removeprefix(" "))
        else:
            lines += _block_comment_lines(match["block"])
    kept = (line.rstrip() for line in lines if not re.fullmatch(r"\s*[-=*/#~_]{3,}\s*", line))
    return textwrap.dedent("\n".join(kept)).strip("\n")


def _declaration(kernel: Kernel | KernelTemplate) -> str:
    return f"{kernel.name}({', '.join(text for _, text, _ in kernel._parameters)})"


def _place(kernel: Kernel | KernelTemplate) -> str:
    filename, line, _ = kernel._text
    return f"{filename}, line {line}"


def kernel_signature(kernel: Kernel | KernelTemplate) -> inspect.Signature:
    """Each annotation is the parameter's Brook type, and outputs default to None."""
    rows = kernel._parameters
    unnameable = [
        i for i, (name, _, _) in enumerate(rows) if name in _CALL_OPTIONS or keyword.iskeyword(name)
    ]
    by_position = max(unnameable, default=-1) + 1
    parameter = inspect.Parameter
    parameters = [
        parameter(
            name,
            parameter.POSITIONAL_ONLY if i < by_position else parameter.POSITIONAL_OR_KEYWORD,
            default=None if role in _OPTIONAL_ROLES else parameter.empty,
            annotation=re.sub(rf" {name}(?=[<\[]\S*$|$)", "", declaration),
        )
        for i, (name, declaration, role) in enumerate(rows)
    ]
    # Unlike Python, Brook lets an output that may be left out stand before an input.
    return inspect.Signature(parameters, __validate_parameters__=False)


def kernel_doc(kernel: Kernel | KernelTemplate) -> str:
    rows = kernel._parameters
    width = max((len(text) for _, text, _ in rows), default=0)
    listing = "".join(f"\n    {text:<{width}}  {_ROLES[role]}" for _, text, role in rows)
    options = (
        "axis=, keepdims=, initial=, domain= and resize=. For a running total, use .scan()."
        if any(role == "accumulator" for _, _, role in rows)
        else "domain= (the positions to run at) and resize= (stretch inputs to fit)."
    )
    paragraphs = [
        _description(kernel),
        f"Parameters:{listing}" if rows else "",
        f"Call options: {options}",
        f"Defined in {_place(kernel)}.",
    ]
    return "\n\n".join(filter(None, paragraphs))


def _highlighted(source: str) -> str:
    try:
        from pystream._language.lexer import BrookLexer
    except ImportError:  # Pygments is optional.
        return escape(source)
    pieces = []
    for kind, text in BrookLexer(ensurenl=False).get_tokens(source):
        name = ".".join(kind)
        style = next((css for start, css in _TOKEN_STYLES.items() if name.startswith(start)), None)
        pieces.append(f'<span style="{style}">{escape(text)}</span>' if style else escape(text))
    return "".join(pieces)


def _source(kernel: Kernel | KernelTemplate) -> str:
    """The definition, whose first line has lost the margin that the others still have."""
    first, newline, rest = kernel._text[2].partition("\n")
    return (
        first + newline + (textwrap.dedent(rest) if rest.split("\n")[-1].strip() == "}" else rest)
    )


def kernel_html(kernel: Kernel | KernelTemplate) -> str:
    description = _description(kernel)
    return _card(
        "Kernel",
        _code(kernel.name),
        f'<div style="white-space:pre-wrap">{escape(description)}</div>' if description else "",
        _table((_code(text), _ROLES[role]) for _, text, role in kernel._parameters),
        f"<details><summary>Source ({escape(_place(kernel))})</summary>",
        _preformatted(_highlighted(_source(kernel))),
        "</details>",
    )


def _summary(kernel: Kernel | KernelTemplate) -> str:
    return " ".join(_description(kernel).partition("\n\n")[0].split())


def module_doc(module: Module) -> str:
    entries = ['Brook kernels, each reached as m.name or m["name"].']
    for kernel in module.kernels.values():
        summary = textwrap.wrap(_summary(kernel), initial_indent="    ", subsequent_indent="    ")
        entries.append("\n".join([_declaration(kernel), *summary]))
    entries += [f"{name} did not compile:\n{error}" for name, error in module.errors.items()]
    return "\n\n".join(entries)


def module_html(module: Module) -> str:
    kernels = module.kernels.values()
    rows = [(_code(_declaration(kernel)), escape(_summary(kernel))) for kernel in kernels]
    structs = module._translation.structs
    rows += [(_code(f"struct {name}"), _code(module.dtype(name))) for name in structs]
    rows += [(_code(name), _preformatted(escape(str(e)))) for name, e in module.errors.items()]
    return _card(
        "Module", f"of {len(kernels)} kernel{'' if len(kernels) == 1 else 's'}", _table(rows)
    )
