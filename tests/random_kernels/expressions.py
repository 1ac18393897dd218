"""Writes random expressions of a given type."""

from . import library
from . import nodes as n
from .accesses import Accesses, binary, builtin, literal, swizzle
from .exact import COMPARISONS
from .kinds import FLOAT, INT, NARROW, Array, Struct, Vector, common, element_of, promoted

_SAME_SIZE = {"float": ("int", "uint"), "double": ("long", "ulong")}


def _is_product(e):
    return isinstance(e, n.Binary) and e.op == "*"


def bits_of(e):
    """A float's bits. A NaN's are not defined, so it becomes a number first."""
    kind = e.type.of(_SAME_SIZE[e.type.scalar][1])
    return n.Reinterpret(kind, builtin("max", e, literal(-(2.0**100), e.type)))


class Expressions(Accesses):
    def expression(self, kind, depth):
        """An expression of exactly this type."""
        if isinstance(kind, Struct):
            return self._struct(kind, depth)
        if depth <= 0:
            return self.leaf(kind, depth)
        is_wide = kind.scalar not in NARROW
        effects = not (self.pure or self.uniform)
        productions = [
            (2, self.leaf),
            (12 * is_wide, self._arithmetic),
            (3 if is_wide else 10, self._conversion),
            (1 * is_wide, self._unary),
            (2 * is_wide, self._choice),
            (1 * (kind.scalar == "int"), self._truth),
            (4 * (kind.scalar != "bool"), self._builtin),
            (3 * (kind.width > 1), self._construct),
            (1, self._swizzle),
            (0.3, self._reinterpret),
            (1 * effects, self._side_effect),
            (3 * effects, self._call_for_value),
        ]
        return self.choose(*((w, lambda f=f: f(kind, depth - 1)) for w, f in productions))

    def convertible(self, kind, depth):
        """An expression that an assignment would convert to this type."""
        if isinstance(kind, Struct) or self.chance(0.65):
            return self.expression(kind, depth)
        width = self.rng.choices([kind.width, 1, 4], [12, 3, 1])[0]
        other = Vector(self.rng.choice(self.setting.scalars), width)
        return self.unshadowed(self.expression(other, depth), kind)

    def initialiser(self, kind, depth, leaf=None):
        """Braces for any type; `leaf` makes their scalars."""
        if isinstance(kind, Vector) and (kind.width == 1 or (not leaf and self.chance(0.8))):
            return leaf(kind) if leaf else self.expression(kind, depth)
        if isinstance(kind, Struct):
            inner = [field for _, field in kind.fields]
        elif isinstance(kind, Array):
            rest = Array(kind.element, kind.shape[1:]) if kind.shape[1:] else kind.element
            inner = [rest] * self.rng.randint((kind.shape[0] + 1) // 2, kind.shape[0])
        else:
            inner = [kind.wide(1)] * kind.width
        return n.Braces(kind, [self.initialiser(part, min(depth, 0), leaf) for part in inner])

    def condition(self, depth):
        """A scalar that is often true and often false."""
        with self.mode(uniform=self.uniform or self.chance(0.2)):
            return self.choose(
                (6, lambda: self._truth(INT, depth)),
                (2, lambda: self.rarely(depth, 2)),
                (1, lambda: self._position_test() if not self.uniform else None),
                (0.5, lambda: self.expression(self.setting.vector().wide(1), depth)),
            )

    def rarely(self, depth, one_in):
        subject = self.small_integer(depth, one_in)
        return n.Binary(INT, "==", subject, literal(self.rng.randrange(one_in)))

    def _position_test(self):
        bound = literal(self.rng.choice([1, 3, 16, 20, 100]))
        return n.Binary(INT, self.rng.choice(["<", ">=", "!="]), self.any_position(), bound)

    def _struct(self, kind, depth):
        holders = [v for v in self.readable() if element_of(v.type) == kind]
        if depth > 0 and (call := self._call_for_value(kind, depth - 1)):
            return call
        if depth > 0 and self.chance(0.3):
            yes, no = self._struct(kind, 0), self._struct(kind, 0)
            return n.Choice(kind, self.condition(depth - 1), yes, no)
        return self.path(n.name_of(self.recent(holders)), 0, stop_at=kind)

    def has_value(self, kind):
        """Structs have no constructors, so an expression needs a variable to start from."""
        return isinstance(kind, Vector) or any(element_of(v.type) == kind for v in self.readable())

    def _lesser(self, kind):
        """A type that becomes `kind` when the two meet."""
        if self.chance(0.7):
            return kind
        lower = [s for s in self.setting.scalars if common(s, kind.scalar) == kind.scalar]
        return Vector(self.rng.choice([*lower, kind.scalar]), self.rng.choice([1, kind.width]))

    def _operands(self, kind, depth):
        """Two expressions whose common type is `kind`."""
        narrow = [s for s in self.setting.scalars if promoted(s) == kind.scalar]
        first = self.expression(kind.of(self.rng.choice([*narrow, kind.scalar])), depth)
        if not self.chance(0.25):
            second = self.expression(self._lesser(kind), self.rng.randint(min(0, depth), depth))
        elif kind.is_float and self.chance(0.5):
            second = n.Literal(kind.wide(1), round(self.rng.gauss(0, 3), 4), bare=True)
        else:
            second = self.random_literal(self._lesser(kind))
        return (first, second) if self.chance(0.65) else (second, first)

    def operator(self, kind):
        if kind.is_float:
            return self.rng.choices("+-*/%", [8, 6, 10, 3, 0.5])[0]
        ops = ["+", "-", "*", "/", "%", "&", "|", "^", "<<", ">>"]
        return self.rng.choices(ops, [6, 5, 4, 1.5, 1.5, 1, 1, 3, 1, 1.5])[0]

    def _arithmetic(self, kind, depth):
        op = self.operator(kind)
        if op in ("<<", ">>"):
            integers = [s for s in self.setting.scalars if not Vector(s).is_float]
            count = Vector(self.rng.choice([*integers, "int"]), self.rng.choice([1, kind.width]))
            left = self.expression(kind, depth)
            right = self.expression(count, 0) if self.chance(0.4) else self.offset()
            return n.Binary(kind, op, left, right)
        if op in "/%" and not kind.is_float and self.chance(0.5):
            divisor = literal(self.rng.choice([2, 3, 4, 7, 10, 16, 255, -1, -8]))
            return binary(op, self.expression(kind, depth), divisor)
        return n.Binary(kind, op, *self._operands(kind, depth))

    def _conversion(self, kind, depth):
        scalar = "int" if kind.scalar in NARROW and self.chance(0.6) else None
        other = kind.of(scalar or self.rng.choice(self.setting.scalars))
        if kind.scalar == "bool" and self.chance(0.8):
            return n.Cast(kind, self._truth(kind.of("int"), depth))
        return self.cast(self.expression(other, depth + (other != kind) * self.chance(0.5)), kind)

    def _unary(self, kind, depth):
        return n.Unary(
            kind, "-" if kind.is_float else self.rng.choice("--~~+"), self.expression(kind, depth)
        )

    def _choice(self, kind, depth):
        if kind.width == 1 or self.chance(0.5):
            condition = self.condition(depth)
        elif self.chance(0.7):
            condition = self._truth(kind.of("int"), depth)
        else:
            condition = self.expression(self.setting.vector().wide(kind.width), depth)
        return n.Choice(kind, condition, *self._operands(kind, depth))

    def _truth(self, kind, depth):
        """An int vector of ones and zeros."""
        operands = kind.of(promoted(self.rng.choice(self.setting.scalars)))

        def compare():
            [op] = self.rng.choices(list(COMPARISONS), [3, 3, 3, 3, 1, 1])
            return n.Binary(kind, op, *self._operands(operands, depth))

        def part():
            return self.condition(depth - 1) if kind.width == 1 else self._truth(kind, depth - 1)

        def test():
            if kind.width == 1 and self.chance(0.6):
                argument = self._truth(INT.wide(self.rng.randint(2, 4)), depth - 1)
                return n.Builtin(kind, self.rng.choice(["any", "all"]), argument.type, [argument])
            name = self.rng.choice(["isnan", "isinf", "isfinite"])
            argument = self.expression(operands, depth)
            return n.Builtin(kind, name, operands, [argument]) if operands.is_float else None

        def guarded_effect():
            effect = self._side_effect(kind.wide(1), 0)
            if effect is None or kind.width > 1:
                return None
            changed = n.Binary(kind, ">", effect, self.leaf(INT))
            return n.Binary(kind, self.rng.choice(["&&", "||"]), part(), changed)

        nests = depth > 0
        return self.choose(
            (8, compare),
            (3 * nests, lambda: n.Binary(kind, self.rng.choice(["&&", "||"]), part(), part())),
            (2 * nests * (not self.pure and not self.uniform), guarded_effect),
            (1 * nests, lambda: n.Unary(kind, "!", part())),
            (1 * nests, test),
        )

    def _exactly(self, kind, depth):
        """With its type spelt out, for functions whose result depends on an integer's width."""
        e = self.expression(kind, depth)
        return e if kind.is_float or isinstance(e, n.Name | n.Cast) else n.Cast(kind, e)

    def _builtin(self, kind, depth):
        table = library.ON_NUMBERS | (library.ON_FLOATS if kind.is_float else library.ON_BITS)
        names, operands = [*table, "min", "max"], kind
        if kind.width == 1 and kind.scalar not in NARROW:
            names += library.GEOMETRIC if kind.is_float else ["dot"]
        if kind.width == 3 and kind.is_float:
            names += ["cross"] * 3
        name = self.rng.choice(names)
        if name in library.GEOMETRIC:
            operands = kind.wide(self.rng.randint(2, 4))
        if name == "abs" and not kind.is_float:  # A char's or a short's is of another type.
            operands = Vector(self.rng.choice([kind.scalar, "char", "short"]), kind.width)
            return n.Cast(kind, n.Builtin(kind, name, operands, [self._exactly(operands, depth)]))
        arguments = [self._exactly(operands, depth)]
        for _ in range(1, library.FUNCTIONS[name][0]):
            mixes = name in table and name not in library.ON_BITS and kind.scalar not in NARROW
            arguments.append(self._exactly(self._lesser(kind) if mixes else operands, depth - 1))
        if name == "sqrt" and self.chance(0.9):
            arguments = [builtin("abs", *arguments)]
        self.rng.shuffle(arguments)
        return n.Builtin(kind, name, operands, arguments)

    def _construct(self, kind, depth):
        parts, left = [], kind.width
        while left:
            width = self.rng.randint(1, min(left, kind.width - 1))
            scalar = self.rng.choice(self.setting.scalars) if self.chance(0.2) else kind.scalar
            parts.append(self.unshadowed(self.expression(Vector(scalar, width), depth - 1), kind))
            left -= width
        return n.Construct(kind, parts)

    def _swizzle(self, kind, depth):
        e = self.expression(kind.wide(self.rng.choice(self.setting.widths)), depth)
        # Whether a swizzled product still fuses with a sum is left open.
        if _is_product(e):
            return None
        return swizzle(e, self.rng.choices(range(e.type.width), k=kind.width))

    def _reinterpret(self, kind, depth):
        for floating, integers in _SAME_SIZE.items():
            if kind.scalar == floating:
                source = kind.of(self.rng.choice(integers))
                return n.Reinterpret(kind, self._exactly(source, depth))
            if kind.scalar in integers and floating in self.setting.scalars:
                return self.cast(bits_of(self.expression(kind.of(floating), depth)), kind)
        return None

    def plain_assignment(self, target, depth):
        # A float sum onto a scatter's own element becomes `+=`, which rounds in another order.
        kind, root = target.type, n.root_of(target)
        is_hidden = root.role == "scatter" and getattr(kind, "is_float", False)
        with self.mode(variables=[v for v in self.variables if not (is_hidden and v is root)]):
            return n.Assign(kind, "", target, self.convertible(kind, depth))

    def assignment(self, target, depth):
        """Plain, compound, or an increment."""
        kind = target.type
        form = self.rng.choices(["plain", "compound", "step"], [5, 5, 1])[0]
        if form == "plain" or kind.scalar == "bool":
            return self.plain_assignment(target, depth)
        if form == "step":
            return n.Step(kind, self.rng.choice("+-"), target, prefix=self.chance(0.5))
        others = [s for s in self.setting.scalars if kind.is_float or not Vector(s).is_float]
        scalar = self.rng.choice([*others, kind.scalar]) if self.chance(0.25) else kind.scalar
        right = Vector(scalar, 1 if self.chance(0.2) else kind.width)
        return n.Assign(kind, self.operator(kind), target, self.expression(right, depth))

    def _side_effect(self, kind, depth):
        scatters = [v for v in self.having("scatter") if _takes_atomics(v)]
        if scatters and self.chance(0.5):
            return self.adapt(self._atomic(self.rng.choice(scatters), depth), kind)
        variables = [v for v in self.writable() if isinstance(v.type, Vector) and not v.packing]
        if not variables:
            return None
        return self.adapt(self.assignment(n.name_of(self.recent(variables)), depth), kind)

    def _atomic(self, scatter, depth):
        target = self.path(n.name_of(scatter), 0, writing=True)
        kind = target.type
        # Comparing and ordering floats in memory may treat zeros and NaNs in more than one way.
        name = self.rng.choice(["add", "exchange"] + ["min", "max", "cas"] * (not kind.is_float))
        arguments = [self.expression(kind, depth) for _ in range(1 + (name == "cas"))]
        if name == "cas" and scatter.readable and self.chance(0.5):
            arguments[0] = self.path(n.name_of(scatter), 0)
        return n.Atomic(kind, name, target, arguments)

    def _call_for_value(self, kind, depth):
        def fits(result):
            return result == kind or (isinstance(result, Vector) and isinstance(kind, Vector))

        helpers = [f for f in self.setting.helpers if fits(f.result)]
        if self.pure or self.uniform or not helpers:
            return None
        call = self.call(self.rng.choice(helpers), depth)
        return call and (call if isinstance(kind, Struct) else self.adapt(call, kind))

    def call(self, function, depth):
        """None if the variables at hand cannot supply the arguments."""
        arguments, taken = [], []
        if self.calls_left <= 0:
            return None
        self.calls_left -= 1
        for parameter in function.parameters:
            if parameter.origin:
                found = [v for v in self.variables if v.origin is parameter.origin]
            elif parameter.role == "reference":
                found = [v for v in self.writable() if _can_lend(v, parameter) and v not in taken]
            elif self.has_value(parameter.type):
                arguments.append(self.convertible(parameter.type, min(depth, 1)))
                continue
            else:
                found = []
            if not found:
                self.calls_left += 1
                return None
            taken.append(self.recent(found))
            arguments.append(n.name_of(taken[-1]))
        return n.Call(function.result, function, arguments)

    def small_whole(self, kind, depth):
        """Small whole numbers, whose float sums are exact in any order."""
        e = binary("%", self.expression(kind.of("int"), depth), literal(8))
        if self.chance(0.3):
            return binary("*", n.Cast(kind, e), literal(self.rng.choice([2, 3]), FLOAT))
        return n.Cast(kind, e)


def _takes_atomics(scatter):
    element = scatter.type.element
    is_number = isinstance(element, Vector) and element.scalar != "bool"
    return is_number and element.width == 1 and not scatter.packing


def _can_lend(variable, parameter):
    a, b = variable.type, parameter.type
    both_vectors = isinstance(a, Vector) and isinstance(b, Vector)
    return a == b or (both_vectors and a.width == b.width and a.is_float == b.is_float)
