"""Switches the schedule that the device's launches get."""

import contextlib

import pystream as ps


@contextlib.contextmanager
def scheduled(name):
    """The device keeps its own for "plain", which a module gets from optimize=False."""
    device = ps.device()
    usual = device._schedule
    device._schedule = usual if name == "plain" else name
    try:
        yield
    finally:
        device._schedule = usual
