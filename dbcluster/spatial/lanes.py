"""Vector primitives over a tree node's 16 children, in portable LLVM IR.

A tree stores its children's positions as `lanes[node, dimension, lane]`, so that one load serves all 16.
Empty lanes hold infinity. A child is a node's number, or `~point` for a point at the bottom.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from dbcluster.arrays import Floats, Ints
from dbcluster.jit import inlined, primitive

LANES = 16
ALL_LANES = (1 << LANES) - 1
TILE = 4  # queries that share each load of a node
BLOCK = 256  # queries that descend together
FARTHEST = 1e15  # positions are clamped to this, so that their squares fit float32

# Indexing with an unsigned number spares numba's check for negative indices.
unsigned: Any = np.uint64

_I32, _I64 = ir.IntType(32), ir.IntType(64)


def empty_lanes(nodes: int, dimensions: int, dtype: Any) -> Floats:
    """Unset lanes that start on a cache line. Pages that are never written take no memory."""
    size = nodes * dimensions * LANES * np.dtype(dtype).itemsize
    raw = np.empty(size + 64, np.uint8)
    return raw[-raw.ctypes.data % 64 :][:size].view(dtype).reshape(nodes, dimensions, LANES)


def as_lanes(points: Floats, dtype: Any) -> Floats:
    """The points in their order, 16 to a node."""
    padded = np.full((-(-len(points) // LANES) * LANES, points.shape[1]), np.inf, dtype)
    padded[: len(points)] = points
    lanes = empty_lanes(len(padded) // LANES, points.shape[1], dtype)
    lanes[:] = padded.reshape(-1, LANES, points.shape[1]).transpose(0, 2, 1)
    return lanes


class _Emitter:
    """Builds the IR that the primitives share. Their first arguments are (lanes, node, queries)."""

    def __init__(self, context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        self.builder = builder
        self.values = [
            context.make_array(kind)(context, builder, value)
            if isinstance(kind, types.Array)
            else context.cast(builder, value, kind, types.int64)
            for kind, value in zip(signature.args, arguments, strict=True)
        ]
        lanes, self.node, self.queries = self.values[:3]
        self.bits = signature.args[0].dtype.bitwidth
        self.floats = ir.VectorType(context.get_value_type(signature.args[0].dtype), LANES)
        self.dimensions = builder.extract_value(self.queries.shape, 1)
        self.lanes = lanes

    def item(self, array: Any, index: Any) -> Any:
        return self.builder.load(self.builder.gep(array.data, [index]))

    def vector(self, array: Any, index: Any) -> Any:
        vectors = self.builder.bitcast(array.data, self.floats.as_pointer())
        return self.builder.load(self.builder.gep(vectors, [index]), align=4)

    def splat(self, value: Any) -> Any:
        zeros = ir.VectorType(value.type, LANES)(None)
        first = self.builder.insert_element(zeros, value, _I32(0))
        return self.builder.shuffle_vector(first, zeros, ir.VectorType(_I32, LANES)(None))

    def minimum(self, integers: Any) -> Any:
        """Without sign. The bits of floats that are not negative have the floats' order."""
        kind = ir.FunctionType(integers.type.element, [integers.type])
        name = f"llvm.vector.reduce.umin.v{LANES}i{self.bits}"
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, kind, name), [integers])

    def squared_distances(self, rows: list[Any], sums_in_all: int = TILE) -> list[Any]:
        """For each query row, its squared distances to the node's lanes."""
        b = self.builder
        chains = sums_in_all // len(rows)  # independent sums keep the multiply-add units busy
        sums = [[cgutils.alloca_once_value(b, self.floats(None)) for _ in range(chains)] for _ in rows]
        first, starts = b.mul(self.node, self.dimensions), [b.mul(row, self.dimensions) for row in rows]

        def add(dimension: Any, chain: int) -> None:
            lanes = self.vector(self.lanes, b.add(first, dimension))
            for start, totals in zip(starts, sums, strict=True):
                gap = b.fsub(lanes, self.splat(self.item(self.queries, b.add(start, dimension))))
                square = b.fmul(gap, gap, flags=["contract"])
                b.store(b.fadd(b.load(totals[chain]), square, flags=["contract"]), totals[chain])

        whole = b.and_(self.dimensions, _I64(-chains))
        # A step that LLVM cannot foresee keeps it from unrolling the loop, which would spill registers.
        step = b.mul(b.udiv(self.queries.itemsize, _I64(self.bits // 8)), _I64(chains))
        with cgutils.for_range_slice(b, _I64(0), whole, step) as (dimension, _):
            for chain in range(chains):
                add(b.add(dimension, _I64(chain)), chain)
        with cgutils.for_range_slice(b, whole, self.dimensions, _I64(1)) as (dimension, _):
            add(dimension, 0)
        results = []
        for totals in sums:
            total = b.load(totals[0])
            for other in totals[1:]:
                total = b.fadd(total, b.load(other))
            results.append(total)
        return results


def _alike(*arrays: Any) -> bool:
    return all(array.dtype == arrays[0].dtype and array.layout == "C" for array in arrays)


@primitive
def nearest_lane(typing_context: Any, lanes: Any, node: Any, queries: Any, row: Any, allowed: Any) -> Any:
    """(squared distance, lane) of the lane nearest to queries[row], among the bits set in `allowed`.

    The lane's number replaces the distance's four lowest bits, so one integer minimum finds both.
    """

    def generate(context: Any, b: Any, signature: Any, arguments: Any) -> Any:
        emit = _Emitter(context, b, signature, arguments)
        integer = ir.IntType(emit.bits)
        integers = ir.VectorType(integer, LANES)
        distances = b.bitcast(emit.squared_distances([emit.values[3]])[0], integers)
        chosen = b.bitcast(b.trunc(emit.values[4], ir.IntType(LANES)), ir.VectorType(ir.IntType(1), LANES))
        keys = b.or_(b.and_(distances, integers([-LANES] * LANES)), integers(list(range(LANES))))
        key = emit.minimum(b.select(chosen, keys, integers([-1] * LANES)))
        distance = b.bitcast(b.and_(key, integer(-LANES)), emit.floats.element)
        lane = b.zext(b.and_(key, integer(LANES - 1)), _I64)
        return context.make_tuple(b, signature.return_type, [distance, lane])

    if _alike(lanes, queries):
        return types.Tuple((lanes.dtype, types.uint64))(lanes, node, queries, row, allowed), generate
    return None


@primitive
def lanes_within(
    typing_context: Any, lanes: Any, node: Any, queries: Any, rows: Any, at: Any, reach: Any, radius: Any
) -> Any:
    """Bit 16 t + j says that query rows[at + t] is within its reach, plus radius[node, j], of lane j."""

    def generate(context: Any, b: Any, signature: Any, arguments: Any) -> Any:
        emit = _Emitter(context, b, signature, arguments)
        rows, at, reach, radius = emit.values[3:]
        tile = [b.sext(emit.item(rows, b.add(at, _I64(t))), _I64) for t in range(TILE)]
        bits = _I64(0)
        for t, distances in enumerate(emit.squared_distances(tile)):
            limit = b.fadd(emit.splat(emit.item(reach, tile[t])), emit.vector(radius, emit.node))
            near = b.bitcast(b.fcmp_ordered("<=", distances, b.fmul(limit, limit)), ir.IntType(LANES))
            bits = b.or_(bits, b.shl(b.zext(near, _I64), _I64(LANES * t)))
        return bits

    if _alike(lanes, queries, reach, radius):
        return types.uint64(lanes, node, queries, rows, at, reach, radius), generate
    return None


@primitive
def _nearest_two(
    typing_context: Any, lanes: Any, nodes: Any, queries: Any, row: Any, stop: Any, squared: Any, found: Any
) -> Any:
    """`scan` for the TILE queries from `row` on. Those from `stop` on repeat the last one."""

    def generate(context: Any, b: Any, signature: Any, arguments: Any) -> Any:
        emit = _Emitter(context, b, signature, arguments)
        row, stop, squared, found = emit.values[3:]
        integers = ir.VectorType(ir.IntType(emit.bits), LANES)
        one_register = emit.bits == 32 and "+avx512f" in context.codegen().magic_tuple()[2]  # for 16 lanes
        none, last = integers([-1] * LANES), b.sub(stop, _I64(1))

        def least(one: Any, other: Any) -> Any:
            return b.select(b.icmp_unsigned("<", one, other), one, other)

        tile = [least(b.add(row, _I64(t)), last) for t in range(TILE)]
        kept = [[cgutils.alloca_once_value(b, none) for _ in range(3)] for _ in tile]  # lane by lane
        numbers = cgutils.alloca_once_value(b, integers(list(range(LANES))))
        with cgutils.for_range(b, emit.node) as loop:
            emit.node, number = loop.index, b.load(numbers)
            of_tile = emit.squared_distances(tile, 2 * TILE if one_register else TILE)
            for distances, (best, second, point) in zip(of_tile, kept, strict=True):
                new, old = b.bitcast(distances, integers), b.load(best)
                nearer = b.icmp_unsigned("<", new, old)
                b.store(least(b.load(second), b.select(nearer, old, new)), second)
                b.store(b.select(nearer, number, b.load(point)), point)
                b.store(least(new, old), best)
            b.store(b.add(number, integers([LANES] * LANES)), numbers)
        for at, each in zip(tile, kept, strict=True):
            best, second, point = map(b.load, each)
            nearest = emit.minimum(best)
            winner = emit.minimum(b.select(b.icmp_unsigned("==", best, emit.splat(nearest)), point, none))
            rival = emit.minimum(b.select(b.icmp_unsigned("==", point, emit.splat(winner)), second, best))
            for column, bits in enumerate((nearest, rival)):
                place = b.gep(squared.data, [b.add(b.add(at, at), _I64(column))])
                b.store(b.bitcast(bits, emit.floats.element), place)
            b.store(b.trunc(winner, _I32), b.gep(found.data, [at]))
        return context.get_dummy_value()

    if _alike(lanes, queries, squared) and _alike(found) and found.dtype == types.int32:
        return types.void(lanes, nodes, queries, row, stop, squared, found), generate
    return None


@inlined
def scan(lanes: Floats, queries: Floats, count: int, squared: Floats, found: Ints) -> None:
    """Compare `count` queries with all lanes. Each gets the nearest, and its two least squared distances."""
    for row in range(0, count, TILE):
        _nearest_two(lanes, len(lanes), queries, row, count, squared, found)


@inlined
def clamped(position: float) -> float:
    """A position that lanes can hold. NaN becomes the farthest too."""
    below = position if position < FARTHEST else FARTHEST
    return below if below > -FARTHEST else -FARTHEST


@inlined
def descend(
    lanes: Floats, child: Ints, height: int, queries: Floats, start: int, stop: int, at: Ints, squared: Floats
) -> None:
    """Move each query from the node in `at` down to a point, by the nearest lane of each node.

    Going level by level lets the processor overlap the independent queries.
    """
    for _ in range(height):
        for i in range(unsigned(start), unsigned(stop)):
            node = at[i]
            if node >= 0:
                squared[i], lane = nearest_lane(lanes, node, queries, i, ALL_LANES)
                at[i] = child[unsigned(node), lane]
