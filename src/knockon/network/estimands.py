"""Each effect as a combination of arms: mean outcomes at one own treatment and one policy."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from knockon.arrays import Flags, Floats
from knockon.network.exposure import Exposure
from knockon.network.policies import Policy
from knockon.network.setting import Setting

OWN = ("untreated", "treated")


@dataclass(frozen=True)
class Arm:
    own: int
    policy: Policy
    by_chance: bool = False  # counts each unit by its own chance of this treatment under the policy
    among: tuple[int, ...] = ()  # keeps to units that could be at each of these exposure levels

    def members(self, exposure: Exposure) -> Flags | bool:
        levels = exposure.levels
        if levels is None or not self.among:
            return True
        return np.all([levels.attainable(level) for level in self.among], axis=0)

    @property
    def share(self) -> Floats | float:
        return _chance_of(self.own, self.policy) if self.by_chance else 1.0

    def label(self, exposure: Exposure) -> str:
        if exposure.levels is not None and self.policy.level is not None:
            return f"{OWN[self.own]}, neighbours {exposure.levels.names[self.policy.level]}"
        how = " by the policy" if self.by_chance else ""
        return f"{OWN[self.own]}{how}, others at {self.policy}"


@dataclass(frozen=True)
class Estimand:
    term: str
    arms: dict[Arm, float]
    keys: dict[str, object] = field(default_factory=dict)
    sides: tuple[dict[Arm, float], ...] = ()  # of a contrast: what is subtracted, and from what

    @classmethod
    def contrast(
        cls, term: str, first: dict[Arm, float], second: dict[Arm, float], keys: dict[str, object]
    ) -> "Estimand":
        combined = {arm: first.get(arm, 0) - second.get(arm, 0) for arm in first | second}
        return cls(
            term, {arm: part for arm, part in combined.items() if part}, keys, (second, first)
        )

    @property
    def is_contrast(self) -> bool:
        return abs(sum(self.arms.values())) < 1e-9


def policy_estimands(
    policies: Sequence[Policy], baselines: Sequence[Policy], spillover_on: int = 0
) -> Iterator[Estimand]:
    for policy in policies:
        keys: dict[str, object] = {"policy": policy.label}
        yield Estimand("mean", _mean(policy), keys)
        yield Estimand.contrast("direct", {Arm(1, policy): 1}, {Arm(0, policy): 1}, keys)
        for baseline in baselines:
            both, reference = keys | {"baseline": baseline.label}, {Arm(0, baseline): 1.0}
            sides = {Arm(spillover_on, policy): 1.0}, {Arm(spillover_on, baseline): 1.0}
            yield Estimand.contrast("spillover", *sides, both)
            yield Estimand.contrast("total", {Arm(1, policy): 1}, reference, both)
            yield Estimand.contrast("overall", _mean(policy), _mean(baseline), both)


def arm_estimands(policies: Sequence[Policy]) -> Iterator[Estimand]:
    for policy in policies:
        for own, name in enumerate(OWN):
            yield Estimand("mean", {Arm(own, policy): 1}, {"own": name, "policy": policy.label})


def level_estimands(exposure: Exposure) -> Iterator[Estimand]:
    """Each pair of own treatment and exposure level, against untreated at the lowest level."""
    share = float(exposure.setting.sent.mean())
    for level in range(0 if exposure.levels is None else len(exposure.levels.names)):
        for own in (0, 1) if level else (1,):
            among = tuple(sorted({0, level}))
            arm = Arm(own, Policy(share, level=level), among=among)
            reference = Arm(0, Policy(share, level=0), among=among)
            yield Estimand.contrast(
                "contrast", {arm: 1}, {reference: 1}, {"exposure": arm.label(exposure)}
            )


def meanings(
    exposure: Exposure,
    policies: Sequence[Policy],
    baselines: Sequence[Policy],
    spillover_on: int,
    contagion: bool,
) -> dict[str, str]:
    policy, baseline = _chance_text(policies, "policy"), _chance_text(baselines, "baseline")
    setting, receiver = exposure.setting, ("an untreated", "a treated")[spillover_on]
    others = "its neighbours" if len(setting.rings) == 1 else f"all within {reach_text(setting)}"
    others = "the rest of its group" if setting.groups else others
    others = "all other units" if contagion else others
    texts = {
        "mean": f"The average outcome if each unit's chance of treatment were {policy}.",
        "direct": f"The effect of a unit's own treatment, if {others} had a chance of {policy}.",
        "spillover": f"The effect on {receiver} unit if {others} had a chance of {policy} "
        f"rather than {baseline}.",
        "total": "Direct plus spillover on the untreated."
        if spillover_on
        else "Direct plus spillover.",
        "overall": f"The change in the average outcome if each unit's chance were {policy} rather "
        f"than {baseline}.",
    }
    if exposure.levels is not None:
        texts["contrast"] = (
            f"The effect of that exposure against untreated, neighbours {exposure.levels.names[0]}"
            ", among units that could have either."
        )
    return texts


def reach_text(setting: Setting) -> str:
    if (places := setting.network.places) is not None:
        return places.points.length_text(places.within[-1])
    steps = "1 step" if setting.steps == 1 else f"{setting.steps} steps"
    return "the group" if setting.groups else steps


def _chance_text(policies: Sequence[Policy], name: str) -> str:
    return str(policies[0]) if len(policies) == 1 else f"the row's {name}"


def _mean(policy: Policy) -> dict[Arm, float]:
    chances = {own: _chance_of(own, policy) for own in (0, 1)}
    return {
        Arm(own, policy, by_chance=np.ndim(chance) > 0): 1.0 if np.ndim(chance) else float(chance)
        for own, chance in chances.items()
        if np.any(chance)
    }


def _chance_of(own: int, policy: Policy) -> Floats | float:
    return policy.probability if own else 1 - policy.probability
