"""The families, by the names that users type."""

from galton.errors import DataError
from galton.families.beta import Beta
from galton.families.binomial import Binomial, QuasiBinomial
from galton.families.conditional import Conditional
from galton.families.family import Family
from galton.families.gaussian import Gaussian
from galton.families.hurdle import Hurdle
from galton.families.links import IDENTITY, INVERSE, INVERSE_SQUARED, LOG, LOGIT, Link, find_link
from galton.families.multinomial import Multinomial
from galton.families.negative_binomial import NegativeBinomial
from galton.families.ordinal import Ordinal
from galton.families.poisson import Poisson, QuasiPoisson
from galton.families.tweedie import EstimatedTweedie, Gamma, InverseGaussian, Tweedie
from galton.families.zero_inflated import ZeroInflated

CONDITIONAL = "conditional_logistic"  # which strata() chooses
FAMILIES: dict[str, Family] = {
    family.name: family
    for family in (
        Gaussian("gaussian", IDENTITY),
        Binomial("binomial", LOGIT),
        Poisson("poisson", LOG),
        Gamma("gamma", INVERSE, 2.0),
        InverseGaussian("inverse_gaussian", INVERSE_SQUARED, 3.0),
        Tweedie("tweedie", LOG, 1.5),
        NegativeBinomial("negative_binomial", LOG),
        QuasiBinomial("quasibinomial", LOGIT),
        QuasiPoisson("quasipoisson", LOG),
        Multinomial("multinomial", LOGIT),
        Ordinal("ordinal", LOGIT),
        Beta("beta", LOGIT),
        Conditional(CONDITIONAL, LOGIT),
    )
}


FORMS = {form.form: form for form in (ZeroInflated, Hurdle, EstimatedTweedie)}


def make_family(
    name: str, link: str | Link | None = None, n_classes: int = 2, form: str = "", **settings: float | str | None
) -> Family:
    family = FAMILIES[name].for_classes(n_classes)
    if given := {key: value for key, value in settings.items() if value is not None}:
        for key in given.keys() - family.settings.keys():
            owners = " or ".join(f'family="{other.name}"' for other in FAMILIES.values() if key in other.settings)
            raise DataError(f"{key} is for {owners or 'another family'}, not for the {name} family.")
        family = family.configured(**given)
    link = family.link if link is None else find_link(link)
    family = family if link is family.link else family.with_link(link)
    return FORMS[form].of(family) if form else family
