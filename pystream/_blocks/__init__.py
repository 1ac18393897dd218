"""Calls that run on one block of their arrays at a time."""
