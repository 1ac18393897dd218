"""The elementwise ufuncs that docs/arithmetic.md says run on a device."""

import re
from pathlib import Path

import numpy as np

_PAGE = (Path(__file__).resolve().parent.parent / "docs" / "arithmetic.md").read_text("utf-8")
_TABLE = _PAGE[_PAGE.index("| Their ufuncs |") : _PAGE.index("| Functions |")]
_NAMES = set(" ".join(re.findall("`(.*?)`", _TABLE)).split())
_NAMES |= {f"arc{name}" for name in _NAMES if re.fullmatch("(sin|cos|tan)h?", name)}

# divmod and matmul are made of other operations, and have tests of their own.
UFUNCS = [getattr(np, name) for name in sorted(_NAMES - {"arc", "divmod", "matmul"})]
