"""A panel of workers, and its models both with absorbed effects and with dummies."""

import numpy as np
import polars as pl
from numpy.testing import assert_allclose

import galton


def panel(seed=0, n_workers=30, n_years=10):
    random, n = np.random.default_rng(seed), n_workers * n_years
    worker, year = np.divmod(np.arange(n), n_years)
    firm, x, z = random.integers(8, size=n), random.normal(size=n) + worker / 30, random.normal(size=n)
    eta = 0.3 * x - 0.2 * z + np.sin(worker) / 3 + firm / 20
    mean, share = np.exp(eta + 1), 1 / (1 + np.exp(0.5 - eta))
    return pl.DataFrame(
        {"worker": worker, "firm": firm, "year": year, "x": x, "z": z, "arm": random.choice(list("abc"), n)}
        | {"y": eta + random.normal(size=n), "count": random.negative_binomial(3, 3 / (3 + mean))}
        | {"cost": random.gamma(8, mean / 8), "share": random.beta(9 * share, 9 * (1 - share))}
        | {"event": np.where(year < 2, (worker + year) % 2, random.random(n) < share)}
        | {"w": random.uniform(0.5, 2, n), "copies": random.integers(1, 4, n), "region": random.integers(45, size=n)}
    )


DATA = panel()


def both(left, data=DATA, factors=("worker", "firm", "year"), **options):
    dummies = " + ".join(f"C({name})" for name in factors)
    response, terms = left.split("~")
    return (
        galton.fit(f"{left} | {' + '.join(factors)}", data, **options),
        galton.fit(f"{response} ~ {dummies} + {terms}", data, **options),
    )


def assert_same(absorbed, dummies, rtol=2e-6):
    names = absorbed.model.names
    for field in ("coef", "se", "p_value"):
        got, wanted = ([getattr(fit, field)[name] for name in names] for fit in (absorbed, dummies))
        assert_allclose(got, wanted, rtol=rtol * (100 if field == "p_value" else 1), err_msg=field)
    for field in ("n_obs", "df_resid", "deviance", "null_deviance", "dispersion", "loglik", "aic"):
        assert_allclose(getattr(absorbed, field), getattr(dummies, field), rtol=rtol, err_msg=field)
    assert_allclose(absorbed.predict(), dummies.predict(), rtol=rtol, atol=1e-8)
