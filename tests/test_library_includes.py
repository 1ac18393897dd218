"""The shipped files, included from a user's source."""

import pytest

import pystream as ps
from pystream._language.shipped import KERNELS

BEHIND_LIB = [
    path.name for path in sorted(KERNELS.glob("*.br")) if "#pragma once" in path.read_text()
]
INCLUDES = "".join(f'#include "{name}"\n' for name in BEHIND_LIB)
ORDINARY_MACROS = "T N ELEMENT INDEX RESULT SAMPLE REAL COMPLEX RANK TILE EDGE WEIGHT BORDER SHARE"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", sorted(path.name for path in KERNELS.glob("*.br")))
def test_each_file_stands_alone(name):
    module = ps.compile(f'#include "{name}"\nkernel void mine(out int r<>) {{ r = 4; }}')
    assert "mine" in module.kernels


@pytest.mark.filterwarnings("error")
def test_the_whole_library_leaves_ordinary_names_to_the_user():
    macros = "".join(f"#define {name} 3\n" for name in ORDINARY_MACROS.split())
    module = ps.compile(f"""
        {macros}{INCLUDES * 2}
        float uniform_float(float x) {{ return x; }}
        kernel void mine(float image[][], out float r<>) {{
            Random state = random_start(1, position());
            r = bilinear(image, float2(uniform_float(SAMPLE), random_normal(state)));
        }}
    """)
    assert {"mine", "sum_of", "matmul", "move_tiles"} <= module.kernels.keys()


def test_a_users_own_file_hides_a_shipped_one_from_the_user_alone(tmp_path):
    (tmp_path / "types.br").write_text("kernel void mine(out int r<>) { r = 4; }")
    module = ps.compile('#include "types.br"\n#include "matmul.br"', include_dirs=tmp_path)
    assert {"mine", "matmul"} <= module.kernels.keys()
