"""Runs a syntax tree for every instance at once.

`lanes` lists the instances that reach a point of the program. A vector's value is an array of shape
(len(lanes), width), and a struct's is a structured array of shape (len(lanes),).
"""

from dataclasses import dataclass, field, replace

import numpy as np

from . import exact
from . import nodes as n
from .kinds import DTYPES, Array, Struct, Vector, common, promoted
from .library import FUNCTIONS
from .memory import Cell, Place, UndefinedError

_NO_LANES = np.zeros(0, np.int64)
_MOST_ITERATIONS = 64


def coerce(value, kind):
    """Converts, widens a scalar, or narrows a vector to its leading components."""
    if not isinstance(kind, Vector):
        return value
    value = exact.convert(value[:, : kind.width], kind.dtype)
    return np.broadcast_to(value, (len(value), kind.width))


def _as_stored(value, kind):
    return value[:, 0] if isinstance(kind, Vector) and kind.width == 1 else value


def _operation_type(op, left, right):
    scalar = promoted(left.scalar) if op in ("<<", ">>") else common(left.scalar, right.scalar)
    return Vector(scalar, max(left.width, right.width))


def _fuses(op, kind, operand):
    is_product = isinstance(operand, n.Binary) and operand.op == "*"
    return op in ("+", "-") and kind.is_float and is_product and operand.type.scalar == kind.scalar


@dataclass
class Frame:
    cells: dict
    result: np.ndarray | None = None
    result_type: object = None
    waiting: dict = field(default_factory=dict)  # lanes that ran break or continue


