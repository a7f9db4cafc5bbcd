"""A family from the names that users type."""

import math
from dataclasses import replace

from galton.errors import DataError
from galton.families.distributions import Binomial, Gaussian, NegativeBinomial, Poisson, Tweedie
from galton.families.family import Family
from galton.families.links import IDENTITY, INVERSE, INVERSE_SQUARED, LOG, LOGIT, PROBABILITY_LINKS, Link, find_link
from galton.families.multinomial import Multinomial

FAMILIES: dict[str, Family] = {
    family.name: family
    for family in (
        Gaussian("gaussian", IDENTITY),
        Binomial("binomial", LOGIT),
        Poisson("poisson", LOG),
        Tweedie("gamma", INVERSE, 2.0),
        Tweedie("inverse_gaussian", INVERSE_SQUARED, 3.0),
        Tweedie("tweedie", LOG, 1.5),
        NegativeBinomial("negative_binomial", LOG),
        Binomial("quasibinomial", LOGIT),
        Poisson("quasipoisson", LOG),
        Multinomial("multinomial", LOGIT, 2),
    )
}


def make_family(
    name: str, link: str | Link | None = None, power: float | None = None, theta: float = math.inf, n_classes: int = 2
) -> Family:
    family = FAMILIES[name]
    if power is not None:
        family = _with_power(family, power)
    if isinstance(family, NegativeBinomial):
        family = replace(family, theta=theta)
    if isinstance(family, Multinomial):
        family = replace(family, n_classes=n_classes)
    link = family.link if link is None else find_link(link)
    if link is family.link:
        return family
    if isinstance(family, Multinomial):
        raise DataError("The multinomial family has only the logit link.")
    if link in PROBABILITY_LINKS and not isinstance(family, Binomial | Gaussian):
        raise DataError(f"The {link.name} link is for probabilities, so it doesn't suit the {name} family.")
    return replace(family, link=link)


def _with_power(family: Family, power: float) -> Family:
    if family.name != "tweedie":
        raise DataError(f'power is for family="tweedie", not for the {family.name} family.')
    if power == 0:
        return Gaussian("tweedie", LOG)
    if power == 1:
        return Poisson("tweedie", LOG)
    if not 1 < power < math.inf:
        raise DataError(f"No tweedie distribution has power={power}. Use 0, or 1 and above; 1.5 suits claim costs.")
    return Tweedie("tweedie", LOG, float(power))


def power_of(family: Family) -> float | None:
    """The inverse of the `power` option."""
    if family.name != "tweedie":
        return None
    return family.power if isinstance(family, Tweedie) else float(isinstance(family, Poisson))
