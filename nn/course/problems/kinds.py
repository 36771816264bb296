"""The single dispatch point, from a problem or a document to its kind."""

__lazy_modules__ = [
    "nn.course.problems.formulas.derivation",
    "nn.course.problems.formulas.parser",
    "nn.course.problems.layers.derivation",
]

from typing import Any, TypeIs

from nn.backprop import Problem

from .formulas import kind as formula_kind
from .formulas.derivation import FormulaDerivation
from .formulas.parser import has_formulas_key
from .formulas.problem import FormulaProblem
from .interface import AnyProblem, Derivation, ProblemKind
from .layers import kind as layer_kind
from .layers.derivation import LayerDerivation
from .yaml_fields import YamlField

LAYERS: ProblemKind[Problem, LayerDerivation] = layer_kind
FORMULAS: ProblemKind[FormulaProblem, FormulaDerivation] = formula_kind


def is_problem(value: object) -> TypeIs[AnyProblem]:
    return isinstance(value, Problem | FormulaProblem)


def get_kind(problem: AnyProblem) -> ProblemKind[Any, Any]:
    return LAYERS if isinstance(problem, Problem) else FORMULAS


def detect_kind(document: YamlField) -> ProblemKind[Any, Any]:
    """Return the kind of problem that the parsed file `document` describes."""
    return FORMULAS if has_formulas_key(document) else LAYERS


def build_derivation(problem: AnyProblem) -> Derivation:
    derivation: Derivation = get_kind(problem).build_derivation(problem)
    return derivation
