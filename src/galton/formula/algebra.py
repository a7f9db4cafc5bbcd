"""The algebra of terms: `a * b` is `a + b + a:b`, and so on, as in R."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import chain

from galton.errors import FormulaError
from galton.formula.parser import shortened
from galton.formula.smooths.terms import is_smooth, smooth_term
from galton.formula.syntax import (
    Call,
    Chain,
    Constant,
    Dot,
    Name,
    Node,
    Unary,
    column_names,
    walk,
)
from galton.formula.vocabulary import misused

MAX_TERMS = 50_000
MAX_STEPS = 1_000_000  # of expansion, in which terms may also repeat or cancel

Term = tuple[Node, ...]
Terms = dict[frozenset[Node], Term]  # a:b and b:a are one term, spelled as it was first written


class Algebra:
    def __init__(self, others: Iterable[Term]) -> None:
        """`others` are what a dot stands for."""
        self.others, self.used_dot = others, False
        self.intercept, self.steps = True, 0

    def expand(self, node: Node, adding: bool = True, in_product: bool = False) -> Terms:
        match node:
            case Constant(value=0 | 1) if not in_product:
                self.intercept = adding == bool(node.value)
                return {}
            case Dot():
                self.others, self.used_dot = list(self.others), True
                return self._keyed(self.others)
            case Call(function="offset"):
                if in_product or not adding:
                    raise FormulaError("offset() can only be added. Put any sign or factor inside its brackets.")
                return {}
            case Call(function="strata"):
                if in_product or not adding:
                    raise misused(node)
                return {}
            case Call() if is_smooth(node):
                if in_product:
                    raise FormulaError(
                        f"{node} can't be crossed with other terms. For a curve at each level, write g + s(x, by=g); "
                        "for a surface, te(x, z)."
                    )
                return self._keyed([smooth_term(node)])
            case Name() | Call() if column_names(node):
                return self._keyed([(node,)])
            case Unary(operator="+"):
                return self.expand(node.operand, adding, in_product)
            case Unary(operator="-") if not in_product:
                self.expand(node.operand, not adding)
                return {}
            case Chain() if node.rest[0][0] in ("+", "-"):
                return self._sum(node, adding, in_product)
            case Chain() if node.rest[0][0] in ("*", "/", ":", "**", "%in%"):
                return self._product(node)
            case Chain() if node.rest[0][0] in ("|", "||"):
                if in_product or not adding:
                    raise FormulaError("A random term can only be added to the others: y ~ x + (1 | group).")
                return {}
        raise FormulaError(
            f"{shortened(str(node))} is not a term. Arithmetic and comparisons go inside I(): I(x / 2), I(x > 0)."
            + " A column whose name is a number goes in backticks: `2020`." * isinstance(node, Constant)
        )

    def _sum(self, node: Chain, adding: bool, in_product: bool) -> Terms:
        terms = self.expand(node.first, adding, in_product)
        for operator, operand in node.rest:
            for key, term in self.expand(operand, adding == (operator == "+"), in_product).items():
                if operator == "+":
                    terms.setdefault(key, term)
                else:
                    terms.pop(key, None)
            if len(terms) > MAX_TERMS:
                raise _too_many_terms()
        return terms

    def _product(self, node: Chain) -> Terms:
        left = self.expand(node.first, in_product=True)
        for operator, operand in node.rest:
            if operator == "**":
                left = self._power(left, node.first, operand)
                continue
            right = self.expand(operand, in_product=True)
            match operator:
                case ":":
                    left = self._cross(left, right)
                case "*":
                    left = self._union(left, right, self._cross(left, right))
                case "/":
                    left = self._union(left, self._cross(_merged(left), right))
                case "%in%":
                    left = self._cross(left, _merged(right))
                case _:
                    raise FormulaError(f"{operator} is arithmetic. Use it inside I().")
        return left

    def _power(self, base: Terms, written: Node, order: Node) -> Terms:
        if len(base) == 1 and Dot() not in walk(written):
            raise FormulaError(
                f"Outside I(), ^ crosses terms, as in (a + b)^2. For a power, write I({written}^{order})."
            )
        if not isinstance(order, Constant) or not isinstance(order.value, int) or order.value < 1:
            raise FormulaError(f"Terms can be crossed only to a whole order, as in (a + b + c)^2; got {order}.")
        terms = newest = base
        for _ in range(min(order.value, len(base)) - 1):
            newest = {key: term for key, term in self._cross(newest, base).items() if key not in terms}
            terms = self._union(terms, newest)
        return terms

    def _cross(self, left: Terms, right: Terms) -> Terms:
        return self._keyed(tuple(dict.fromkeys(a + b)) for a in left.values() for b in right.values())

    def _union(self, *parts: Terms) -> Terms:
        return self._keyed(term for part in parts for term in part.values())

    def _keyed(self, terms: Iterable[Term]) -> Terms:
        """Every term is made here, one at a time, so that a limit is met before the memory is spent."""
        keyed: Terms = {}
        for term in terms:
            keyed.setdefault(frozenset(term), term)
            self.steps += len(term)
            if len(keyed) > MAX_TERMS or self.steps > MAX_STEPS:
                raise _too_many_terms()
        return keyed


def _too_many_terms() -> FormulaError:
    return FormulaError(f"The formula expands to too many terms; the limit is {MAX_TERMS:,}. Cross fewer variables.")


def _merged(terms: Terms) -> Terms:
    """All the variables as one term."""
    variables = tuple(dict.fromkeys(chain.from_iterable(terms.values())))
    return {frozenset(variables): variables} if variables else {}
