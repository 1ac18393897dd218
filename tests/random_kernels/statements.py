"""Writes random statements, and whole function bodies."""

from . import nodes as n
from .accesses import binary, literal, may_have_shadow, swizzle
from .expressions import Expressions, bits_of
from .kinds import FLOAT, INT, Array, Struct, Vector, element_of

# Words that mean something to OpenCL but are the user's here.
_AWKWARD_NAMES = ["local", "global", "constant", "private", "event_t", "get_global_id", "M_PI_F"]


class Statements(Expressions):
    """`checksum`, if given, is an unsigned variable into which locals are mixed as they die."""

    def __init__(self, setting, variables, depth, checksum=None, result=None):
        super().__init__(setting, [v for v in variables if v is not checksum])
        self.depth = depth
        self.checksum = checksum
        self.result = result
        self.jumps = setting.jumps
        self.loops = 0
        self.spare_names = list(_AWKWARD_NAMES)

    def block(self, size):
        """About `size` statements, nested ones included, in a scope of their own."""
        with self.mode(variables=list(self.variables)):
            outer = len(self.variables)
            body = self.sequence(size)
            return body + self.mixed_in(self.variables[outer:])

    def sequence(self, size):
        body = []
        while size > 0:
            share = self.rng.randint(2, min(size, 8)) if size > 1 and self.chance(0.4) else 1
            made = self._compound(share - 1) if share > 1 else self._simple()
            body += made if isinstance(made, list) else [made]
            size -= share
        return body

    def mixed_in(self, variables):
        if not self.checksum:
            return []
        checksum, mixes = n.name_of(self.checksum), []
        for variable in variables:
            if variable.role == "counter" or self.chance(0.1):
                continue
            with self.mode(pure=True):
                e = self.path(n.name_of(variable), 0)
            e = self.cast(bits_of(e) if e.type.is_float else e, checksum.type.wide(e.type.width))
            if e.type.width > 1:
                weights = n.Construct(e.type, [literal(2 * i + 1) for i in range(e.type.width)])
                e = n.Builtin(checksum.type, "dot", e.type, [e, weights])
            scaled = binary("*", checksum, literal(31))
            mixes.append(n.Assign(checksum.type, "", checksum, binary("+", scaled, e)))
        return mixes

    def marked(self, e):
        """`e`, made to depend on the checksum."""
        if isinstance(e.type, Struct):
            return e
        mark = n.Cast(INT, binary("%", n.name_of(self.checksum), literal(13)))
        return self.cast(binary("+", e, mark), e.type)

    def _simple(self):
        return self.choose(
            (6, self._declaration),
            (1, self._coordinate),
            (7, lambda: self._on(self.writable(), self.write)),
            (3, lambda: self._on(self.having("scatter"), self.write)),
            (3, lambda: self._on(self.having("bins", "accumulator"), self.update)),
            (3, lambda: self._on(self.having("vout"), self.push)),
            (3, self._call_statement),
            (3 if self.loops else 0.8, self._guarded_jump),
        )

    def _on(self, variables, make):
        return make(self.recent(variables)) if variables else None

    def _compound(self, size):
        return self.choose(
            (5, lambda: self._if(size)),
            (4 * (self.loops < 2), lambda: self._loop(size)),
            (1, lambda: self._switch(size)),
        )

    def new_variable(self, kind, role="local", uniform=False):
        if self.spare_names and self.chance(0.03):
            name = self.spare_names.pop(self.rng.randrange(len(self.spare_names)))
        else:
            name = self.setting.name("i" if role == "counter" else "t")
        self.variables.append(n.Variable(name, kind, role, uniform))
        return self.variables[-1]

    def declare(self, kind):
        uniform = isinstance(kind, Vector) and self.chance(0.15)
        with self.mode(uniform=uniform):
            if self.chance(0.1 if isinstance(kind, Vector) else 0.25):
                value = None
            elif isinstance(kind, Array) or not self.has_value(kind) or self.chance(0.08):
                value = self.initialiser(kind, self.depth)
            else:
                value = self.convertible(kind, self.depth)
        variable = self.new_variable(kind, uniform=uniform)
        if kind == FLOAT and value and value.type == FLOAT:
            variable.inexact = not may_have_shadow(value)
        return n.Declare(variable, value)

    def _declaration(self):
        if not self.chance(0.15):
            return self.declare(self.setting.element())
        shape = self.rng.choice([(1,), (2,), (3,), (4,), (5,), (9,), (2, 3)])
        kind = Array(self.setting.element() if self.chance(0.4) else FLOAT, shape)
        declaration = self.declare(kind)
        return [declaration, self.write(declaration.variable)]

    def _coordinate(self):
        existing = self.having("coordinate")
        if not existing:
            value = self.small_float()
            return n.Declare(self.new_variable(FLOAT, "coordinate"), value)
        target = n.name_of(self.rng.choice(existing))
        if self.chance(0.3):
            return n.Assign(FLOAT, "", target, self.small_float())
        return n.Assign(FLOAT, "+", target, literal(self.rng.choice([1, -1, 2, 0.5]), FLOAT))

    def write(self, variable, whole=False):
        """An assignment to some part of a variable, or to all of one element."""
        element = element_of(variable.type)
        if isinstance(element, Struct):
            whole = (whole or self.chance(0.3)) and self.has_value(element)
        if whole:
            target = self.path(n.name_of(variable), 1, writing=True, stop_at=element)
            return self.plain_assignment(target, self.depth)
        # Uniform values that are assigned under varying conditions stop being uniform.
        with self.mode(uniform=variable.uniform and self.chance(0.8)):
            return self.assignment(self.target(variable, 1), self.depth)

    def update(self, variable):
        op, is_bins = variable.op, variable.role != "accumulator"
        target = self.path(n.name_of(variable), 1, writing=True, stop_at=element_of(variable.type))
        if target.type.width > 1 and self.chance(0.3):
            target = swizzle(target, [self.rng.randrange(target.type.width)])
        kind = target.type
        is_scalar = kind.width == 1
        if op in ("min", "max"):
            spellings = ["atomic"] if is_bins else ["left", "right"] + ["compare"] * is_scalar
        else:
            spellings = ["compound"] * 2 + ["left", "right"] * (not is_bins)
            if op == "+":
                spellings += ["subtract", "count"] + ["atomic"] * (is_bins and is_scalar)
            if op in "&|" and kind.scalar == "bool" and is_scalar and not is_bins:
                spellings += ["logical"] * 3
        spelling = self.rng.choice(spellings)
        with self.mode(pure=spelling in ("compare", "logical", "count")):
            value = self._update_value(op, kind, is_bins)
        return n.Update(op, spelling, target, value)

    def _update_value(self, op, kind, is_bins):
        if kind.is_float and self.setting.for_gradients:
            return self.expression(kind, self.depth - 1)
        if kind.is_float and (op == "+" or is_bins):
            return self.small_whole(kind, self.depth - 1)
        value = self.expression(kind, self.depth - 1)
        # Left alone, long products would all be zero.
        return n.Cast(kind, binary("|", value, literal(1))) if op == "*" else value

    def push(self, vout):
        return [self.write(vout, whole=self.chance(0.6)), n.Push(vout)]

    def _call_statement(self):
        if not self.setting.helpers or self.calls_left <= 0:
            return None
        function = self.rng.choice(self.setting.helpers)
        made = [
            self.declare(p.type)
            for p in function.parameters
            if not p.origin
            and (self.chance(0.7) if p.role == "reference" else not self.has_value(p.type))
        ]
        call = self.call(function, self.depth)
        if call and call.type:
            call = n.Declare(self.new_variable(call.type), call)
        return made + [call] * bool(call)

    def jump(self, word):
        has_value = word == "return" and self.result
        return n.Jump(word, self.convertible(self.result, self.depth) if has_value else None)

    def _guarded_jump(self):
        if not self.jumps:
            return None
        word = self.rng.choice(self.jumps)
        ends_instance = word in ("return", "discard")
        condition = self.rarely(1, 8) if ends_instance else self.condition(1)
        return n.If(condition, [*self.block(self.rng.randint(0, 1)), self.jump(word)], [])

    def _if(self, size):
        condition = self.condition(self.depth - 1)
        second = self.rng.randint(0, size - 1) if self.chance(0.7) else 0
        yes, no = self.block(size - second), self.block(second)
        if "break" in self.jumps and self.chance(0.2):
            self.rng.choice([yes, no]).append(n.Jump(self.rng.choice(self._inner_jumps())))
        return n.If(condition, yes, no)

    def _inner_jumps(self):
        return [word for word in self.jumps if word in ("break", "continue")]

    def _loop(self, size):
        uniform = self.chance(0.5)
        with self.mode(uniform=uniform):
            bound = self.choose(
                (uniform, lambda: literal(self.rng.randint(1, 5))),
                (2, lambda: binary("+", self.small_integer(1, 4), literal(self.rng.randint(0, 2)))),
            )
        jumps = (*self.jumps, *("break", "continue") * 2)
        with self.mode(variables=list(self.variables), loops=self.loops + 1):
            counter = self.new_variable(INT, "counter", uniform)
            loop = self._loop_head(counter, bound)
            with self.mode(jumps=jumps):
                loop.body += self.block(size)
        return loop

    def _loop_head(self, counter, bound):
        i, from_zero = n.name_of(counter), n.Declare(counter, literal(0))
        form = self.rng.choices(["up", "down", "endless", "while", "do"], [5, 1, 1, 2, 2])[0]
        if form == "down":
            condition = n.Binary(INT, ">", i, literal(0))
            return n.Loop("for", n.Declare(counter, bound), condition, n.Step(INT, "-", i), [])
        step = n.Step(INT, "+", i)
        if form == "endless":
            leave = n.If(n.Binary(INT, ">=", i, bound), [n.Jump("break")], [])
            return n.Loop("for", from_zero, None, step, [leave])
        condition = n.Binary(INT, "<", i if form == "up" else step, bound)
        if self.chance(0.25):
            condition = n.Binary(INT, "&&", condition, self.condition(1))
        if form == "up":
            return n.Loop("for", from_zero, condition, step, [])
        return n.Loop(form, from_zero, condition, None, [])

    def _switch(self, size):
        with self.mode(uniform=self.chance(0.25)):
            subject = binary("-", self.small_integer(self.depth - 1, 4), literal(1))
        labels = self.rng.sample([-1, 0, 1, 2, None], self.rng.randint(2, 4))
        with self.mode(jumps=(*self.jumps, "break")):
            arms = [n.Arm(label, self.block(max(1, size // len(labels)))) for label in labels]
        for arm in arms:
            if self.chance(0.65):
                arm.body.append(n.Jump("break"))
        return n.Switch(subject, arms)


def random_helper(setting, tables, passable, checksum_type):
    """A function that may take some of the kernel's gathers, bins and streams by name."""
    rng = setting.rng
    parameters = [
        n.Variable(setting.name("p"), setting.element(), rng.choice(["local", "local", "input"]))
        for _ in range(rng.randint(1, 3))
    ]
    for v in passable:
        if rng.random() < 0.4:
            parameters.append(n.Variable(**vars(v) | {"name": setting.name("p")}))
    result = None
    if rng.random() < 0.7:
        structs = [p.type for p in parameters if isinstance(p.type, Struct)]
        result = structs[0] if structs and rng.random() < 0.5 else setting.vector()
    references = [
        n.Variable(setting.name("r"), setting.element(), "reference")
        for _ in range(rng.randint(0, 1) + (result is None))
    ]
    checksum = n.Variable(setting.name("sum"), checksum_type)
    writer = Statements(setting, [*tables, *parameters, *references], 2, checksum, result)
    writer.calls_left = 1
    body = [n.Declare(checksum)]
    outer = len(writer.variables)
    body += writer.sequence(rng.randint(1, 5))
    body += writer.mixed_in(writer.variables[outer:])
    for reference in references:
        body.append(writer.write(reference))
        if not result and isinstance(reference.type, Vector):
            target = n.name_of(reference)
            body.append(n.Assign(target.type, "", target, writer.marked(target)))
    if result:
        body.append(n.Jump("return", writer.marked(writer.expression(result, 2))))
    # Only a kernel's parameter list may speak of streams.
    is_plain = all(p.role == "local" for p in parameters + references) and rng.random() < 0.5
    specifier = "" if is_plain else "kernel"
    return n.Function(setting.name("helper"), parameters + references, result, body, specifier)
