"""An independent parser and evaluator of printed formulas. It shares no code with the library."""

import html
import re
from decimal import Decimal

import numpy as np
from scipy import special

FROM_SUPERSCRIPT = str.maketrans("⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "-0123456789")
POWER = "[⁻⁰¹²³⁴-⁹]+"
ROUND = f"(?:⁽{POWER}⁾)?"
NUMBER = rf"\d+(?:\.\d+)?(?:×10{POWER})?"


def to_shape(shape):
    return tuple(int(n) for n in np.ravel(shape))


def make_broadcast(axes):
    def broadcast_value(x, shape):
        keepdims_shape = [1 if i in axes else n for i, n in enumerate(to_shape(shape))]
        return np.broadcast_to(np.reshape(x, keepdims_shape), to_shape(shape))

    return broadcast_value


def scatter_add(g, index, shape):
    zeros = np.zeros(to_shape(shape))
    np.add.at(zeros, index, g) if index else np.add(zeros, g, out=zeros)
    return zeros


def take_windows(x, lengths, axes, steps):
    for length, axis, step in zip(*map(to_shape, (lengths, axes, steps)), strict=True):
        indices = np.add.outer(np.arange(0, x.shape[axis] - length + 1, step), np.arange(length))
        x = np.moveaxis(np.take(x, indices, axis), axis + 1, -1)
    return x


def add_windows(windows, shape, axes, steps):
    flat_indices = np.arange(np.prod(to_shape(shape))).reshape(to_shape(shape))
    window_indices = take_windows(flat_indices, windows.shape[len(shape) :], axes, steps)
    return scatter_add(windows, (window_indices,), flat_indices.size).reshape(flat_indices.shape)


def replace_at_index(x, index, values):
    x = np.array(x)
    x[index] = values
    return x


def find_last_writes(index, shape):
    flat_indices = np.arange(np.prod(to_shape(shape))).reshape(to_shape(shape))[index]
    index_list = flat_indices.ravel().tolist()
    return np.reshape(
        [p not in index_list[k + 1 :] for k, p in enumerate(index_list)], flat_indices.shape
    )


def compute_bce(p, t):
    return -np.mean(t * np.log(p) + (1 - t) * np.log(1 - p))


def compute_cross_entropy(z, t):
    return -np.mean(np.sum(t * special.log_softmax(z, -1), -1))


def compute_max(*operands, axis=None):
    return np.max(operands[0], axis) if len(operands) == 1 else np.maximum(*operands)


def compute_min(*operands, axis=None):
    return np.min(operands[0], axis) if len(operands) == 1 else np.minimum(*operands)


AXIS_FUNCTIONS = {  # these take an axis
    "sum|suma|Σ": np.sum,
    "mean|media": np.mean,
    "max|máx": compute_max,
    "min|mín": compute_min,
    "norm|norma": lambda x, axis=None: np.sqrt(np.sum(x * x, axis)),
    "running sum|suma acumulada": lambda x, axis=0: np.cumsum(x, np.ravel(axis)[0]),
    "logsumexp": special.logsumexp,
    "softmax": special.softmax,
    "log_softmax": special.log_softmax,
    "join|unir": lambda a, b, axis=0: np.concatenate([a, b], np.ravel(axis)[0]),
}
NUMPY_NAMES = [
    "tan", "arcsin", "arccos", "arctan", "sinh", "cosh", "arcsinh", "arccosh", "arctanh", "deg2rad",
    "rad2deg", "exp2", "log2", "log10", "cbrt", "reciprocal", "fabs", "floor", "ceil", "trunc",
    "rint", "logaddexp", "logaddexp2", "arctan2", "hypot", "remainder", "fmod", "floor_divide",
    "fmax", "fmin", "copysign", "heaviside", "float_power", "isfinite",
]  # fmt: skip
FUNCTIONS = {
    "exp": np.exp, "ln": np.log, "sin|sen": np.sin, "cos": np.cos, "tanh": np.tanh,
    "abs": np.abs, "sqrt|raíz": np.sqrt, "sign|signo": np.sign, "erf": special.erf,
    "Φ": special.ndtr, "sigmoid|sigmoide": special.expit,
    "bipolar sigmoid|sigmoide bipolar": lambda h: 2 * special.expit(h) - 1,
    "bipolar sigmoid′|sigmoide bipolar′": lambda h: 0.5 / np.cosh(h / 2) ** 2,
    "softplus": lambda h: np.logaddexp(0, h),
    "ReLU": lambda h: np.maximum(h, 0),
    "LeakyReLU": lambda h, slope=0.01: np.where(h > 0, h, slope * h),
    "ELU": lambda h, alpha=1: np.where(h > 0, h, alpha * np.expm1(h)),
    "GELU": lambda h: h * special.ndtr(h),
    "SiLU": lambda h: h * special.expit(h),
    "sigmoid′|sigmoide′": lambda h: 0.25 / np.cosh(h / 2) ** 2,
    "tanh′": lambda h: np.cosh(h) ** -2.0,
    "softplus′": special.expit,
    "ReLU′": lambda h: np.where(h > 0, 1.0, 0),
    "LeakyReLU′": lambda h: np.where(h > 0, 1, 0.01),
    "ELU′": lambda h: np.where(h > 0, 1, np.exp(h)),
    "GELU′": lambda h: special.ndtr(h) + h * np.exp(-h * h / 2) / np.sqrt(2 * np.pi),
    "SiLU′": lambda h: special.expit(h) * (1 + h * special.expit(-h)),
    "row|fila": lambda x: x[None, :],
    "column|columna": lambda x: x[:, None],
    "reshape|reordenar": lambda x, shape: np.reshape(x, to_shape(shape)),
    "transpose|transponer": lambda x, order: np.transpose(x, to_shape(order)),
    "copy to all|copiar a todos": lambda x, shape: np.full(to_shape(shape), np.reshape(x, ())),
    "copy along each row|copiar a lo largo de cada fila": make_broadcast([1]),
    "copy down each column|copiar a lo largo de cada columna": make_broadcast([0]),
    "join side by side|unir lado a lado": lambda a, b: np.concatenate([a, b], 1),
    "join one below the other|unir uno bajo otro": lambda a, b: np.concatenate([a, b], 0),
    "place among zeros|colocar entre ceros": scatter_add,
    "replace|sustituir": replace_at_index,
    "written last|escrito al final": find_last_writes,
    **{name: getattr(np, name) for name in NUMPY_NAMES},
    **{name: getattr(special, name) for name in ("expit", "logit", "ndtr", "gammaln", "psi")},
    **{name: getattr(np.linalg, name) for name in ("solve", "inv", "det", "cholesky")},
    "ldexp": lambda x, n: x * 2.0**n,
    "round": lambda x, n: np.round(x, int(n)),
    "nan_to_num": lambda x, *_: x,
    "diagonal": lambda x, k: np.diagonal(x, int(k), -2, -1),
    "sliding_windows": take_windows,
    "overlap_add": add_windows,
    "slogdet": lambda a: np.array([np.sign(np.linalg.det(a)), np.log(abs(np.linalg.det(a)))]),
    "cofactors|cofactores": lambda a, det: np.linalg.inv(a).swapaxes(-1, -2) * det[..., None, None],
    "polygamma": lambda x, n: special.polygamma(int(n), x),
    "bce": compute_bce,
    "bce_with_logits": lambda z, t: compute_bce(special.expit(z), t),
    "cross-entropy|entropía cruzada": compute_cross_entropy,
}  # fmt: skip
AXES = {"(?:of each row|de cada fila)": (1,), "(?:of each column|de cada columna)": (0,)}
COMPARISONS = {
    "<": np.less, "≤": np.less_equal, ">": np.greater, "≥": np.greater_equal, "=": np.equal,
    "≠": np.not_equal, "∧": np.logical_and, "∨": np.logical_or,
}  # fmt: skip


def find_function(name):
    match = re.fullmatch(r"(.+?) (?:along axis|en el eje) ([\d, ]+)", name)
    axes = match and tuple(map(int, match[2].split(",")))
    if match and match[1] in ("copy", "copiar"):
        return make_broadcast(axes)
    for suffix, suffix_axes in AXES.items():
        if not match and (match := re.fullmatch(f"(.+) {suffix}", name)):
            axes = suffix_axes
    for names, function in FUNCTIONS.items():
        if re.fullmatch(names, name):
            return function
    [function] = [
        function
        for names, function in AXIS_FUNCTIONS.items()
        if re.fullmatch(names, match[1] if match else name)
    ]
    return (lambda *operands: function(*operands, axis=axes)) if match else function


def parse_decimal(text):
    text = re.sub(f"×10({POWER})", lambda m: "e" + m[1].translate(FROM_SUPERSCRIPT), text)
    return Decimal(text.replace("−", "-"))


class ExpressionParser:
    """Products and quotients associate to the left. `·` between arrays is a matrix product."""

    def __init__(self, text, names):
        self.remaining_text, self.names = text, {"True": True} | names

    def consume(self, pattern):
        match = re.match(rf"\s*({pattern})", self.remaining_text)
        if match:
            self.remaining_text = self.remaining_text[match.end() :]
        return match and match[1]

    def expect_token(self, pattern):
        assert self.consume(pattern), f"expected {pattern} at {self.remaining_text!r}"

    def parse_comparison(self):
        value = self.parse_sum()
        if sign := self.consume("|".join(COMPARISONS)):
            return COMPARISONS[sign](value, self.parse_sum()) * 1.0
        return value

    def parse_sum(self):
        value = self.parse_product()
        while sign := self.consume("[+−]"):
            value = value + self.parse_product() if sign == "+" else value - self.parse_product()
        return value

    def parse_product(self):
        value = self.parse_factor()
        while sign := self.consume("[·⊙/]"):
            right_operand = self.parse_factor()
            is_matrix_product = sign == "·" and np.ndim(value) and np.ndim(right_operand)
            value = (
                value @ right_operand
                if is_matrix_product
                else value / right_operand
                if sign == "/"
                else value * right_operand
            )
        return value

    def parse_factor(self):
        if self.consume("−"):
            return -self.parse_factor()
        value = self.parse_atom()
        while True:
            if power := self.consume(POWER):
                value = value ** float(power.translate(FROM_SUPERSCRIPT))
            elif self.consume(r"\^"):
                value = value ** self.parse_atom()
            elif self.consume("ᵀ"):
                assert value.ndim == 2
                value = value.T
            elif self.remaining_text.startswith("["):
                value = value[self.parse_index()]
            else:
                return value

    def parse_list(self, terminator):
        items = []
        while not self.consume(terminator):
            self.consume("[a-z]+:")  # the name of an option
            items.append(self.parse_comparison())
            self.consume(",")
        return items

    def parse_index(self):
        depths = np.cumsum([(c == "[") - (c == "]") for c in self.remaining_text.lstrip()])
        text, self.remaining_text = np.split(
            np.array(list(self.remaining_text.lstrip())), [np.argmin(depths > 0) + 1]
        )
        text, self.remaining_text = (
            "".join(text[1:-1]).replace("−", "-"),
            "".join(self.remaining_text),
        )
        return eval(f"np.s_[{text},]", {"np": np, **self.names}) if text else ()

    def parse_atom(self):
        if self.remaining_text.lstrip().startswith("["):
            return self.parse_index()
        if self.consume("⟨"):
            return np.array(self.parse_list("⟩"))
        if self.consume(r"\(\)"):
            return np.zeros(0)
        if self.consume(r"\("):
            value = self.parse_comparison()
            if self.consume("(?:if|si) "):
                condition = self.parse_comparison()
                self.expect_token(", (?:else|si no) ")
                value = np.where(condition, value, self.parse_comparison())
            elif self.consume(","):
                return np.array([value, *self.parse_list(r"\)")])
            self.expect_token(r"\)")
            return value
        if shape := self.consume(rf"(?!{NUMBER}(?<=[⁰¹²³⁴-⁹]))\d+(?:×\d+)+"):
            return np.array(shape.split("×"), int)
        if number := self.consume(NUMBER):
            return np.float64(parse_decimal(number))
        if name := self.consume(
            r"(?!f[₀-₉])(?![^()]* (?:if|si) )[^\W\d][\w -]*?(?:(?<=\d), \d+)*′?(?=\()"
        ):
            self.expect_token(r"\(")
            return np.asarray(find_function(name)(*self.parse_list(r"\)")), float)
        name = self.consume(rf"f[₀-₉]+′\(H[₀-₉]+{ROUND}\)|[^\W\d][A-Za-zθ0-9₀-₉]*\*?{ROUND}")
        assert name in self.names, f"no value for {name} before {self.remaining_text!r}"
        return np.asarray(self.names[name], float)


def evaluate_expression(text, names=None):
    parser = ExpressionParser(text, names or {})
    with np.errstate(all="ignore"):
        value = parser.parse_comparison()
    assert not parser.remaining_text, f"cannot parse {parser.remaining_text!r} in {text!r}"
    return value


def is_equation_correct(line):
    """Assert that `name = arithmetic = result` holds in shape and to each digit; return True."""
    _, *sides = re.split(r" \+?= ", line)
    if len(sides) == 1:
        return True
    [arithmetic, result] = sides
    value = evaluate_expression(arithmetic)
    assert np.shape(value) == np.shape(evaluate_expression(result)), line
    for x, text in zip(np.ravel(value), re.findall(f"−?{NUMBER}", result), strict=True):
        printed = parse_decimal(text)
        tolerance = 0.5 * 10.0 ** printed.as_tuple().exponent if printed else 1e-9
        assert abs(x - float(printed)) < tolerance, f"{line} evaluates to {x}"
    return True


def html_to_text(markup):
    """Convert a line of a page to text, with each vector and each matrix row in ⟨ ⟩."""
    markup = re.sub(r'<span class="vector">\((.*?)\)</span>', r"⟨\1⟩", markup)
    markup = re.sub("</td><td>|(?<=</tr>)(?=<tr>)", ", ", markup)
    markup = re.sub("</table>|</tr>", "⟩", re.sub("<table.*?>|<tr>", "⟨", markup))
    return html.unescape(re.sub("<.*?>", "", markup))
