"""The syntax tree. Every expression carries its type."""

from collections.abc import Callable
from dataclasses import dataclass, field

from .kinds import Array, Struct, Vector

node = dataclass(eq=False)


@node
class Variable:
    """Roles:

    constant, input, output, gather, vout, accumulator: the parameters of those names.
    scatter      a scatter in which each instance keeps to elements of its own
    bins         a scatter that instances share, updated by one commutative operator
    local        also a helper's value parameter
    reference    a helper's out parameter
    counter      bounds a loop, so only that loop may change it
    coordinate   a float that stays small, so that an integer shadow cannot change its value
    table        a file-level constant
    shared       a group's array
    """

    name: str
    type: Vector | Struct | Array
    role: str = "local"
    uniform: bool = False  # only a hint for building expressions
    packing: str | None = None  # half, fixed or shortfixed
    op: str | None = None  # for bins and accumulators
    bound: int | None = None  # for vout
    sized: bool = True  # whether a row's length or a vout's bound is written
    readable: bool = True
    inexact: bool = False  # a float that is known to have no integer shadow
    own_subscripts: Callable | None = None  # for a scatter
    origin: "Variable | None" = None  # the kernel's parameter that a helper is passed


@node
class Function:
    name: str
    parameters: list
    result: Vector | Struct | None = None
    body: list = field(default_factory=list)
    specifier: str = "kernel"
    group: int | None = None


@node
class Program:
    structs: list
    tables: list  # of Declare
    helpers: list
    kernel: Function


@node
class Expression:
    type: Vector | Struct | Array | None


@node
class Literal(Expression):
    value: int | float
    bare: bool = False  # a float with no suffix, which takes the type of what it meets


@node
class Name(Expression):
    variable: Variable


@node
class Member(Expression):
    base: Expression
    name: str


@node
class Swizzle(Expression):
    base: Expression
    components: tuple


@node
class Index(Expression):
    """One scalar subscript for each axis, or a single vector for all of them."""

    base: Expression
    subscripts: list


@node
class Position(Expression):
    function: str  # instance, instanceInGroup, indexof, position or extent
    stream: Variable | None = None
    axis: int | None = None


@node
class Cast(Expression):
    operand: Expression


@node
class Reinterpret(Expression):
    operand: Expression


@node
class Construct(Expression):
    parts: list


@node
class Braces(Expression):
    """An initialiser. Whatever it leaves out is zero."""

    parts: list


@node
class Unary(Expression):
    op: str
    operand: Expression


@node
class Binary(Expression):
    op: str
    left: Expression
    right: Expression


@node
class Choice(Expression):
    condition: Expression
    yes: Expression
    no: Expression


@node
class CertainIndex(Choice):
    """A choice of two literals, as a subscript. It is no coordinate, so it must be in range."""


@node
class Builtin(Expression):
    name: str
    operands: Vector  # the type to which the arguments convert
    arguments: list


@node
class Call(Expression):
    function: Function
    arguments: list


@node
class Assign(Expression):
    op: str  # "" for plain assignment
    target: Expression
    value: Expression


@node
class Step(Expression):
    op: str  # "+" or "-"
    target: Expression
    prefix: bool = False


@node
class Atomic(Expression):
    """An atomic function on an element that no other instance touches."""

    name: str
    target: Expression
    arguments: list


@node
class Declare:
    variable: Variable
    value: Expression | None = None


@node
class Update:
    """Folds a value into bins or an accumulator, where order does not matter."""

    op: str
    spelling: str
    target: Expression
    value: Expression


@node
class If:
    condition: Expression
    yes: list
    no: list


@node
class Loop:
    form: str  # for, while or do
    start: Declare
    condition: Expression | None
    step: Expression | None
    body: list


@node
class Arm:
    label: int | None  # None is the default
    body: list


@node
class Switch:
    subject: Expression
    arms: list


@node
class Jump:
    word: str  # break, continue, return or discard
    value: Expression | None = None


@node
class Push:
    variable: Variable


@node
class Print:
    variable: Variable


@node
class Assert:
    """That the variable's low four bits are not 5."""

    variable: Variable


@node
class Barrier:
    pass


def name_of(variable):
    return Name(variable.type, variable)


def root_of(expression):
    """The variable that an access path starts from, if any."""
    while isinstance(expression, Member | Swizzle | Index):
        expression = expression.base
    return expression.variable if isinstance(expression, Name) else None
