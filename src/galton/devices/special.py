"""SciPy's special functions on a device, which the Array API lacks: the library's own, or else series.

The gamma functions are for arguments above zero.
"""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from galton.devices.array import FUNCTIONS, DeviceArray

OWN = {"cupy": "cupyx.scipy.special", "torch": "torch.special"}
BERNOULLI = {2: 1 / 6, 4: -1 / 30, 6: 1 / 42, 8: -1 / 30, 10: 5 / 66, 12: -691 / 2730, 14: 7 / 6}
SHIFT = 10  # from here on, Stirling's series has every digit
HALF_LOG_TAU = 0.5 * np.log(2 * np.pi)


def _stirling_rest(x: Any) -> Any:
    return sum(number / (n * (n - 1)) * x ** (1.0 - n) for n, number in BERNOULLI.items())


def _gammaln(x: Any) -> Any:
    far = x + SHIFT
    return (
        (far - 0.5) * np.log(far) - far + HALF_LOG_TAU + _stirling_rest(far) - sum(np.log(x + k) for k in range(SHIFT))
    )


def _digamma(x: Any) -> Any:
    far = x + SHIFT
    series = sum(number / n * far ** -float(n) for n, number in BERNOULLI.items())
    return np.log(far) - 0.5 / far - series - sum(1 / (x + k) for k in range(SHIFT))


def _trigamma(x: Any) -> Any:
    far = x + SHIFT
    series = sum(number * far ** (-1.0 - n) for n, number in BERNOULLI.items())
    return (1 + 0.5 / far) / far + series + sum(1 / np.square(x + k) for k in range(SHIFT))


def _log_ndtr(x: Any) -> Any:
    """From Taylor's series near zero, and Laplace's continued fraction in the tails."""
    size = np.abs(x)
    near, far, series = np.minimum(size, 2.5), np.maximum(size, 2.5), 1.0
    fraction, log_density = far, -0.5 * size * size - HALF_LOG_TAU
    for k in range(60, 0, -1):
        series, fraction = 1 + series * near * near / (2 * k + 1), far + k / fraction
    tail = np.where(size < 2.5, np.log(0.5 - np.exp(log_density) * near * series), log_density - np.log(fraction))
    return np.where(x < 0, tail, np.log1p(-np.exp(tail)))


def _own_or(name: str, series: Callable[[Any], Any], on: DeviceArray, *arguments: Any) -> Any:
    natives = [on.operand(argument, float) for argument in arguments]
    if module := OWN.get(on.device.library):
        return on.wrap(getattr(import_module(module), name)(*natives))
    return series(on.wrap(natives[-1]))


def _zeta(on: DeviceArray, power: float, x: Any) -> Any:
    if power != 2:
        raise on.refusal()
    return _own_or("zeta", _trigamma, on, power, x)


def _betaln(on: DeviceArray, a: Any, b: Any) -> Any:
    """The logs of two large gammas would cancel."""
    small, large, gammaln = np.minimum(a, b), np.maximum(a, b), partial(FUNCTIONS["gammaln"], on)
    both = small + large
    fall = small * (1 - np.log(both)) - (large - 0.5) * np.log1p(small / large)
    fall += _stirling_rest(large) - _stirling_rest(both)
    return gammaln(small) + np.where(large < SHIFT, gammaln(large) - gammaln(both), fall)


FUNCTIONS.update(
    gammaln=partial(_own_or, "gammaln", _gammaln),
    psi=partial(_own_or, "digamma", _digamma),
    log_ndtr=partial(_own_or, "log_ndtr", _log_ndtr),
    ndtr=lambda on, x: np.exp(FUNCTIONS["log_ndtr"](on, x)),  # PyTorch's own loses the lower tail
    logit=lambda on, x: np.log(x) - np.log1p(-x),
    _zeta=_zeta,
    betaln=_betaln,
)
