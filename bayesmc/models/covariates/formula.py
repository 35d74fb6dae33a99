"""Read a formula of covariates, and refuse all but columns, numbers, operators and our functions.

formulaic evaluates Python. So it is given only code that is rebuilt here, in which each column is a
placeholder, and which holds no text of the user's.
"""

import ast
import re
from difflib import get_close_matches
from functools import lru_cache
from typing import Any, NamedTuple

from bayesmc.data.states import join_words
from bayesmc.data.windows import SEQUENCE
from bayesmc.errors import InputError

ELEMENTWISE = ("I", "log", "log1p", "log2", "log10", "exp", "sqrt", "abs", "center", "scale")
# These give several terms. They take numbers after the column, with these names.
BASES = {
    "bs": ("df", "knots", "degree"),
    "cr": ("df", "knots"),
    "poly": ("degree",),
    "season": ("period", "harmonics"),
}
FUNCTIONS = (*ELEMENTWISE, *BASES, "C", "lead")
# A B-spline stays level beyond the data, and a natural spline leaves the intercept to the rows.
_SETTINGS = {"bs": {"extrapolation": "clip"}, "cr": {"constraints": "center"}}
MAX_LENGTH, MAX_PRODUCTS, MAX_POWER, MAX_BASIS = 1000, 8, 3, 30

_OPERATORS = ("+", "-", "*", ":", "/", "**", "^")
_ARITHMETIC = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow)
_COMPARISONS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.Eq, ast.NotEq)
_EXAMPLE = 'A formula reads like "male + age + log(duration)".'


class Variable(NamedTuple):
    """One use of a column, or of a built-in such as the duration."""

    key: str
    is_factor: bool = False  # whatever its values are
    reference: Any = None
    function: str = ""  # the text of the call that it is an argument of


class Formula(NamedTuple):
    """`code` has v0, v1 and so on for the `variables`, and `names` spell its parts as typed."""

    text: str
    code: str
    variables: tuple[Variable, ...]
    names: dict[str, str]

    @property
    def keys(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(variable.key for variable in self.variables))


def as_covariates(value: Any) -> str | None:
    """A formula or a list of terms, in one spelling; None if there are none."""
    if isinstance(value, list | tuple) and all(isinstance(term, str) for term in value):
        value = " + ".join(
            f"`{term}`" if re.fullmatch(r"\w+( \w+)+", term) else term for term in value
        )
    if not isinstance(value, str | None):
        raise InputError(f"covariates must be text, not {value!r:.60}. {_EXAMPLE}")
    return read_formula(value).text if value and value.strip() else None


@lru_cache(64)
def read_formula(text: str) -> Formula:
    from formulaic import Formula as Parsed
    from formulaic.errors import FormulaicError
    from formulaic.parser.algos.tokenize import tokenize

    if len(text) > MAX_LENGTH:
        raise InputError(f"A formula takes at most {MAX_LENGTH:,} characters.")
    reader = _Reader(text)
    try:
        tokens = [
            (token.kind.value, token.token) for token in tokenize(text.strip().removeprefix("~"))
        ]
        spelt, code = zip(*(reader.read(*token) for token in tokens), strict=True)
        _check_size("".join(re.sub(r"^\w+\(.*", "v", part) for part in code))
        terms: Any = Parsed(" ".join(code))
    except InputError:
        raise
    except (FormulaicError, SyntaxError, ValueError, RecursionError, AttributeError):
        raise InputError(f"Cannot read the formula {text!r}. {_EXAMPLE}") from None
    factors = {str(factor) for term in terms for factor in term.factors}
    if "1" not in map(str, terms) or not factors - {"1"}:
        raise InputError(
            f"The formula {text!r} needs a term, and cannot drop the intercept: the family's own "
            f"rows are that. {_EXAMPLE}"
        )
    shown = "".join(f" {part} " if part in ("+", "-", "*") else part for part in spelt).strip()
    return Formula(shown, " ".join(code), tuple(reader.variables), reader.names)


def _check_size(code: str) -> None:
    """Products and powers multiply the terms, and so the time that it takes to list them."""
    powers = re.findall(r"(?:\*\*|\^)(\d*)", code)
    is_high = any(not power or int(power) > MAX_POWER for power in powers)
    if re.search(r"[^)*](\*\*|\^)", code):
        raise InputError(
            "In a formula, a power crosses the terms in brackets, as in (a + b + c)**2. For the "
            "square of a number, write I(x**2)."
        )
    if is_high or len(powers) > 1 or code.count("*") > MAX_PRODUCTS:
        raise InputError(
            f"A formula takes at most {MAX_PRODUCTS} products with *, and one power of up to "
            f"{MAX_POWER}."
        )


