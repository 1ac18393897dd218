"""A pytest plugin for runs under Oclgrind, which only prints its findings: here they fail the test.

`make simulate` loads it. A test that outgrows MEMORY_LIMIT would take too long, and stops there.
"""

import re

import pytest

import pystream as ps
from pystream._blocks import chunked

MEMORY_LIMIT = 1 << 18
COMPILER_CHATTER = re.compile(r"\d+ warnings? generated\.\n")


def pytest_sessionstart(session):
    if ps.device().kind != "simulator" or session.config.option.capture != "fd":
        raise pytest.UsageError("run pytest under oclgrind, and leave its output captured")
    ps.device().memory_limit = MEMORY_LIMIT
    chunked.run_plain_call = lambda description: NotImplemented  # Plain calls stay whole.


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    try:
        return (yield)
    except ps.OutOfMemoryError:
        pytest.skip("the rest of it is too large for a simulator")
    finally:
        ps.sync()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    findings = COMPILER_CHATTER.sub("", report.capstderr)
    if report.when == "call" and findings and not report.failed:
        report.outcome, report.longrepr = "failed", "the simulator found a fault"
    return report
