# Every public name. `lazy_loader` reads this file, and so do editors and type checkers.
from .average.api import (
    aipw as aipw,
    ipw as ipw,
    matching as matching,
    partial_linear as partial_linear,
    regression_adjustment as regression_adjustment,
)
from .average.result import AdjustedEffects as AdjustedEffects, ModelledEffects as ModelledEffects
from .data.network import Network as Network
from .data.places import Conley as Conley
from .errors import (
    DataError as DataError,
    FileWarning as FileWarning,
    FitError as FitError,
    KnockonError as KnockonError,
    LimitError as LimitError,
    OptionError as OptionError,
    OverlapError as OverlapError,
)
from .experiment.api import causal_clustering as causal_clustering, cluster_effect as cluster_effect
from .experiment.result import ClusterDesign as ClusterDesign, ClusterEffects as ClusterEffects
from .experiment.saturation import (
    SaturationDesign as SaturationDesign,
    saturation_design as saturation_design,
)
from .files import (
    read_network as read_network,
    read_table as read_table,
    write_table as write_table,
)
from .forest.api import (
    causal_forest as causal_forest,
    did_forest as did_forest,
    load_forest as load_forest,
)
from .forest.ranking import Ranking as Ranking
from .forest.result import CausalForest as CausalForest, DidForest as DidForest
from .impact.api import causal_impact as causal_impact, impact_power as impact_power
from .impact.placebos import Placebos as Placebos
from .impact.power import ImpactPower as ImpactPower
from .impact.result import Impact as Impact, Impacts as Impacts
from .inference.hac import NetworkHAC as NetworkHAC
from .models.assignment import (
    Bernoulli as Bernoulli,
    ClusterRandomization as ClusterRandomization,
    CompleteRandomization as CompleteRandomization,
    CustomDesign as CustomDesign,
)
from .models.saturation import TwoStage as TwoStage
from .models.trees.estimator import RegressionForest as RegressionForest
from .network.api import aaipw as aaipw, auto_g as auto_g
from .network.exposure import Threshold as Threshold
from .network.missing import MissingTies as MissingTies, missing_ties as missing_ties
from .network.reach.api import reach as reach
from .network.reach.result import ReachEffects as ReachEffects
from .network.result import NetworkEffects as NetworkEffects
from .panel.api import did as did, event_study as event_study
from .panel.result import DidEffects as DidEffects
from .panel.study import EventStudy as EventStudy
from .reporting import report as report
from .reporting.comparison import Comparison as Comparison, compare as compare
from .results.balance import Balance as Balance, balance as balance
from .results.base import Result as Result
from .results.effects import Differences as Differences, Effects as Effects
from .results.outcomes import SeveralOutcomes as SeveralOutcomes
from .results.randomization import RandomizationTest as RandomizationTest
from .results.sensitivity import Sensitivity as Sensitivity, sensitivity as sensitivity
from .results.weighted import WeightedEffects as WeightedEffects
from .simulation.graphs import preferential_attachment as preferential_attachment
from .simulation.rollouts import (
    RolloutSimulation as RolloutSimulation,
    simulate_rollout as simulate_rollout,
)
from .simulation.simulator import Simulation as Simulation, simulate as simulate
from .simulation.studies import study as study
from .version import __version__ as __version__
