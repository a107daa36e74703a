import io

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import knockon as ko


def shops(seed, shares=(0.2, 0.8), each=20):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"stratum": np.repeat(range(len(shares)), each)})
    table["treatment"] = np.concatenate([rng.permutation(each) < s * each for s in shares])
    table["sales"] = 50 * table.stratum + 2 * table.treatment + rng.normal(0, 3, len(table))
    return table.assign(cluster=range(len(table)))


def test_unequal_chances_give_the_mean_of_the_strata():
    table = shops(0)
    cells = table.groupby(["stratum", "treatment"]).sales
    means, variances = cells.mean().unstack(), cells.var() / cells.size()
    for options in ({}, {"strata": "stratum"}):
        fit = ko.cluster_effect(table, outcome="sales", **options)
        assert fit.estimate == pytest.approx((means[True] - means[False]).mean())
        assert fit.std_error == pytest.approx(np.sqrt(variances.sum()) / 2, rel=0.03)
        assert fit.outcome_weights @ table.sales == pytest.approx(fit.estimate)


def test_pairs_give_the_paired_t_test():
    table = shops(0, [0.5] * 12, each=2)
    fit = ko.cluster_effect(table, outcome="sales", strata="stratum")
    paired = stats.ttest_rel(table.sales[table.treatment], table.sales[~table.treatment])
    row = fit.tidy().iloc[0]
    assert row.p_value == pytest.approx(paired.pvalue)
    assert (row.conf_low, row.conf_high) == pytest.approx(tuple(paired.confidence_interval()))


def test_stratified_intervals_cover():
    rows = pd.concat(ko.cluster_effect(shops(seed), outcome="sales").tidy() for seed in range(300))
    assert 0.91 < ((rows.conf_low < 2) & (rows.conf_high > 2)).mean() < 0.98


def test_a_stratum_of_one_arm_leaves_and_is_counted():
    fit = ko.cluster_effect(shops(0, (0.5, 0.5, 1)), outcome="sales", strata="stratum")
    two = ko.cluster_effect(shops(0, (0.5, 0.5, 1))[:40], outcome="sales", strata="stratum")
    assert fit.estimate == pytest.approx(two.estimate)
    assert any("20 (20 treated" in note for note in fit.notes)


def test_with_no_clusters_it_is_an_experiment_on_individuals():
    table = shops(0, [0.5], each=60).drop(columns="cluster")
    fit = ko.cluster_effect(table, outcome="sales")
    welch = stats.ttest_ind(*(table.sales[table.treatment == a] for a in (1, 0)), equal_var=False)
    assert fit.estimate / fit.std_error == pytest.approx(welch.statistic)
    villages = table.assign(village=np.arange(60) % 5 + 5 * table.treatment)
    with pytest.raises(ko.OptionError, match="each 'village' have the same treatment"):
        ko.cluster_effect(villages, outcome="sales")


def test_the_command_takes_pairs_of_individuals(run_cli, tmp_path):
    table = shops(0, [0.5] * 12, each=2).drop(columns="cluster")
    table.to_csv(tmp_path / "shops.csv", index=False)
    options = ["--outcome", "sales", "--strata", "stratum", "--format", "csv"]
    status, output, messages = run_cli("analyze", tmp_path / "shops.csv", *options)
    assert not status and "strata" not in messages
    expected = ko.cluster_effect(table, outcome="sales", strata="stratum").std_error
    assert pd.read_csv(io.StringIO(output)).std_error[0] == pytest.approx(expected)
