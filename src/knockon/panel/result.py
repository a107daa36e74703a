"""The result of `did`."""

from dataclasses import dataclass

from knockon.average.result import ModelledEffects
from knockon.results.changes import PanelEffects


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class DidEffects(PanelEffects, ModelledEffects):
    """The effect on the treated, from each unit's change between two periods."""
