import io
import json

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st

import knockon as ko


@given(st.integers(1, 4), st.integers(0, 6), st.integers(0, 1000))
def test_graphs_respect_their_limits(ties, slack, seed):
    network = ko.preferential_attachment(200, ties, 2 * ties + slack, seed=seed)
    assert network.degree.max() <= 2 * ties + slack
    assert nx.is_connected(nx.from_scipy_sparse_array(network.adjacency))
    assert network.tie_count == ties * (200 - ties) or slack == 0


@pytest.mark.parametrize("graph", ["1,2", "2,5", "3,10"])
def test_the_paper_s_true_values(shared_data, graph):
    stored = json.loads(shared_data("network/paper_tables.json").read_text())["truth"][graph]
    ties, max_degree = map(int, graph.split(","))
    simulation = ko.simulate(ties=ties, max_degree=max_degree)
    found = [*simulation.truth[:3], simulation.true_effects(0.7, 0)["spillover"]]
    np.testing.assert_allclose(found, list(stored.values()), atol=0.01)


def test_linear_truth_on_any_graph():
    simulation = ko.simulate(nx.wheel_graph(300), process="scaled", outcome="continuous")
    np.testing.assert_allclose(simulation.truth[1:3], [0.8 - 0.4 * 0.7, 0.4], atol=0.003)
    assert not simulation.redraw(1).units.equals(simulation.units)
    assert simulation.redraw(0).units.equals(simulation.units)


def test_the_commands_go_together(run_cli, tmp_path):
    code, output, _ = run_cli("simulate", tmp_path, "--process", "scaled", "--format", "csv")
    truth = pd.read_csv(io.StringIO(output))["truth"]
    arguments = [
        "network",
        tmp_path / "units.csv",
        "--edges",
        tmp_path / "ties.csv",
        "--unit",
        "id",
    ]
    arguments += ["--outcome", "outcome", "--treatment", "treated", "--covariates", "x1,x2,x3"]
    for more in ([], ["--estimator", "auto-g"], ["--variance", "parzen", "--bandwidth", "leung"]):
        code, output, _ = run_cli(
            *arguments, "--policy", 0.7, "--baseline", 0.3, "--format", "csv", *more
        )
        table = pd.read_csv(io.StringIO(output))
        assert code == 0
        assert (np.abs(table["estimate"] - truth) < 3.5 * table["std_error"]).all()
    stacked = pd.read_csv(io.StringIO(run_cli(*arguments, "--by", "x1", "--format", "csv")[1]))
    assert list(stacked.groupby("result", sort=False).size()) == [5, 10]
    code, output, message = run_cli(*arguments, "--cluster", "x4")
    assert (code, output) == (2, "")
    assert "x4" in message and "Traceback" not in message
    assert run_cli("simulate", tmp_path)[0] == 2


def test_a_study_refuses_to_score_another_question():
    def at_the_observed_share(draw):
        return ko.aaipw(draw.units, draw.network, **draw.roles)

    def without_the_network(draw):
        models = {"outcome_model": "linear", "treatment_model": "linear"}
        return ko.aipw(draw.units, **draw.roles | {"unit": None}, **models)

    for estimators, message in [
        ({"a": at_the_observed_share}, "not the simulation's"),
        ({"a": without_the_network}, "whole network"),
        (at_the_observed_share, "must be a dict"),
    ]:
        with pytest.raises(ko.OptionError, match=message):
            ko.study(ko.simulate(n=300), estimators, replications=2, n_jobs=1)


def test_a_percentage_is_refused_at_once():
    with pytest.raises(ko.OptionError, match="from 0 to 1"):
        ko.simulate(policy=60)
