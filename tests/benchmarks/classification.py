"""Accuracy of the classify task on the labelled FIRST sets. Prints JSON.

Use --split valid while changing anything, and --split test only to report.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
from astropy.table import Table

import hetutasks

DATA = Path(__file__).resolve().parents[3] / "shared/data"


def scored(folder, rows, classes, **options):
    with tempfile.TemporaryDirectory() as scratch:
        inputs = [str(DATA / folder / name) for name in rows["file"]]
        found = hetutasks.classify(
            inputs, outfile=f"{scratch}/c.csv", classes=classes, quiet=True, **options
        )
    return np.column_stack([rows["class"], found["label"]])


def summary(pairs, classes):
    counts = {
        true: {
            said: int(np.sum((pairs == [true, said]).all(axis=1))) for said in (*classes, "none")
        }
        for true in np.unique(pairs[:, 0])
    }
    return {
        "count": len(pairs),
        "accuracy": round(np.mean(pairs[:, 0] == pairs[:, 1]), 4),
        "true_by_said": counts,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--split", default="valid")
    parser.add_argument("--hetu_model")
    options = vars(parser.parse_args())
    split, four, two, five = (
        options.pop("split"),
        ("cs", "fr1", "fr2", "ht"),
        ("fr1", "fr2"),
        ("cs", "fr1", "fr2", "ht", "cj"),
    )
    sets = {
        name: Table.read(DATA / name / "labels.csv") for name in ("galaxies", "first", "corejet")
    }
    galaxies, first, jets = (rows[rows["split"] == split] for rows in sets.values())
    first = first[(first["confident"] == 1) & np.isin(first["class"], two)].group_by("bmaj_arcsec")
    beams = [
        scored("first", rows, two, beam=(rows["bmaj_arcsec"][0] / 3600, 5.4 / 3600, 0), **options)
        for rows in first.groups
    ]
    figures = {
        "galaxies": summary(scored("galaxies", galaxies, four, **options), four),
        "first": summary(np.vstack(beams), two),
        "corejet_agreement": summary(scored("corejet", jets, five, **options), five),
    }
    print("\n".join(json.dumps({name: value}) for name, value in figures.items()))
