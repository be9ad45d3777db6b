"""A float32 matrix product for the network's small shapes, compiled for the CPU that it runs on.

It is here for speed: these products are most of a training step. OpenBLAS picks its kernels by the CPU's
model, which many virtual machines hide, and `np.dot` then takes 2 to 4 times as long on these shapes. Where
OpenBLAS does know the CPU, it takes 1 to 1.4 times as long.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils, codegen, config
from numba.extending import intrinsic

_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
# A block of the result is held in vector registers: 16 of AVX-512's 32, and otherwise 12 of 16.
_ROWS, _LANES = (8, 16) if "+avx512f" in _FEATURES else (6, 8) if "+avx" in _FEATURES else (6, 4)
_COLUMNS = 2 * _LANES
_DEPTH = 256  # the rows of `b` that stay in the cache while `a` passes


def empty(*shape: int) -> np.ndarray:
    """Aligned to a cache line, which NumPy's arrays are not: a vector that straddles two is slow to move."""
    size = math.prod(shape)
    spare = np.empty(size + 16, np.float32)
    first = -spare.__array_interface__["data"][0] % 64 // 4
    return spare[first : first + size].reshape(shape)


def aligned(array: np.ndarray) -> np.ndarray:
    copy = empty(*array.shape)
    copy[:] = array
    return copy


def product(a: np.ndarray, b: np.ndarray, bias: np.ndarray | None = None) -> np.ndarray:
    """`a @ b + bias`."""
    out = empty(len(a), b.shape[1])
    start = np.zeros(b.shape[1], np.float32) if bias is None else bias
    multiply(np.ascontiguousarray(a), False, aligned(b), start[None], out)
    return out


@njit(cache=True, nogil=True)
def multiply(a: np.ndarray, transpose: bool, b: np.ndarray, start: np.ndarray, out: np.ndarray) -> None:
    """`out = start + a @ b`, or with `a.T`. All are contiguous; `start` is one row, or `out` itself."""
    rows, columns = out.shape
    row_step, depth_step = (1, a.shape[1]) if transpose else (a.shape[1], 1)
    if a.size != rows * len(b) or b.shape[1] != columns or start.shape[1] != columns:
        raise ValueError("the shapes do not make a product")
    for k in range(0, len(b), _DEPTH):
        before, before_step = (out, columns) if k else (start, columns * (len(start) > 1))
        for i in range(0, rows, _ROWS):
            for j in range(0, columns, _COLUMNS):
                places = (
                    (a.ctypes.data + 4 * (i * row_step + k * depth_step), row_step, depth_step),
                    (b.ctypes.data + 4 * (k * columns + j), columns, 1),
                    (before.ctypes.data + 4 * (i * before_step + j), before_step, 1),
                    (out.ctypes.data + 4 * (i * columns + j), columns, 1),
                )
                size = (rows - i, columns - j, min(_DEPTH, len(b) - k))
                if j + _COLUMNS <= columns:
                    _whole_block(places, size)
                else:
                    _edge_block(places, size)


def _block(at_edge: bool) -> Any:
    """The inner kernel in LLVM's portable vectors. Spare rows repeat the last; spare lanes are masked."""

    def generate(context: Any, build: Any, signature: Any, arguments: Any) -> None:
        number, word, index = ir.FloatType(), ir.IntType(32), ir.IntType(64)
        vector = ir.VectorType(number, _LANES)
        a, b, before, out = (
            cgutils.unpack_tuple(build, each) for each in cgutils.unpack_tuple(build, arguments[0])
        )
        rows, columns, depth = cgutils.unpack_tuple(build, arguments[1])

        def call(name: str, result: Any, *given: Any) -> Any:
            kind = ir.FunctionType(result, [each.type for each in given])
            return build.call(cgutils.get_or_insert_function(build.module, kind, name), given)

        def spread(value: Any) -> Any:
            one = build.insert_element(ir.VectorType(value.type, _LANES)(None), value, word(0))
            return build.shuffle_vector(one, one, ir.VectorType(word, _LANES)(None))

        def address(place: Any, row: Any, column: Any) -> Any:
            offset = build.add(build.mul(row, place[1]), build.mul(column, place[2]))
            return build.gep(build.inttoptr(place[0], number.as_pointer()), [offset])

        def lanes(place: Any, row: Any, half: int) -> tuple[Any, Any]:
            own = ir.VectorType(word, _LANES)(list(range(half * _LANES, (half + 1) * _LANES)))
            inside = build.icmp_signed(
                "<", own, spread(build.trunc(columns, word) if at_edge else word(_COLUMNS))
            )
            return build.bitcast(address(place, row, index(half * _LANES)), vector.as_pointer()), inside

        def load(place: Any, row: Any, half: int) -> Any:
            pointer, inside = lanes(place, row, half)
            return call(f"llvm.masked.load.v{_LANES}f32.p0", vector, pointer, word(4), inside, vector(None))

        own_rows = [call("llvm.smin.i64", index, index(i), build.sub(rows, index(1))) for i in range(_ROWS)]
        totals = [
            [cgutils.alloca_once_value(build, load(before, row, half)) for half in (0, 1)] for row in own_rows
        ]
        with cgutils.for_range(build, depth) as loop:
            right = [load(b, loop.index, half) for half in (0, 1)]
            for row, halves in zip(own_rows, totals, strict=True):
                left = spread(build.load(address(a, row, loop.index)))
                for total, other in zip(halves, right, strict=True):
                    build.store(
                        call(f"llvm.fmuladd.v{_LANES}f32", vector, left, other, build.load(total)), total
                    )
        for row, halves in zip(own_rows, totals, strict=True):
            for half, total in enumerate(halves):
                pointer, inside = lanes(out, row, half)
                call(
                    f"llvm.masked.store.v{_LANES}f32.p0",
                    ir.VoidType(),
                    build.load(total),
                    pointer,
                    word(4),
                    inside,
                )

    # Each place is an address, then the steps in floats between rows and between columns.
    three = types.UniTuple(types.int64, 3)
    return intrinsic(lambda _, places, size: (types.void(types.UniTuple(three, 4), three), generate))


_whole_block, _edge_block = _block(at_edge=False), _block(at_edge=True)
