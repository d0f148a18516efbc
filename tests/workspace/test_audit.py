import csv

import numpy as np
import pytest

from tma_jax import InputError
from tma_jax.evaluation import audit, evaluate_identities
from tma_jax.workspace.corrections import audits


def test_the_interval_is_wilsons_and_exact_for_a_census():
    value, *ends = audit.precision(31, 39, 1000)
    scores = [(value - end) / (end * (1 - end) / 39) ** 0.5 for end in ends]
    assert value == 31 / 39 and scores == pytest.approx([1.645, -1.645], abs=1e-3)
    assert audit.precision(3, 4, 4) == (0.75,) * 3


@pytest.mark.parametrize("largest", [4, 40])
def test_the_precision_is_unbiased_and_covered(rng, largest):
    ids = np.arange(60).repeat(rng.integers(1, largest, 60))
    probabilities = rng.uniform(0.6, 1, len(ids))
    people = np.where(rng.random(len(ids)) < probabilities, ids, -1 - np.arange(len(ids)))
    truth, found = evaluate_identities(ids, people).precision, []
    for _ in range(200):
        first, second = audit.linked_sample(ids, probabilities, 39, rng).T
        assert len(first) == 39 and (ids[first] == ids[second]).all() and (first != second).all()
        found.append(audit.precision(np.sum(people[first] == people[second]), 39, 10**6))
    value, low, high = np.transpose(found)
    assert value.mean() == pytest.approx(truth, abs=0.015)
    assert np.mean((low <= truth) & (truth <= high)) > 0.85


def test_the_count_of_people_follows_the_answers():
    def count(vote, right):
        return audit.people(300, 100, right, 39, np.full(100, 0.1), np.pad([vote] * 21, (0, 79)))

    assert count(1, 39).high < 60 and 80 < count(-1, 39).value <= 100 < count(-1, 15).value


def truthful(site):
    return lambda *files: len({site.truth[file.stem.split("_")[0]] for file in files}) == 1


def test_an_audit_from_python(site):
    site.deliver(site.rows([*range(15)] * 4 + [*range(15, 25)]))
    assert site.open().audit() is None
    found = site.open().audit(truthful(site))
    assert found.precision.value == 1 > found.precision.low and found.ids == 25
    assert found.people.low <= 25 <= found.people.high < 30
    site.open().erase("person_1")
    assert site.open().audit().ids == 25
    with pytest.raises(InputError, match="True, False or None"):
        site.open().audit(lambda *_: "no")


def test_an_audit_by_csv_sees_wrong_links(site, tma):
    site.deliver(site.rows([*range(12)] * 4))
    site.truth |= {str(track): 100 + track for track in range(1, 13)}  # Each has a double.
    at, sheet = ("--workspace", site.work), site.folder / "audit.csv"
    assert "no audit" in tma("workspace", "audit", *at)
    tma("workspace", "audit", *at, "--out", sheet)
    assert "may hold answers" in tma("workspace", "audit", *at, "--out", sheet, fails=True)
    rows = list(csv.DictReader(sheet.read_text().splitlines()))
    lines = ["first,second,answer"]
    for row in rows:
        same = truthful(site)(site.folder / row["first"], site.folder / row["second"])
        lines.append(f"{row['first']},{row['second']},{'same' if same else 'different'}")
    sheet.write_text("\n".join(lines[:9]))
    assert "more answers" in tma("workspace", "import", *at, "--answers", sheet)
    sheet.write_text("\n".join(lines))
    assert "cannot see" in tma("workspace", "import", *at, "--answers", sheet)
    found = site.open().audit()
    assert len(rows) <= 60 and found.precision.low < 0.5 < found.precision.high < 0.75
    site.open().identify(site.folder / "ids.csv")
    assert f"{found.precision.value:.0%} of the pairs" in (site.folder / "ids.html").read_text()


@pytest.mark.parametrize("confirmed", [0, 6])
def test_an_audit_of_unsure_answers_gives_no_figure_and_the_last_one_stays(site, confirmed):
    site.deliver(site.rows([*range(15)] * 4))
    workspace = site.open()
    held = workspace.holdings()
    for person in list(held.members)[:confirmed]:
        workspace.confirm(f"person_{person}")
    assert workspace.audit(lambda *_: None) is None
    assert "no figure" in audits.summary(workspace.holdings())
    found = workspace.audit(truthful(site))
    workspace.start_audit()
    assert found and workspace.audit() == found


def test_an_audit_of_ids_without_links_states_no_precision(site):
    site.deliver(site.rows(range(25)))
    site.open().audit(truthful(site))
    assert "%" not in audits.summary(site.open().holdings())
