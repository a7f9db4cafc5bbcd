"""Bring a saved model of an earlier format up to the present one, a version at a time."""

from typing import Any

Document = dict[str, Any]


def migrated(document: Document, version: int) -> Document:
    for step in (_from_version_1,)[version - 1 :]:
        step(document)
    return document


def _from_version_1(document: Document) -> None:
    document["predictors"]["every_level"] = []
