"""Syntax trees as Brook text, with only the parentheses that C's precedence needs.

Some of it is spelt with matrices, complex numbers and templates, which must give the same bits.
"""

import zlib

import numpy as np

from . import nodes as n
from .kinds import Array, Vector, element_of

_LEVELS = ["||", "&&", "|", "^", "&", "== !=", "< <= > >=", "<< >>", "+ -", "* / %"]
_ASSIGNMENT, _CHOICE, _UNARY, _POSTFIX = 0, 1, 20, 21
_PRECEDENCE = {op: 2 + level for level, ops in enumerate(_LEVELS) for op in ops.split()}
_SUFFIXES = {"int": "", "uint": "u", "long": "L", "ulong": "UL"}


def _literal(e):
    if e.type.is_float:
        text = repr(float(e.value)) + ("" if e.bare else "f")
    elif e.value < 0 and e.value == np.iinfo(e.type.dtype).min:
        return f"({e.value + 1}{_SUFFIXES[e.type.scalar]} - 1)"
    else:
        text = f"{e.value}{_SUFFIXES[e.type.scalar]}"
    return text


def _call(name, arguments):
    return f"{name}({', '.join(map(expression, arguments))})", _POSTFIX


def _is_respelt(text):
    """A toss of a coin that always falls the same way for one text."""
    return zlib.crc32(text.encode()) % 2 == 0


def _are_float_vectors(kind, *parts):
    return kind.is_float and kind.width > 1 and all(part.type == kind for part in parts)


def _may_fuse(e):
    while isinstance(e, (n.Cast, n.Unary)) or (isinstance(e, n.Construct) and len(e.parts) == 1):
        e = e.parts[0] if isinstance(e, n.Construct) else e.operand
    return isinstance(e, n.Binary) and e.op == "*"


def _respell(e):
    """The same value by way of a matrix or a complex number, or None."""
    match e:
        case n.Builtin(name="dot", arguments=[a, b]) if _are_float_vectors(a.type, a, b):
            matrix = f"mat<{a.type.scalar}, 2, {a.type.width}>({a.type.name}(0), {expression(a)})"
            return f"({matrix} @ {expression(b, _UNARY)}).y"
        case n.Binary(op="+" | "-" | "/") if _are_float_vectors(e.type, e.left, e.right):
            if _may_fuse(e.left) or _may_fuse(e.right):
                return None
            a, b, kind = expression(e.left), expression(e.right), e.type
            if kind.width == 2 and e.op != "/":
                pair = f"{kind.scalar} complex"
                return f"{kind.name}({pair}({a}) {e.op} {pair}({b}))"
            matrix, ones = f"{kind.scalar}2x{kind.width}", f"{kind.name}(1)"
            return f"({matrix}({ones}, {a}) {e.op} {matrix}({ones}, {b}))[1]"
        case n.Construct() if e.type.width > 1:
            return _call(f"vec<{e.type.scalar}, {e.type.width}>", e.parts)[0]
    return None


def _template_argument(f):
    """The type that a helper takes as T, if it is spelt as a template."""
    return _type_name(f.parameters[0]) if f.parameters and _is_respelt(f.name) else None


def _spell(e):
    """The text, and how tightly it binds."""
    if _is_respelt(f"{type(e).__name__} {e.type} {getattr(e, 'op', '')}") and (text := _respell(e)):
        return text, _POSTFIX
    match e:
        case n.Literal():
            return _literal(e), _UNARY
        case n.Name():
            return e.variable.name, _POSTFIX
        case n.Member():
            return f"{expression(e.base, _POSTFIX)}.{e.name}", _POSTFIX
        case n.Swizzle():
            letters = "".join("xyzw"[i] for i in e.components)
            return f"{expression(e.base, _POSTFIX)}.{letters}", _POSTFIX
        case n.Index():
            subscripts = "".join(f"[{expression(i)}]" for i in e.subscripts)
            return expression(e.base, _POSTFIX) + subscripts, _POSTFIX
        case n.Position():
            arguments = [str(a) for a in (e.stream and e.stream.name, e.axis) if a is not None]
            return f"{e.function}({', '.join(arguments)})", _POSTFIX
        case n.Cast():
            return f"({e.type.name}){expression(e.operand, _UNARY)}", _UNARY
        case n.Reinterpret():
            return _call(f"as_{e.type.name}", [e.operand])
        case n.Construct():
            return _call(e.type.name, e.parts)
        case n.Braces():
            return "{" + ", ".join(map(expression, e.parts)) + "}", _POSTFIX
        case n.Unary():
            return e.op + expression(e.operand, _POSTFIX), _UNARY
        case n.Binary():
            level = _PRECEDENCE[e.op]
            return f"{expression(e.left, level)} {e.op} {expression(e.right, level + 1)}", level
        case n.Choice():
            condition, yes = expression(e.condition, _CHOICE + 1), expression(e.yes, _CHOICE)
            return f"{condition} ? {yes} : {expression(e.no, _CHOICE)}", _CHOICE
        case n.Builtin():
            return _call(e.name, e.arguments)
        case n.Call():
            named = _template_argument(e.function)
            return _call(e.function.name + (f"<{named}>" if named else ""), e.arguments)
        case n.Atomic():
            return _call(f"atomic_{e.name}", [e.target, *e.arguments])
        case n.Assign():
            return f"{expression(e.target)} {e.op}= {expression(e.value)}", _ASSIGNMENT
        case n.Step():
            target = expression(e.target)
            return (2 * e.op + target if e.prefix else target + 2 * e.op), _UNARY
    raise TypeError(e)


