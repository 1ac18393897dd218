"""Reverse-mode differentiation of Python functions that call kernels.

The function runs on real streams, and each operation that depends on an argument becomes a step on
a tape. The way back takes the steps in reverse. It keeps each cotangent in a buffer that is laid
out like the stream's own memory, so views need no rules.

From the outside in:

    transforms, runs, arguments   The public functions, and one run of the user's.
    numbers, stand_ins, originals What takes the place of floats, NumPy's scalars and arrays.
    reach                         The arrays that the function has names for.
    hooks, sites, conversions     From the extension's report of a call to an operation.
    calls, copies, library        The operations: kernel calls, assignments, and rules for ps.lib.
    recording, tape               Running an operation and noting its step, and taking that back.
    adjoints, folds, initials     The arguments of an adjoint, and the rules of reductions.
    crowds                        Sums in double, for gathers that many instances read.
    kept, checkpoints             The values that the way back reads: saved, or computed again.
    memory, mirrors, cotangents   What is known of a stream's memory, and buffers that are like it.
"""
