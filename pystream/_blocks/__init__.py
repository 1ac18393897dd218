"""Calls that run one block of their domain at a time.

`call`, `plan` and `merges` are the planner. `chunked` runs a plan on this machine's devices, with
`rows` to choose the cuts and `workers` to run them. pystream.dask turns a plan into tasks.
"""
