"""The native device's maths, from the system's vector library and without it."""

import shutil

import pytest
from processes import TESTS, run_python, wrap_compiler


def check(name, compiler):
    script = f"sys.path.insert(0, {str(TESTS)!r}); import accuracy; accuracy.check_native({name!r})"
    run_python(script, PYSTREAM_DEVICE="native", PYSTREAM_CLANG=compiler)


@pytest.mark.parametrize("name", ["float", "double"])
@pytest.mark.parametrize("options", ["", "-UHAS_VECTOR_MATH"], ids=["library", "fallback"])
def test_within_bounds_and_the_same_in_any_lane_or_schedule(tmp_path, name, options):
    check(name, wrap_compiler(tmp_path / "clang", options=options))


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("clang"), reason="needs a clang of the system's")
@pytest.mark.parametrize("name", ["float", "double"])
def test_with_the_systems_clang(name):
    check(name, "clang")
