"""Reverse-mode differentiation of Python functions that call kernels.

The function runs on real streams, and `hooks` hears of all that it does with them. `recording`
makes a step on a `tape` of each operation that depends on an argument: one of `calls` or of
`copies`. The way back takes the steps in reverse. It keeps each cotangent in one of the `mirrors`,
which is laid out like the stream's own memory, so views need no rules.
"""
