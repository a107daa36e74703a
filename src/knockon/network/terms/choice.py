"""The columns that each model was asked for: a formula's, the default ones, or a search's."""

from knockon.models.choice import Model
from knockon.models.learners.auto import Auto
from knockon.network.exposure import Exposure
from knockon.network.roles import refuse_exposure_as_covariate
from knockon.network.terms.default import DefaultTerms, Terms
from knockon.network.terms.formula import FormulaTerms
from knockon.network.terms.searched import TermSearch


def both_terms(exposure: Exposure, outcome: Model, treatment: Model | None) -> tuple[Terms, Terms]:
    """Those of the outcome model, and of the treatment model: with none, the same."""
    first = second = _stated(exposure, outcome, for_outcome=True)
    if treatment is None:
        return first, second
    if treatment.design is None and (outcome.has_own_columns or treatment.has_own_columns):
        second = _stated(exposure, treatment, for_outcome=False)
    if isinstance(outcome.learner, Auto) and isinstance(first, DefaultTerms):
        search = TermSearch.run(first, assigned=treatment.design is not None)
        first = search.for_outcome()
    elif isinstance(treatment.learner, Auto) and isinstance(second, DefaultTerms):
        search = TermSearch.run(second, assigned=False)
    return first, search.for_treatment() if isinstance(treatment.learner, Auto) else second


def _stated(exposure: Exposure, model: Model, *, for_outcome: bool) -> Terms:
    terms: Terms
    if model.formula is None:
        terms = DefaultTerms.build(exposure, model.covariates(exposure.setting.sample))
    else:
        terms = FormulaTerms.build(exposure, model.formula, for_outcome=for_outcome)
    refuse_exposure_as_covariate(exposure.setting, terms.covariates)
    return terms
