"""Reverse-mode differentiation of Python functions that call kernels.

The function runs on real streams, and `hooks` hears of all that it does with them. What depends on
an argument becomes a step on a `tape`. The way back takes the steps in reverse, and keeps each
cotangent in a buffer that is laid out like the stream's own, so views need no rules.
"""
