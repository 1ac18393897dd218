"""The `shim` fixture: the environment that makes drivers/shim.c a child process's only driver."""

import pytest
from processes import build_shim


@pytest.fixture(scope="session")
def shim(tmp_path_factory):
    return build_shim(tmp_path_factory.mktemp("shim") / "libnvidia-opencl.so.1")
