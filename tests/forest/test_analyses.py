import io

import numpy as np
import pytest
import statsmodels.api as sm

import knockon as ko
from knockon.forest.ranking import areas_and_curve


def assert_same(table, peer):
    assert table.estimate.to_numpy() == pytest.approx(np.asarray(peer.params))
    assert table.std_error.to_numpy() == pytest.approx(np.asarray(peer.bse))


def test_projection_agrees_with_statsmodels(fit, people, scores):
    table = fit.best_linear_projection(["age", "weight"]).tidy()
    assert_same(
        table, sm.OLS(scores, sm.add_constant(people[["age", "weight"]])).fit(cov_type="HC3")
    )
    assert table.conf_low[1] < 2 < table.conf_high[1]


def test_projection_names_what_it_cannot_estimate(grow, people):
    fit = grow(people.assign(twice=2 * people.age, alone=people.index == 0), trees=8)
    with pytest.raises(ko.FitError, match="'twice'"):
        fit.best_linear_projection(["age", "twice", "weight"])
    statuses = fit.best_linear_projection(["age", "alone"]).tidy().status
    assert list(statuses) == ["sound", "sound", "no interval"]


def test_calibration_agrees_with_statsmodels(fit, people):
    effects, dose = fit.predict().estimate, people.took - fit.propensity
    design = np.column_stack([dose * effects.mean(), dose * (effects - effects.mean())])
    peer = sm.OLS(people.score - fit._scorer.model.fitted.outcome, design).fit(cov_type="HC3")
    table = fit.calibration().tidy()
    assert_same(table, peer)
    assert table.p_value[1] == pytest.approx(peer.pvalues.iloc[1] / 2, rel=1e-3)
    assert "found real" in fit.calibration().finding


def test_subgroups_are_averages_over_subsets(fit, people):
    table = fit.by("town").tidy().set_index("group")
    east = fit.average(subset=people.town == "east").tidy().iloc[0]
    assert tuple(table.loc["east", ["estimate", "std_error"]]) == (east.estimate, east.std_error)
    halves = fit.by("age", bins=2).tidy()
    assert ((halves.conf_low < [0.5, 1.5]) & (halves.conf_high > [0.5, 1.5])).all()
    assert fit.by("income", bins=3).tidy().group.iloc[-1] == "(missing)"
    with pytest.raises(ko.LimitError, match="bins"):
        fit.by("age")


def test_a_group_with_one_arm_is_withheld(fit):
    result = fit.by("took")
    assert set(result.tidy().status) == {"withheld"}
    assert "fewer than 5 treated" in result.notes[0]


def test_ranking_agrees_with_its_definition(fit, people, scores):
    ordered = scores[np.argsort(-people.age)]
    counts = np.arange(1, len(scores) + 1)
    curve = np.cumsum(ordered) / counts - scores.mean()
    result = fit.rank_effects("age")
    table = result.tidy()
    assert list(table.estimate) == pytest.approx([curve.mean(), (curve * counts).mean() / 2000])
    assert result.curve.estimate.to_numpy() == pytest.approx(curve[99::100])
    # With known ranks u, the Qini coefficient is the mean of (1/2 - u) times the score.
    influence = (0.5 - counts / 2000) * (ordered - scores.mean())
    assert table.std_error[1] == pytest.approx(influence.std() / np.sqrt(2000), rel=0.15)


def test_tied_priorities_share_their_scores():
    mass, totals = np.ones(4), np.array([3.0, 1, 0, 0])
    tied = areas_and_curve(mass, totals, np.array([0, 0, 1, 1]))
    assert tied == pytest.approx(areas_and_curve(mass, np.array([2.0, 2, 0, 0]), np.arange(4)))
    assert areas_and_curve(mass, totals, np.zeros(4, int)) == pytest.approx(0)


def test_the_forests_own_ranking_finds_only_real_differences(fit, grow, people):
    assert fit.rank_effects().tidy().conf_low[0] > 0
    flat = grow(people.assign(score=people.score - 2 * people.age * people.took))
    assert flat.rank_effects().tidy().p_value[0] > 0.05
    assert flat.calibration().tidy().p_value[1] > 0.05


def test_importance_and_forest_weights_point_to_age(fit, people):
    shares = fit.importance()
    assert shares.sum() == pytest.approx(1)
    assert shares["age"] == shares.iloc[0] > 0.5
    weights = fit.forest_weights(people.head(2).assign(age=[0.1, 0.9]))
    assert weights.sum(axis=1) == pytest.approx(1)
    assert weights @ people.age.to_numpy() == pytest.approx([0.1, 0.9], abs=0.15)


def test_plots_draw_and_keep_text_as_text(grow, people):
    fit = grow(people.assign(town=people.town.replace("east", r"$\oops$")), trees=20)
    figures = [*fit.figures().values(), fit.plot("town"), fit.rank_effects("age").plot()]
    for figure in figures:
        figure.savefig(io.BytesIO(), format="png", dpi=30)
    assert sum(bar.get_height() for bar in figures[0].axes[0].containers[0]) == len(people)
    assert len(figures[3].axes[0].get_xticklabels()) == 3