class _Reader:
    """Turns each token into its usual spelling and its code."""

    def __init__(self, text: str) -> None:
        self.text, self.variables, self.names = text, list[Variable](), dict[str, str]()
        self.quoted, self.call = list[str](), ""

    def read(self, kind: str, token: str) -> tuple[str, str]:
        if kind == "name":
            self.call, spelt = "", token if re.fullmatch(r"[^\W\d][\w.]*", token) else f"`{token}`"
            code = self._placeholder(Variable(token)).id
        elif kind == "python":
            spelt, code = self._read_call(token)
        elif token in (*_OPERATORS, "(", ")") or re.fullmatch(r"\d", token):
            return token, token
        else:
            raise self._refusal(token)
        self.names[code] = spelt.replace("`", "")
        return spelt, code

    def _read_call(self, token: str) -> tuple[str, str]:
        def hide(found: re.Match[str]) -> str:
            self.quoted.append(found[1])
            return f"_quoted_{len(self.quoted) - 1}"

        node = ast.parse(re.sub("`([^`]+)`", hide, token).strip(), mode="eval").body
        if not isinstance(node, ast.Call):  # as in {x / 10}
            node = ast.Call(ast.Name("I"), [node], [])
        self.call = self._spelling(node)
        if _function(node) == "C":
            return self.call, self._factor(node).id
        if _function(node) == "lead":
            return self.call, self._placeholder(Variable(self._key(node))).id
        code = ast.unparse(self._rebuilt(node))
        if not re.search(r"\bv\d", code):
            raise InputError(f"{self.call} names no column. {_EXAMPLE}")
        return self.call, code

    def _spelling(self, node: ast.expr) -> str:
        return re.sub(
            r"_quoted_(\d+)", lambda found: f"`{self.quoted[int(found[1])]}`", ast.unparse(node)
        )

    def _key(self, node: ast.expr) -> str:
        """The grouping that a column's name, or lead(name), stands for."""
        if (
            isinstance(node, ast.Call)
            and _function(node) == "lead"
            and len(node.args) == 1
            and not node.keywords
        ):
            return f"lead({self._name(node.args[0])})"
        return self._name(node)

    def _name(self, node: ast.expr) -> str:
        if not re.fullmatch(r"[^\W\d][\w.]*", ast.unparse(node)):
            raise self._refusal(self._spelling(node))
        return self._spelling(node).strip("`")

    def _placeholder(self, variable: Variable) -> ast.Name:
        if variable.key == SEQUENCE:
            raise InputError('A formula takes no sequence. For a matrix each, use by="sequence".')
        if variable not in self.variables:
            self.variables.append(variable)
        return ast.Name(f"v{self.variables.index(variable)}")

    def _factor(self, node: ast.Call) -> ast.Name:
        column, *rest = [*node.args, *(keyword.value for keyword in node.keywords)] or [node]
        if len(rest) > 1 or not all(isinstance(each, ast.Constant | ast.UnaryOp) for each in rest):
            raise InputError(
                f'Cannot read {self.call}. Write C(x), or C(x, "level") to set the reference.'
            )
        reference = ast.literal_eval(rest[0]) if rest else None
        return self._placeholder(Variable(self._key(column), True, reference))

    def _rebuilt(self, node: ast.expr) -> ast.expr:
        match node:
            case ast.Name() | ast.Attribute() | ast.Call(func=ast.Name(id="lead")):
                return self._placeholder(Variable(self._key(node), function=self.call))
            case ast.Constant(value=int() | float() as number) if abs(number) < 1e300:
                return ast.Constant(float(number))  # Powers of integers have no limit.
            case ast.UnaryOp(op=ast.USub() | ast.UAdd()):
                return ast.UnaryOp(node.op, self._rebuilt(node.operand))
            case ast.BinOp() if isinstance(node.op, _ARITHMETIC):
                return ast.BinOp(self._rebuilt(node.left), node.op, self._rebuilt(node.right))
            case ast.Constant(value=str()):
                raise InputError(
                    f"{self.call} holds text, and arithmetic takes numbers. A column of text is a "
                    'factor as it stands, and C(x, "level") sets its reference.'
                )
            case ast.BinOp(op=ast.BitAnd() | ast.BitOr()):
                raise InputError(
                    f"{self.call} joins conditions. Multiply them: I((x > 1) * (x < 5))."
                )
            case ast.Compare(ops=[op], comparators=[other]) if isinstance(op, _COMPARISONS):
                return ast.Compare(self._rebuilt(node.left), [op], [self._rebuilt(other)])
            case ast.Call(args=[argument], keywords=[]) if _function(node) in ELEMENTWISE:
                return ast.Call(ast.Name(_function(node)), [self._rebuilt(argument)], [])
            case ast.Call(args=[argument, *_]) if _function(node) in BASES:
                settings = [
                    ast.keyword(k, ast.Constant(v)) for k, v in self._settings(node).items()
                ]
                return ast.Call(ast.Name(_function(node)), [self._rebuilt(argument)], settings)
        raise self._refusal(self._spelling(node))

    def _settings(self, node: ast.Call) -> dict[str, Any]:
        function, names = _function(node), BASES[_function(node)]
        given = dict(zip(names, node.args[1:], strict=False))
        given |= {str(keyword.arg): keyword.value for keyword in node.keywords}
        settings = {name: ast.literal_eval(value) for name, value in given.items()}
        if len(node.args) > 1 + len(names) or not all(
            n in names and _is_setting(n, v) for n, v in settings.items()
        ):
            raise InputError(
                f"Cannot read {self.call}. After its column, {function} takes "
                f"{join_words(names)}: numbers above 0, for at most {MAX_BASIS} terms."
            )
        return settings | _SETTINGS.get(function, {})

    def _refusal(self, part: str) -> InputError:
        near = get_close_matches(part.partition("(")[0], FUNCTIONS, 1) if "(" in part else []
        hint = "".join(f" Did you mean {name}?" for name in near)
        return InputError(
            f"The formula {self.text!r} cannot hold {part}.{hint} It takes column names, numbers, "
            f"operators and the functions {', '.join(FUNCTIONS)}. Put `backticks` around a name "
            "that has spaces or signs."
        )


def _function(call: ast.Call) -> str:
    return ast.unparse(call.func)


def _is_setting(name: str, value: Any) -> bool:
    if name == "knots":
        is_list = isinstance(value, list) and len(value) <= MAX_BASIS
        return is_list and all(type(knot) in (int, float) for knot in value)
    if name == "period":
        return type(value) in (int, float) and value > 0
    return type(value) is int and 0 < value <= MAX_BASIS
