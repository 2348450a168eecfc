"""Seeded damage to every kind of file: it is refused with a message, or still valid, within the caps."""

from collections import Counter

import numpy as np
import pytest

from tests.damaged.damage import damaged


@pytest.mark.parametrize("count", [2, pytest.param(60, marks=pytest.mark.full)])
def test_mutations(read_capped, originals, tmp_path, count):
    verdicts, failures = Counter(), []
    for number, (kind, (reader, original)) in enumerate(originals.items()):
        for seed in range(count):
            path = tmp_path / f"{number}-{seed}{original.suffix}"
            path.write_bytes(damaged(original, np.random.default_rng([count, number, seed])))
            answer = read_capped(reader, path)
            verdicts[answer["verdict"]] += 1
            if answer["verdict"] not in ("accepted", "refused"):
                failures.append(f"{kind}, {path}: {answer['verdict']}\n{answer['message']}")
    print(dict(verdicts))
    assert not failures, "\n".join(failures)
    assert verdicts["refused"] and verdicts["accepted"]


@pytest.mark.parametrize(
    "reader, verdict", [("hog", "out of memory"), pytest.param("spin", "SIGXCPU", marks=pytest.mark.full)]
)
def test_the_caps_bite(read_capped, reader, verdict):
    assert read_capped(reader, "nothing")["verdict"] == verdict
