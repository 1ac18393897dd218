"""Kernels with no target, to show whether the speed is general. Sizes are for a CPU."""

import pystream as ps
from benchmarks import contestants, row
from benchmarks.problems import main, wider

_GPU_SCALE = 8
_CUDA, _CUPY, _BOTH = ["CUDA C"], ["CuPy"], ["CUDA C", "CuPy"]

# name, title, problem, elements, peers on a GPU (None where the main table has the row)
_ROWS = [
    ("nine-point", "Nine-point stencil", wider.nine_point, 2**24, _CUDA),
    ("seven-point", "Seven-point stencil", wider.seven_point, 2**24, _CUDA),
    ("wave", "Wave equation, float subscripts", wider.wave, 2**23, _CUDA),
    ("blur", "5 x 5 blur in loops", wider.blur, 2**22, _CUDA),
    ("box-blur", "Box blur, radius 3 as an argument", wider.box_blur, 2**22, _CUDA),
    ("fir", "Filter of 32 taps", wider.fir, 2**22, _CUDA),
    ("life", "Game of Life", wider.life, 2**24, _CUDA),
    ("sharpen", "Sharpening RGB", wider.sharpen, 2**22, _CUDA),
    ("grey", "RGB to grey", wider.grey, 2**24, _CUDA),
    ("mix-sound", "Saturating mix", wider.mix_sound, 2**24, _CUDA),
    ("daxpy", "saxpy in doubles", wider.daxpy, 2**23, _BOTH),
    ("unit-vectors", "Normalising `float3`", wider.unit_vectors, 2**22, _CUDA),
    ("piecewise", "Four-way branch", wider.piecewise, 2**22, _CUDA),
    ("strided", "saxpy on `[::2]` views", wider.saxpy_strided, 2**24, _CUPY),
    ("inner", "saxpy on offset views", wider.saxpy_inner, 2**24, _CUPY),
    ("transposed", "saxpy on a `.T` view", wider.saxpy_transposed, 2**23, _CUPY),
    ("broadcast", "Broadcasting a row and a column", wider.standardize, 2**24, _CUPY),
    ("transpose", "Transpose by a gather", wider.transpose, 2**24, _BOTH),
    ("take", "Random gather", wider.take, 2**23, _BOTH),
    ("turn", "Bilinear rotation", wider.turn, 2**22, _CUDA),
    ("matvec", "Matrix times vector in a loop", wider.matvec, 2**24, _BOTH),
    ("nearest", "Nearest of 32 centres", wider.nearest, 2**20, _CUDA),
    ("collatz", "Collatz steps", wider.collatz, 2**18, _CUDA),
    ("matmul", "Triple-loop matmul", main.matmul, 768**2, None),
    ("row-loop", "Loop over each row", main.row_loop, 2**24, None),
    ("matvec-fold", "Matrix times vector as a reduction", wider.matvec_fold, 2**24, _CUPY),
    ("dot", "Dot product", wider.dot_doubles, 2**23, _CUPY),
    ("max-int16", "Maximum", wider.largest_short, 2**25, _CUPY),
    ("moments", "Sum and sum of squares", wider.moments, 2**24, _CUPY),
    ("last-nonzero", "Last non-zero element", main.last_nonzero, 2**24, None),
    ("sum-columns", "Sum of each column", main.column_sums, 2**24, None),
    ("sum-rows", "Sum of each row", main.row_sums, 2**24, None),
    ("sum-short-rows", "Sum of each short row", wider.short_row_sums, 2**24, _CUPY),
    ("sum-few-columns", "Sum of each of few columns", wider.narrow_column_sums, 2**24, _CUPY),
    ("sum-middle", "Sum along a middle axis", wider.middle_sums, 2**24, _CUPY),
    ("histogram-uint8", "Histogram of bytes", wider.byte_histogram, 2**24, _BOTH),
    ("add-at", "Float `+=` into 65,536 bins", main.add_at, 2**23, None),
    ("scan", "Scan", main.scan, 2**24, None),
    ("scan-rows", "Scan of each row", wider.running_rows, 2**24, _CUPY),
    ("scan-columns", "Scan of each column", wider.running_columns, 2**24, _CUPY),
    ("filter", "Keeping positives by `vout`", main.positives, 2**24, None),
]
_USES_BLAS = {"matmul", "matvec", "matvec-fold"}


def _size(trial, size):
    return trial.size(cpu=size, gpu=size * _GPU_SCALE)


def _add(name, title, problem, size, gpu_peers):
    peers = {"cpu": ["Numba", "NumPy"] if name in _USES_BLAS else ["Numba"], "gpu": gpu_peers}

    @row(name, title, group="wider", **{kind: None for kind in peers if peers[kind]})
    def set_up(trial):
        contestants.enter(trial, problem(_size(trial, size)), ["pystream", *peers[trial.kind]])


for _details in _ROWS:
    _add(*_details)


@row("particles", "Step of a struct stream", group="wider", gpu=None, cpu=None)
def particles(trial):
    problem = wider.move(_size(trial, 2**21))

    @trial.contestant("pystream")
    def on_structs():
        move, dt = contestants.find("pystream").move, problem.constants[0]
        records = problem.inputs[0].view([("position", "f4", 3), ("velocity", "f4", 3)])
        before = ps.stream(records[:, 0])
        after = move(dt, before)
        problem.check([after.numpy().view("f4")[problem.sample]])
        return lambda: move(dt, before, after)

    contestants.enter(trial, problem, _CUDA if trial.kind == "gpu" else ["Numba"])
