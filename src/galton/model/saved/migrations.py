"""Bring a saved model of an earlier format up to the present one, a version at a time."""

import math
from typing import Any

from galton.families.choice import FAMILIES

Document = dict[str, Any]


def migrated(document: Document, version: int) -> Document:
    for step in (_from_version_1,)[version - 1 :]:
        step(document)
    return document


def _from_version_1(document: Document) -> None:
    statistics, predictors = document["statistics"], document["predictors"]
    predictors |= {"every_level": [], "frequency": None, "strata": [], "submodels": {}, "groupings": []}
    document["groups"] = []
    statistics |= {"n_rows": statistics["n_obs"], "rank": statistics["n_obs"] - statistics["df_resid"]}
    kind, name = "trials" if document["response"]["classes"] else "prior", predictors.get("weights")
    document["weights"] = [] if name is None else [{"kind": kind, "name": name}]
    known = FAMILIES[document["family"]["name"]].fixed_dispersion
    document["testing"] = {"df": math.inf if known else statistics["df_resid"]}  # as it was saved, even with clusters
    document["response"]["counted"] = document["response"]["name"].startswith("cbind(")
    document["provenance"]["descended"] = "gradient descent" in document["provenance"]["method"]