class Evaluator:
    def __init__(self, domain, cells, group=None):
        self.domain = domain
        self.count = domain.count
        self.group = group
        self.frame = Frame(cells)
        self.tables = {}
        self.discarded = np.zeros(self.count, bool)
        self.faulted = np.zeros(self.count, bool)
        self.printed = []  # (lane, number)
        self.loop_depth = 0
        self.may_stop_early = False  # A bad index may end the loop that reads it.
        self.adds_subnormals = False  # to a float scatter
        self.pushes = {}  # vout: list of (lanes, values)

    def run(self, program):
        lanes = np.arange(self.count)
        self.block(program.tables, lanes)
        self.tables = {s.variable: self.frame.cells.get(s.variable) for s in program.tables}
        self.block(program.kernel.body, lanes)

    # Places

    def place(self, e, lanes):
        match e:
            case n.Name():
                return Place.whole(self.frame.cells[e.variable], lanes)
            case n.Member():
                base = self.place(e.base, lanes)
                return replace(base, array=base.array[e.name])
            case n.Swizzle():
                base = self.place(e.base, lanes)
                outer = base.components or range(4)
                return replace(base, components=tuple(outer[i] for i in e.components))
            case n.Index():
                place = self.place(e.base, lanes)
                for axis, subscript in enumerate(self._subscripts(e, lanes)):
                    written = e.subscripts[axis % len(e.subscripts)]
                    place = place.subscripted(subscript, isinstance(written, n.CertainIndex))
                return place
        temporary = Cell(_as_stored(self.value(e, lanes), e.type))
        return Place.whole(temporary, np.arange(len(lanes)))

    def _subscripts(self, e, lanes):
        values = [self.value(subscript, lanes) for subscript in e.subscripts]
        if len(values) > 1:
            return [value[:, 0] for value in values]
        rank = len(e.base.type.shape) if isinstance(e.base.type, Array) else 1
        return [values[0][:, axis] for axis in reversed(range(rank))]

    def store(self, place, kind, value, lanes, fold=None):
        alive = ~self.discarded[lanes]
        self.faulted[lanes] |= alive & ~place.in_range
        if place.cell.owners is not None:
            place.claim(lanes, alive & place.in_range)
        place.store(kind, value, alive & place.in_range, fold)

    def _note_addition(self, place, *values):
        if place.cell.owners is not None and place.array.dtype == np.float32:
            tiny = np.finfo(np.float32).tiny
            self.adds_subnormals |= any(np.any((x != 0) & (np.abs(x) < tiny)) for x in values)

    def declare(self, variable, value, lanes):
        sharers = self.group if variable.role == "shared" else 1
        kind = variable.type
        cell = Cell(np.zeros((self.count // sharers, *kind.axes), kind.dtype), sharers)
        if value is not None:
            cell.array[lanes] = _as_stored(coerce(value, kind), kind)
        return cell

    # Expressions

    def value(self, e, lanes):
        return getattr(self, "_" + type(e).__name__.lower())(e, lanes)

    def value_as(self, e, kind, lanes):
        return coerce(self.value(e, lanes), kind)

    def truth(self, e, lanes):
        return self.value(e, lanes)[:, 0] != 0

    def _note_fault(self, is_bad, lanes):
        is_bad = ~self.discarded[lanes] & is_bad
        self.faulted[lanes] |= is_bad
        self.may_stop_early |= bool(is_bad.any()) and self.loop_depth > 0

    def _read(self, e, lanes):
        place = self.place(e, lanes)
        self._note_fault(place.has_bad_index, lanes)
        if place.cell.owners is not None:
            place.claim(lanes, ~self.discarded[lanes])
        return place.load(e.type)

    _name = _member = _swizzle = _index = _read

    def _literal(self, e, lanes):
        return np.full((len(lanes), 1), e.value, e.type.dtype)

    def _position(self, e, lanes):
        if e.function == "extent":
            return np.full((len(lanes), 1), e.stream.type.shape[e.axis], np.int64)
        if e.function == "instanceInGroup":
            return ((lanes % self.group)[:, None] * [1, 0, 0, 0]).astype(np.int32)
        if e.function == "position":
            along = self.domain.flat if e.axis is None else self.domain.positions[e.axis]
            return along[lanes, None]
        stream = e.stream and (e.stream.origin or e.stream)
        result = np.zeros((len(lanes), 4), e.type.dtype)
        for component, along in enumerate(self.domain.positions_in(stream)[::-1][:4]):
            result[:, component] = along[lanes]
        return result

    def _cast(self, e, lanes):
        return self.value_as(e.operand, e.type, lanes)

    def _reinterpret(self, e, lanes):
        return np.ascontiguousarray(self.value(e.operand, lanes)).view(e.type.dtype)

    def _construct(self, e, lanes):
        parts = [exact.convert(self.value(part, lanes), e.type.dtype) for part in e.parts]
        return coerce(np.concatenate(parts, axis=1), e.type)

    def _braces(self, e, lanes):
        kind = e.type
        result = np.zeros((len(lanes), *kind.axes), kind.dtype)
        for i, part in enumerate(e.parts):
            if isinstance(kind, Struct):
                name, inner = kind.fields[i]
                target = result[name]
            elif isinstance(kind, Vector):
                target, inner = result[:, i], kind.wide(1)
            else:
                rest = kind.shape[1:]
                target, inner = result[:, i], Array(kind.element, rest) if rest else kind.element
            target[...] = _as_stored(self.value_as(part, inner, lanes), inner)
        return result

    def _unary(self, e, lanes):
        if e.op == "!":
            return coerce(self.value(e.operand, lanes) == 0, e.type)
        function = {"-": np.negative, "+": np.positive, "~": np.invert}[e.op]
        return function(self.value_as(e.operand, e.type, lanes))

    def _factors(self, product, kind, lanes):
        return self.value_as(product.left, kind, lanes), self.value_as(product.right, kind, lanes)

    def _binary(self, e, lanes):
        if e.op in ("&&", "||"):
            return self._logical(e, lanes)
        kind = _operation_type(e.op, e.left.type, e.right.type)
        if _fuses(e.op, kind, e.left):
            a, b = self._factors(e.left, kind, lanes)
            c = self.value_as(e.right, kind, lanes)
            return exact.fma(a, b, c if e.op == "+" else -c)
        left = self.value_as(e.left, kind, lanes)
        return coerce(self._applied(e.op, kind, e.right, lanes)(left), e.type)

    def _applied(self, op, kind, right, lanes, fusing=True):
        """Evaluates the right operand now, and returns a function of the left one."""
        if fusing and _fuses(op, kind, right):
            a, b = self._factors(right, kind, lanes)
            return lambda left: exact.fma(a if op == "+" else -a, b, left)
        value = self.value_as(right, kind, lanes)
        return lambda left: (exact.OPERATORS | exact.COMPARISONS)[op](left, value)

    def _logical(self, e, lanes):
        left = self.value(e.left, lanes) != 0
        if e.type.width > 1:
            right = self.value(e.right, lanes) != 0
            return coerce(left & right if e.op == "&&" else left | right, e.type)
        undecided = left[:, 0] == (e.op == "&&")
        left[undecided, 0] = self.truth(e.right, lanes[undecided])
        return coerce(left, e.type)

    def _choice(self, e, lanes):
        if e.condition.type.width > 1:
            chosen = self.value(e.condition, lanes) != 0
            yes = self.value_as(e.yes, e.type, lanes)
            return np.where(chosen, yes, self.value_as(e.no, e.type, lanes))
        chosen = self.truth(e.condition, lanes)
        yes = self.value_as(e.yes, e.type, lanes[chosen])
        result = np.zeros((len(lanes), *yes.shape[1:]), yes.dtype)
        result[chosen], result[~chosen] = yes, self.value_as(e.no, e.type, lanes[~chosen])
        return result

    _certainindex = _choice

    def _builtin(self, e, lanes):
        arguments = [self.value_as(argument, e.operands, lanes) for argument in e.arguments]
        return coerce(FUNCTIONS[e.name][1](*arguments), e.type)

    def _assign(self, e, lanes):
        place = self.place(e.target, lanes)
        if e.op:
            self._note_fault(~place.in_range, lanes)
            kind = _operation_type(e.op, e.type, e.value.type)
            fusing = n.root_of(e.target).role not in ("scatter", "shared")
            apply = self._applied(e.op, kind, e.value, lanes, fusing)
            old = coerce(place.load(e.type), kind)
            value = coerce(apply(old), e.type)
            if e.op in "+-" and not fusing:
                self._note_addition(place, old, value, apply(np.zeros_like(old)))
        else:
            value = self.value_as(e.value, e.type, lanes)
        self.store(place, e.type, value, lanes)
        return value

    def _step(self, e, lanes):
        place = self.place(e.target, lanes)
        self._note_fault(~place.in_range, lanes)
        old = place.load(e.type)
        new = exact.OPERATORS[e.op](old, np.ones_like(old))
        self.store(place, e.type, new, lanes)
        return new if e.prefix else old

    def _atomic(self, e, lanes):
        place = self.place(e.target, lanes)
        *expected, value = (self.value_as(argument, e.type, lanes) for argument in e.arguments)
        old = place.load(e.type)
        if e.name == "cas":
            value = np.where(old == expected[0], value, old)
        elif e.name == "add":
            self._note_addition(place, old, value, old + value)
            value = old + value
        elif e.name != "exchange":
            value = {"min": exact.minimum, "max": exact.maximum}[e.name](old, value)
        self.store(place, e.type, value, lanes)
        return np.where(place.in_range[:, None], old, DTYPES[e.type.scalar].type(0))

    def _call(self, e, lanes):
        function, cells, copied = e.function, dict(self.tables), []
        for parameter, argument in zip(function.parameters, e.arguments, strict=True):
            by_name = isinstance(parameter.type, Array) or parameter.role == "reference"
            if by_name and argument.type == parameter.type:
                cells[parameter] = self.frame.cells[argument.variable]
                continue
            cells[parameter] = self.declare(parameter, self.value(argument, lanes), lanes)
            if by_name:
                copied.append((parameter, argument))

        caller, self.frame = self.frame, Frame(cells, result_type=function.result)
        if function.result:
            self.frame.result = self.declare(n.Variable("", function.result), None, lanes).array
        self.block(function.body, lanes)
        callee, self.frame = self.frame, caller

        for parameter, argument in copied:
            value = coerce(Place.whole(cells[parameter], lanes).load(parameter.type), argument.type)
            self.store(self.place(argument, lanes), argument.type, value, lanes)
        return function.result and Place.whole(Cell(callee.result), lanes).load(function.result)

    # Statements. Each returns the lanes that go on to the next.

    def block(self, statements, lanes):
        for s in statements:
            if not len(lanes):
                break
            if isinstance(s, n.Expression):
                self.value(s, lanes)
            else:
                lanes = getattr(self, "_" + type(s).__name__.lower())(s, lanes)
            lanes = lanes[~self.discarded[lanes]]
        return lanes

    def _declare(self, s, lanes):
        value = s.value and self.value(s.value, lanes)
        self.frame.cells[s.variable] = self.declare(s.variable, value, lanes)
        return lanes

    def _update(self, s, lanes):
        place, kind = self.place(s.target, lanes), s.target.type
        value = self.value_as(s.value, kind, lanes)
        if s.spelling == "count":
            value = np.ones_like(value)
        fold = np.subtract if s.spelling == "subtract" else exact.FOLDS[s.op]
        self.store(place, kind, value, lanes, fold)
        return lanes

    def _if(self, s, lanes):
        chosen = self.truth(s.condition, lanes)
        return np.concatenate([self.block(s.yes, lanes[chosen]), self.block(s.no, lanes[~chosen])])

    def _catching(self, word, run):
        """Runs a body; returns its result and the lanes that left it by `word`."""
        waiting = self.frame.waiting
        outer, waiting[word] = waiting.get(word), []
        lanes = run()
        caught, waiting[word] = waiting[word], outer
        return np.concatenate([lanes, *caught])

    def _loop(self, s, lanes):
        self._declare(s.start, lanes)
        self.loop_depth += 1
        lanes = self._catching("break", lambda: self._iterate(s, lanes))
        self.loop_depth -= 1
        return lanes

    def _iterate(self, s, lanes):
        finished = [_NO_LANES]
        for iteration in range(_MOST_ITERATIONS):
            if s.condition and (iteration or s.form != "do"):
                again = self.truth(s.condition, lanes) & ~self.discarded[lanes]
                finished.append(lanes[~again])
                lanes = lanes[again]
            if not len(lanes):
                return np.concatenate(finished)
            lanes = self._catching("continue", lambda lanes=lanes: self.block(s.body, lanes))
            if s.step:
                self.value(s.step, lanes)
        raise UndefinedError("a loop does not end")

    def _switch(self, s, lanes):
        subject = self.value(s.subject, lanes)[:, 0]
        unmatched = ~np.isin(subject, [arm.label for arm in s.arms if arm.label is not None])

        def run_arms():
            running = _NO_LANES
            for arm in s.arms:
                entering = lanes[unmatched if arm.label is None else subject == arm.label]
                running = self.block(arm.body, np.concatenate([running, entering]))
            has_default = any(arm.label is None for arm in s.arms)
            return running if has_default else np.concatenate([running, lanes[unmatched]])

        return self._catching("break", run_arms)

    def _jump(self, s, lanes):
        if s.word == "discard":
            self.discarded[lanes] = True
        elif s.word != "return":
            self.frame.waiting[s.word].append(lanes)
        elif s.value:
            kind = self.frame.result_type
            self.frame.result[lanes] = _as_stored(self.value_as(s.value, kind, lanes), kind)
        return _NO_LANES

    def _push(self, s, lanes):
        alive = lanes[~self.discarded[lanes]]
        values = self.frame.cells[s.variable].array[alive]
        self.pushes.setdefault(s.variable, []).append((alive, values))
        return lanes

    def _print(self, s, lanes):
        numbers = self.value(n.name_of(s.variable), lanes)[:, 0]
        self.printed += zip(lanes.tolist(), numbers.tolist(), strict=True)
        return lanes

    def _assert(self, s, lanes):
        self.faulted[lanes] |= self.value(n.name_of(s.variable), lanes)[:, 0] & 15 == 5
        return lanes

    def _barrier(self, s, lanes):
        # Instances already move in step here.
        return lanes