def expression(e, at_least=_ASSIGNMENT):
    text, level = _spell(e)
    return text if level >= at_least else f"({text})"


def _update(s):
    target, value = expression(s.target), expression(s.value, _UNARY)
    match s.spelling:
        case "compound":
            return f"{target} {s.op}= {expression(s.value)};"
        case "subtract":
            return f"{target} -= {value};"
        case "count":
            return f"{target}++;"
        case "atomic":
            return f"atomic_{'add' if s.op == '+' else s.op}({target}, {value});"
        case "compare":
            return f"if ({value} {'<' if s.op == 'min' else '>'} {target}) {target} = {value};"
        case "logical":
            return f"{target} = {target} {2 * s.op} {value};"
    a, b = (target, value) if s.spelling == "left" else (value, target)
    return f"{target} = " + (f"{s.op}({a}, {b});" if s.op in ("min", "max") else f"{a} {s.op} {b};")


def _type_name(variable):
    element = element_of(variable.type)
    return Vector(variable.packing, element.width).name if variable.packing else element.name


def _extents(kind):
    return "".join(f"[{extent}]" for extent in kind.shape) if isinstance(kind, Array) else ""


def _declaration(s):
    variable = s.variable
    qualifier = {"table": "const ", "shared": "shared "}.get(variable.role, "")
    value = f" = {expression(s.value)}" if s.value else ""
    return f"{qualifier}{_type_name(variable)} {variable.name}{_extents(variable.type)}{value};"


def _block(head, body, tail="}"):
    return [f"{head} {{", *(f"    {line}" for s in body for line in statement(s)), tail]


def _loop(s):
    start = _declaration(s.start)
    condition = expression(s.condition) if s.condition else ""
    if s.form == "for":
        return _block(f"for ({start} {condition}; {expression(s.step)})", s.body)
    if s.form == "while":
        return [start, *_block(f"while ({condition})", s.body)]
    return [start, *_block("do", s.body, f"}} while ({condition});")]


def statement(s):
    """The statement's lines."""
    match s:
        case n.Declare():
            return [_declaration(s)]
        case n.Update():
            return [_update(s)]
        case n.If():
            lines = _block(f"if ({expression(s.condition)})", s.yes)
            return lines[:-1] + _block("} else", s.no) if s.no else lines
        case n.Loop():
            return _loop(s)
        case n.Switch():
            return _block(f"switch ({expression(s.subject)})", s.arms)
        case n.Arm():
            return _block("default:" if s.label is None else f"case {s.label}:", s.body)
        case n.Jump():
            return [f"{s.word} {expression(s.value)};" if s.value else f"{s.word};"]
        case n.Push():
            return [f"push({s.variable.name});"]
        case n.Print():
            return [f'printf("%d\\n", {s.variable.name});']
        case n.Assert():
            return [f"assert(({s.variable.name} & 15) != 5);"]
        case n.Barrier():
            return ["syncGroup();"]
    return [expression(s) + ";"]


def parameter(p, type_name=None):
    declared = f"{type_name or _type_name(p)} {p.name}"
    match p.role:
        case "input" | "output" | "reference":
            row = _extents(p.type) if p.sized or not isinstance(p.type, Array) else "[]"
            return f"{'' if p.role == 'input' else 'out '}{declared}<>{row}"
        case "gather" | "scatter" | "bins":
            return f"{'' if p.role == 'gather' else 'out '}{declared}{'[]' * len(p.type.shape)}"
        case "accumulator":
            return f"reduce {declared}<>"
        case "vout":
            return f"vout[{p.bound if p.sized else ''}] {declared}<>"
    return declared


def _function(f, is_template=False):
    result = f.result.name if f.result else "void"
    names = ["T" if is_template and i == 0 else None for i in range(len(f.parameters))]
    head = f"{f.specifier} {result} {f.name}({', '.join(map(parameter, f.parameters, names))})"
    head = f"template <typename T> {head}" if is_template else head
    attribute = [f"Attribute[GroupSize({f.group}, 1, 1)]"] if f.group else []
    return attribute + _block(head.strip(), f.body)


def _struct(struct):
    fields = (f"{element_of(kind).name} {name}{_extents(kind)};" for name, kind in struct.fields)
    return f"typedef struct {{ {' '.join(fields)} }} {struct.name};"


def source(program):
    lines = [*map(_struct, program.structs), *map(_declaration, program.tables)]
    for helper in program.helpers:
        lines += _function(helper, is_template=bool(_template_argument(helper)))
    lines += _function(program.kernel)
    return "\n".join(lines) + "\n"
