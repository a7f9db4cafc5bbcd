"""`(1 | zone)` as credibility. With gamma risks and Poisson claims, the Bayes answer is Bühlmann's, in closed form."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import galton

RATE, SHAPE, N_ZONES = 0.1, 12, 1500


@pytest.fixture(scope="module")
def zones():
    rng = np.random.default_rng(0)
    risk, years = RATE * rng.gamma(SHAPE, 1 / SHAPE, N_ZONES), np.exp(rng.uniform(np.log(2), np.log(5000), N_ZONES))
    data = {"zone": [f"z{at:04}" for at in range(N_ZONES)], "years": years, "claims": rng.poisson(years * risk)}
    fit = galton.fit("claims ~ (1 | zone)", data, family="poisson", offset="log(years)")
    return fit, risk, years, data["claims"], fit.predict(data) / years


def test_it_is_close_to_the_bayes_answer(zones):
    _, risk, years, claims, rates = zones
    bayes = RATE * (SHAPE + claims) / (SHAPE + RATE * years)
    assert np.abs(rates / bayes - 1).mean() < 0.03
    assert np.mean((rates - risk) ** 2) < 1.05 * np.mean((bayes - risk) ** 2)


def test_thin_zones_shrink_and_thick_ones_speak_for_themselves(zones):
    _, _, years, claims, rates = zones
    assert rates[years < 10].std() < 0.1 * (claims / years)[years < 10].std()
    assert_allclose(rates[years > 3000], (claims / years)[years > 3000], rtol=0.05)


def test_a_new_zone_gets_the_median_rate_which_is_below_the_books(zones):
    fit, risk, *_ = zones
    with pytest.warns(galton.GaltonNote, match="random effects of zero"):
        [new] = fit.predict({"zone": ["new"], "years": [1]})
    lift = np.exp(fit.variances()["sd"][0] ** 2 / 2)
    assert_allclose([new, new * lift], [np.median(risk), risk.mean()], rtol=0.015)
    assert new < 0.975 * risk.mean()
    assert f"mean level's rate, give it {lift:.4f}" in " ".join(str(fit.rating_table()).split())
