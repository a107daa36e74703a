import io

import numpy as np
import pandas as pd
import pytest

import knockon as ko

SPELLINGS = {
    "numbers": lambda n: n,
    "padded": "{:04d}".format,
    "decimals": lambda n: f"{n // 20}.{n % 20 + 1}",
    "long": lambda n: str(10**19 + n),
    "awkward": lambda n: ("=A{}", "-x{}", "é, {}", "'q{}")[n % 4].format(n),
}


@pytest.fixture(params=SPELLINGS)
def people(request, town, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    spell = SPELLINGS[request.param]
    table = pd.DataFrame({"id": town.network.nodes.map(spell), "before": town.earlier.to_numpy()})
    ko.write_table(table.assign(street=town.streets.to_numpy()), "people.csv")
    ko.write_table(town.network.edges().map(spell), "ties.csv")
    return table


DESIGN = "design ties.csv --data people.csv --unit id --spillover 0.5 --pre-outcome before"


def test_an_assignment_is_read_back_with_its_outcomes(run_cli, people):
    code, output, messages = run_cli(*DESIGN.split(), "--compare", "street", "--effect", 0.5)
    assert code == 0 and "street" in output and "Power" in output and "Wrote" in messages
    written = ko.read_table("assignment.csv", text_columns="id")
    assert set(written["id"]) == set(people["id"].astype(str))

    written["y"] = 0.7 * written["treatment"] + np.random.default_rng(0).normal(size=len(written))
    ko.write_table(written[["id", "y"]][::-1].rename(columns={"id": "person"}), "outcomes.csv")
    ko.write_table(written, "both.csv")
    expected = ko.cluster_effect(
        written, outcome="y", unit="id", network=ko.read_network("ties.csv")
    )
    for files in ("assignment.csv outcomes.csv --unit person", "both.csv"):
        code, output, _ = run_cli(
            *f"analyze {files} --outcome y --edges ties.csv --format csv".split()
        )
        assert code == 0
        pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(output)), expected.tidy())


@pytest.mark.parametrize("people", ["padded"], indirect=True)
def test_nothing_is_overwritten_or_quietly_unmatched(run_cli, people, tmp_path):
    assert run_cli(*DESIGN.split())[0] == 0
    first = (tmp_path / "assignment.csv").read_bytes()
    code, _, message = run_cli(*DESIGN.split(), "--seed", 1)
    assert code == 2 and "--overwrite" in message
    assert run_cli(*DESIGN.split(), "--output", "ties.csv", "--overwrite")[0] == 2
    assert (tmp_path / "assignment.csv").read_bytes() == first

    analyze = ["analyze", "assignment.csv", "outcomes.csv", "--outcome", "before"]
    ko.write_table(people.iloc[5:], "outcomes.csv")
    assert "is missing for 5 " in run_cli(*analyze)[1]
    ko.write_table(people.assign(id=people["id"].astype(int)), "outcomes.csv")
    code, _, message = run_cli(*analyze)
    assert code == 2 and "never assigned" in message
