from . import (
    balance as balance,
    confounding as confounding,
    design as design,
    estimates as estimates,
    forest as forest,
    impact as impact,
    network as network,
    rollout as rollout,
)
from .canvas import Figure as Figure
