"""The auto-logistic probability of each unit's observed exposure, given all outside its reach.

Given the unit's own treatment, its neighbours fall into independent components. Each becomes a
polynomial in the number treated, and the polynomials are multiplied:

- a component that is small or thin is summed exactly, by eliminating its units one at a time;
- any other is cut into blocks, each filtered with a Gaussian law for the fields given the count.
  Ties between blocks enter through their means and through the total count.

This is one file because numba does not notice when a cached kernel's callee changes in another.
"""

import math
from typing import Any

import numpy as np
from numba import njit

from knockon.arrays import Flags, Floats, Ints

_STRONG_COUPLING = 0.3  # past this, filtering can err by over 1%, so exact sums get more room
_BLOCK = 40  # filtering costs the fourth power of this
_NEGLIGIBLE = 1e-250
_FIELD_LIMIT = 300.0

# Only the entry point is called from Python, and leaving out wrappers shortens compiling.
_OPTIONS: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
_inner = njit(error_model="numpy", fastmath={"contract"}, **_OPTIONS)
# These run for every unit. Inlining lets numba drop the reference counting around each call.
_inlined = njit(error_model="numpy", fastmath={"contract"}, forceinline=True, **_OPTIONS)

Graph = tuple[Ints, Ints, Floats]  # row starts, neighbours, tie weights
Plan = tuple[Ints, Ints, Ints, Flags]  # order, place in it, piece starts, which pieces are exact


@njit(cache=True, nogil=True, error_model="numpy")
def exposure_laws(
    units: Ints,
    reach: tuple[Ints, Ints, Ints],
    ties: Graph,
    model: tuple[Floats, Floats, Floats],
    eta: float,
    levels: tuple[Ints, Ints],
    switches: tuple[bool, bool, bool],
    results: tuple[Floats, Floats, Floats, Floats, Flags],
) -> float:
    """Add each unit's log probability, and its derivatives, to `results`.

    reach: row starts, members and each member's class. Classes are counted one after another,
        each given those before it.
    ties: every tie once, stored at its end of lower degree so that hubs are cheap.
    model: fields, treatments, and weighted sums of treated neighbours.
    levels: where each unit's table from count to exposure level starts, and those tables. Empty
        if the count is the exposure.
    switches: whether own treatment is part of the exposure; whether the whole vector is; and
        whether to take the members in reverse, which shows the size of any approximation.
    results: log probability; its derivatives in the unit's own field, in each member's field and
        in eta; and whether it is approximate.
    """
    starts, members, classes = reach
    place = np.zeros(len(starts) - 1, np.int32)
    warmed = 0.0
    for unit in units:
        first, last = starts[unit], starts[unit + 1]
        # Reads that do not wait on each other bring the members' data into the cache together.
        for member in members[first:last]:
            warmed += model[0][member] + model[1][member] + model[2][member] + place[member]
            if ties[0][member] < len(ties[1]):
                warmed += ties[1][ties[0][member]]
        entries = np.empty(last - first, np.int64)
        done, with_own = -1, switches[0]
        while True:
            size, current = 0, 1 << 30
            for step in range(last - first):
                entry = last - 1 - step if switches[2] else first + step
                if classes[entry] > done:
                    entries[size] = entry
                    size += 1
                    current = min(current, classes[entry])
            if size == 0 and not with_own:
                break
            nodes = np.empty(size + 1, np.int64)
            counted = np.empty(size, np.int64)
            for j in range(size):
                nodes[j] = members[entries[j]]
                counted[j] = classes[entries[j]] == current and not switches[1]
            nodes[size] = unit
            graph, to_own, outside = _neighbourhood(nodes, with_own, ties, model, place)
            _add_class(
                nodes, entries, counted, graph, to_own, outside, model, eta, levels,
                with_own, switches[1], results,
            )  # fmt: skip
            done, with_own = current, False
    return warmed  # or the compiler would drop those reads


@_inlined
def _neighbourhood(
    nodes: Ints, with_own: bool, ties: Graph, model: tuple[Floats, Floats, Floats], place: Ints
) -> tuple[Graph, Floats, Floats]:
    """The ties among the members, their ties to the unit (last), and what reaches them all from
    treated units outside."""
    tie_starts, tie_ends, tie_weights = ties
    treated, load = model[1], model[2]
    size = len(nodes) - 1
    free = size + 1 if with_own else size
    outside = np.zeros(size + 1)
    to_own = np.zeros(size + 1)
    starts = np.zeros(size + 2, np.int64)
    for j in range(free):
        place[nodes[j]] = j + 1
        outside[j] = load[nodes[j]]
    inner = 0
    for j in range(free):
        for tie in range(tie_starts[nodes[j]], tie_starts[nodes[j] + 1]):
            other = place[tie_ends[tie]] - 1
            if other >= 0:
                outside[j] -= tie_weights[tie] * treated[nodes[other]]
                outside[other] -= tie_weights[tie] * treated[nodes[j]]
                if max(j, other) == size:
                    to_own[min(j, other)] = tie_weights[tie]
                else:
                    starts[j + 2] += 1
                    starts[other + 2] += 1
                    inner += 2
    ends = np.empty(inner, np.int64)
    weights = np.empty(inner)
    if inner:
        for j in range(size):
            starts[j + 2] += starts[j + 1]
        for j in range(size):
            for tie in range(tie_starts[nodes[j]], tie_starts[nodes[j] + 1]):
                other = place[tie_ends[tie]] - 1
                if 0 <= other < size:
                    ends[starts[j + 1]], ends[starts[other + 1]] = other, j
                    weights[starts[j + 1]] = weights[starts[other + 1]] = tie_weights[tie]
                    starts[j + 1] += 1
                    starts[other + 1] += 1
    for j in range(free):
        place[nodes[j]] = 0
    return (starts, ends, weights), to_own, outside


@_inlined
def _add_class(
    nodes: Ints,
    entries: Ints,
    counted: Ints,
    graph: Graph,
    to_own: Floats,
    outside: Floats,
    model: tuple[Floats, Floats, Floats],
    eta: float,
    levels: tuple[Ints, Ints],
    with_own: bool,
    whole_vector: bool,
    results: tuple[Floats, Floats, Floats, Floats, Flags],
) -> None:
    """Add the probability of one class's count, with own treatment if that is still to come.

    The derivative is E[s | exposure] - E[s] for the sufficient statistics s. Totals are exact;
    their split between members uses mean-field probabilities, which is ample for a variance.
    """
    log_probability, own_slope, member_slope, eta_slope, approximate = results
    size = len(counted)
    unit, (own_fields, treated, _) = nodes[size], model
    own = int(treated[unit]) if with_own else 0
    plan = _plan(graph, size, _table_limit(eta))
    for exact in plan[3]:
        approximate[unit] |= not exact
    count = 0
    given = np.empty(size)
    for j in range(size):
        given[j] = treated[nodes[j]]
        count += counted[j] * int(given[j])

    fields, logits, means = np.empty(size), np.empty(size), np.zeros((2, size))
    log_totals, pairs = np.zeros(2), np.zeros(2)
    log_chance = 0.0
    for z in range(2 if with_own else 1):
        for j in range(size):
            field = own_fields[nodes[j]] + eta * (outside[j] + z * to_own[j])
            fields[j] = min(max(field, -_FIELD_LIMIT), _FIELD_LIMIT)
        log_total, law = _count_law(fields, counted, graph, eta, plan, logits, means[z])
        log_totals[z] = log_total + z * (own_fields[unit] + eta * outside[size])
        expected = 0.0
        for k in range(len(law)):
            expected += k * law[k]
        if len(graph[1]):
            _tilt(logits, counted, expected, 1.0, means[z])
        pairs[z] = _treated_pairs(means[z], z, graph, to_own, outside)
        if z == own and whole_vector:
            log_chance = eta * _inner_pairs(given, graph) - log_total
            for j in range(size):
                log_chance += fields[j] * given[j]
        elif z == own:
            table = levels[1][levels[0][unit] :] if len(levels[0]) else levels[1]
            members = fields, counted, logits, means[z]
            found = log_total, law, expected
            log_chance = _count_chance(members, found, table, count, graph, eta, plan, given)

    own_chance = 0.0
    if with_own:
        log_odds = log_totals[1] - log_totals[0]
        own_chance = _expit(log_odds)
        log_chance -= _softplus(-log_odds if own else log_odds)
        own_slope[unit] = own - own_chance
    log_probability[unit] += log_chance
    for j in range(size):
        expected = own_chance * means[1, j] + (1 - own_chance) * means[0, j]
        member_slope[entries[j]] += given[j] - expected
    eta_slope[unit] += _treated_pairs(given, own, graph, to_own, outside)
    eta_slope[unit] -= own_chance * pairs[1] + (1 - own_chance) * pairs[0]


@_inlined
def _count_chance(
    members: tuple[Floats, Ints, Floats, Floats],
    found: tuple[float, Floats, float],
    table: Ints,
    count: int,
    graph: Graph,
    eta: float,
    plan: Plan,
    given: Floats,
) -> float:
    """The log chance of the count, or of its level. `given` gets each member's chance given it."""
    fields, counted, logits, means = members
    log_total, law, expected = found
    log_chance = 0.0
    chance, level_mean, nearest = _level_mass(law, table, count, expected, 0.0)
    if chance < 1e-200:
        # Too far into the tail: move the law there, and undo that in logarithms.
        shift = _tilt(logits, counted, float(nearest), 1.0, given)
        for j in range(len(counted)):
            fields[j] += shift * counted[j]
        moved_total, law = _count_law(fields, counted, graph, eta, plan, logits, given)
        chance, level_mean, nearest = _level_mass(law, table, count, expected, shift)
        log_chance = moved_total - log_total - shift * nearest
    for j in range(len(counted)):
        given[j] = means[j]
    # Fixing the count spreads the members' odds apart; this factor is exact for two.
    _tilt(logits, counted, level_mean, 1 + 1 / max(len(law) - 2, 1), given)
    return log_chance + math.log(max(chance, 1e-300))


@_inlined
def _level_mass(
    law: Floats, table: Ints, count: int, expected: float, shift: float
) -> tuple[float, float, int]:
    """The mass and mean of the counts at the observed level, and the one nearest `expected`."""
    if len(table) == 0:
        return law[count], float(count), count
    nearest = count
    for k in range(len(law)):
        if table[k] == table[count] and abs(k - expected) < abs(nearest - expected):
            nearest = k
    mass, moment = 0.0, 0.0
    for k in range(len(law)):
        if table[k] == table[count]:
            part = law[k] * math.exp(min(shift * (nearest - k), 0.0))
            mass += part
            moment += k * part
    return mass, moment / mass if mass > 0 else float(nearest), nearest


@_inlined
def _tilt(logits: Floats, counted: Ints, total: float, spread: float, means: Floats) -> float:
    """Set the counted `means` to expit(spread * logit + shift), with the shift that sums to
    `total`."""
    size, centre = 0, 0.0
    for j in range(len(logits)):
        size += counted[j]
        centre += counted[j] * spread * logits[j]
    if size == 0:
        return 0.0
    goal = min(max(total, 1e-3), size - 1e-3)
    shift = math.log(goal / (size - goal)) - centre / size
    for _ in range(100):
        reached, slope = 0.0, 1e-12
        for j in range(len(logits)):
            if counted[j]:
                means[j] = _expit(spread * logits[j] + shift)
                reached += means[j]
                slope += means[j] * (1 - means[j])
        step = min(max((goal - reached) / slope, -2.0), 2.0)
        shift += step
        if abs(step) < 0.1 or abs(goal - reached) < 0.01:
            break
    for j in range(len(logits)):
        if counted[j]:
            means[j] += (total - reached) * means[j] * (1 - means[j]) / slope
    return shift


@_inlined
def _treated_pairs(means: Floats, own: int, graph: Graph, to_own: Floats, outside: Floats) -> float:
    total = own * outside[len(means)] + _inner_pairs(means, graph)
    for j in range(len(means)):
        total += means[j] * (outside[j] + own * to_own[j])
    return total


@_inlined
def _inner_pairs(means: Floats, graph: Graph) -> float:
    starts, ends, weights = graph
    total = 0.0
    for j in range(len(means)):
        for tie in range(starts[j], starts[j + 1]):
            total += weights[tie] * means[j] * means[ends[tie]]
    return total / 2


@_inner
def _table_limit(eta: float) -> int:
    return 1 << 20 if abs(eta) > _STRONG_COUPLING else 1 << 13


@_inlined
def _plan(graph: Graph, size: int, limit: int) -> Plan:
    """Order the members that have ties into pieces: whole components, or blocks of one."""
    starts, ends, _ = graph
    room = size if len(ends) else 0
    order, place = np.empty(room, np.int64), np.zeros(room, np.int64)
    piece_starts, exact = np.zeros(room + 1, np.int64), np.empty(room, np.bool_)
    waiting, closes = np.empty(room, np.int64), np.zeros(room, np.int64)
    placed, pieces = 0, 0
    for root in range(room):
        if place[root] or starts[root] == starts[root + 1]:
            continue
        first, head = placed, placed
        order[placed], place[root] = root, 1
        placed += 1
        while head < placed:
            for tie in range(starts[order[head]], starts[order[head] + 1]):
                if not place[ends[tie]]:
                    order[placed], place[ends[tie]] = ends[tie], 1
                    placed += 1
            head += 1
        thin = _order_for_elimination(order[first:placed], graph, limit, waiting, closes)
        blocks = 1 if thin else (placed - first + _BLOCK - 1) // _BLOCK
        for block in range(1, blocks + 1):
            exact[pieces] = thin
            pieces += 1
            piece_starts[pieces] = first + (placed - first) * block // blocks
    for position in range(placed):
        place[order[position]] = position
    return order[:placed], place, piece_starts[: pieces + 1], exact[:pieces]


@_inner
def _order_for_elimination(
    nodes: Ints, graph: Graph, limit: int, waiting: Ints, closes: Ints
) -> bool:
    """Reorder a component so that few units are open at once, if its table then stays small.

    A unit is open once placed, while it is `waiting` for neighbours. A negative count marks it
    as placed: -1 less the number that it waits for.
    """
    starts, ends, _ = graph
    chosen = nodes[0]
    for node in nodes:
        waiting[node] = starts[node + 1] - starts[node]
        if waiting[node] < waiting[chosen]:
            chosen = node
    order, opened = np.empty(len(nodes), np.int64), np.empty(64, np.int64)
    width = 0
    for position in range(len(nodes)):
        if (2 << width) * (position - width + 1) > limit:
            return False
        order[position] = opened[width] = chosen
        waiting[chosen] = -1 - waiting[chosen]
        for tie in range(starts[chosen], starts[chosen + 1]):
            waiting[ends[tie]] += 1 if waiting[ends[tie]] < 0 else -1
        kept = 0
        for slot in range(width + 1):
            if waiting[opened[slot]] < -1:
                opened[kept] = opened[slot]
                kept += 1
        width, best = kept, 1 << 60
        for slot in range(width):
            for tie in range(starts[opened[slot]], starts[opened[slot] + 1]):
                node = ends[tie]
                if waiting[node] >= 0:
                    closes[node] += waiting[opened[slot]] == -2
                    growth = (waiting[node] > 0) - closes[node]
                    cost = (growth << 40) - (slot << 30) + waiting[node]
                    if cost < best:
                        best, chosen = cost, node
        for slot in range(width):
            for tie in range(starts[opened[slot]], starts[opened[slot] + 1]):
                closes[ends[tie]] = 0
    for position in range(len(nodes)):
        nodes[position] = order[position]
    return True


@_inner
def _count_law(
    fields: Floats,
    counted: Ints,
    graph: Graph,
    eta: float,
    plan: Plan,
    logits: Floats,
    means: Floats,
) -> tuple[float, Floats]:
    """The log of the sum over all vectors, and the law of the count. Fills in mean-field values."""
    starts, ends, _ = graph
    most = 0
    for j in range(len(fields)):
        most += counted[j]
    law = np.zeros(most + 1)
    law[0] = 1.0
    low, high, log_total, product = 0, 0, 0.0, 1.0
    for j in range(len(fields)):
        small = math.exp(-abs(fields[j]))
        on, off = 1 / (1 + small), small / (1 + small)
        if fields[j] < 0:
            on, off = off, on
        logits[j], means[j] = fields[j], on
        if starts[j] < starts[j + 1]:
            continue
        log_total += max(fields[j], 0.0)
        product *= 1 + small
        if product > 1e200:
            log_total, product = log_total + math.log(product), 1.0
        if counted[j]:
            high += 1
            for k in range(high, low, -1):
                law[k] = law[k] * off + law[k - 1] * on
            law[low] *= off
            low, high = _trim(law, low, high)
    log_total += math.log(product)
    if len(ends) == 0:
        return log_total, law

    order, _, piece_starts, exact = plan
    _mean_field(fields, graph, eta, order, logits, means)
    cut_fields, constant, cut_coupling = _cut_ties(fields, counted, graph, eta, plan, means)
    log_total += constant
    for piece in range(len(exact)):
        first, last = piece_starts[piece], piece_starts[piece + 1]
        if exact[piece]:
            log_scale, factor = _eliminate(first, last, cut_fields, counted, graph, eta, plan)
        else:
            log_scale, factor = _filter(first, last, cut_fields, counted, graph, eta, plan)
        log_total += log_scale + math.log(_normalise(factor))
        for k in range(high, low - 1, -1):
            mass, law[k] = law[k], 0.0
            for extra in range(len(factor)):
                law[k + extra] += mass * factor[extra]
        low, high = _trim(law, low, high + len(factor) - 1)
    if cut_coupling != 0:
        log_total += _couple_count(law, counted, means, cut_coupling)
    return log_total, law


@_inner
def _mean_field(
    fields: Floats, graph: Graph, eta: float, nodes: Ints, logits: Floats, means: Floats
) -> None:
    starts, ends, weights = graph
    for _ in range(50):
        change = 0.0
        for j in nodes:
            logits[j] = fields[j]
            for tie in range(starts[j], starts[j + 1]):
                logits[j] += _induced_field(eta * weights[tie], means[j], means[ends[tie]])
            updated = _expit(logits[j])
            change = max(change, abs(updated - means[j]))
            means[j] = updated
        if change < 1e-3:
            break


@_inner
def _induced_field(coupling: float, mean: float, other: float) -> float:
    """A neighbour's effect on a unit's field, to second order in the coupling."""
    return coupling * other + coupling**2 * other * (1 - other) * (0.5 - mean)


@_inner
def _cut_ties(
    fields: Floats, counted: Ints, graph: Graph, eta: float, plan: Plan, means: Floats
) -> tuple[Floats, float, float]:
    """Replace ties between blocks by fields, a constant, and a coupling of the count to itself."""
    starts, ends, weights = graph
    order, place, piece_starts, exact = plan
    cut_fields = np.empty(len(fields))
    constant, coupling = 0.0, 0.0
    for piece in range(len(exact)):
        first, last = piece_starts[piece], piece_starts[piece + 1]
        for j in order[first:last]:
            cut_fields[j] = fields[j]
            for tie in range(starts[j], starts[j + 1]):
                other, strength = ends[tie], eta * weights[tie]
                if not first <= place[other] < last:
                    induced = _induced_field(strength, means[j], means[other])
                    cut_fields[j] += induced
                    constant += means[j] * (strength * means[other] / 2 - induced)
                    spreads = means[j] * (1 - means[j]) * means[other] * (1 - means[other])
                    coupling += counted[j] * counted[other] * strength * spreads / 2
    return cut_fields, constant, coupling


@_inner
def _couple_count(law: Floats, counted: Ints, means: Floats, coupling: float) -> float:
    """Weight the law by the cut ties' expected energy at each count; give the log of the total."""
    centre, spread = 0.0, 1e-12
    for j in range(len(means)):
        centre += counted[j] * means[j]
        spread += counted[j] * means[j] * (1 - means[j])
    top = -np.inf
    for k in range(len(law)):
        energy = coupling * ((k - centre) ** 2 - spread) / spread**2
        law[k] = math.log(law[k]) + energy if law[k] > 0 else -np.inf
        top = max(top, law[k])
    for k in range(len(law)):
        law[k] = math.exp(law[k] - top)
    return top + math.log(_normalise(law))


@_inner
def _eliminate(
    first: int, last: int, fields: Floats, counted: Ints, graph: Graph, eta: float, plan: Plan
) -> tuple[float, Floats]:
    """A component's exact polynomial. The table has a row for each count of closed units, and a
    column for each vector of the open ones."""
    starts, ends, weights = graph
    order, place = plan[0], plan[1]
    cells = min(_table_limit(eta), 1 << min(last - first, 30))
    table, spare, factor = np.empty(cells), np.empty(cells), np.empty(cells)
    opened, closing = np.empty(32, np.int64), np.empty(32, np.int64)
    table[0] = 1.0
    width, rows, log_scale = 0, 1, 0.0
    for position in range(first, last):
        node, states = order[position], 1 << width
        opened[width], closing[width] = node, position
        factor[0] = math.exp(fields[node])
        for slot in range(width + 1):
            coupling = 0.0
            for tie in range(starts[node], starts[node + 1]):
                closing[width] = max(closing[width], place[ends[tie]])
                if ends[tie] == opened[slot]:
                    coupling = eta * weights[tie]
            if slot < width:
                boost = math.exp(coupling)
                for state in range(1 << slot):
                    factor[(1 << slot) + state] = factor[state] * boost
        top = 0.0
        for row in range(rows):
            for state in range(states):
                spare[2 * row * states + state] = value = table[row * states + state]
                spare[(2 * row + 1) * states + state] = value * factor[state]
                top = max(top, value * max(factor[state], 1.0))
        table, spare = spare, table
        width += 1
        if not 1e-30 < top < 1e30:
            log_scale += math.log(top)
            for cell in range(rows << width):
                table[cell] /= top
        for slot in range(width - 1, -1, -1):
            if closing[slot] > position:
                continue
            step, half, below = counted[opened[slot]], 1 << (width - 1), (1 << slot) - 1
            for cell in range((rows + step) * half):
                spare[cell] = 0.0
            for cell in range(rows * half):
                untreated = ((cell & ~below) << 1) | (cell & below)
                spare[cell] += table[untreated]
                spare[cell + step * half] += table[untreated + below + 1]
            table, spare = spare, table
            rows, width = rows + step, width - 1
            for later in range(slot, width):
                opened[later], closing[later] = opened[later + 1], closing[later + 1]
    return log_scale, table[:rows]


@_inner
def _filter(
    first: int, last: int, fields: Floats, counted: Ints, graph: Graph, eta: float, plan: Plan
) -> tuple[float, Floats]:
    """A block's polynomial, adding one unit at a time.

    For each count so far, the field that the added units put on those to come is summarised by
    its mean and covariance. That is exact for a clique, where the count fixes that field.
    """
    starts, ends, weights = graph
    order, place = plan[0], plan[1]
    size = last - first
    log_mass = np.empty(size + 1)
    mean, covariance = np.zeros((size + 1, size)), np.zeros((size + 1, size, size))
    coupling, gap, ceiling = np.empty(size), np.empty(size), np.zeros(size)
    log_mass[0], most = 0.0, 0
    # Units go in from the last, so that those still to come are a prefix and loops start at 0.
    for j in range(size - 1, -1, -1):
        node = order[last - 1 - j]
        for later in range(j):
            coupling[later] = 0.0
        for tie in range(starts[node], starts[node + 1]):
            later = last - 1 - place[ends[tie]]
            if 0 <= later < j:
                coupling[later] = eta * weights[tie]
                ceiling[later] += max(coupling[later], 0.0)
        step = counted[node]
        most += step
        for count in range(most, step - 1, -1):
            source = count - step
            induced, spread = mean[source, j], covariance[source, j, j]
            # Treating the unit favours a strong field, but no stronger than its ties allow.
            lean = min(1.0, max(ceiling[j] - induced, 0.0) / (spread + 1e-300))
            log_on = log_mass[source] + fields[node] + induced + spread * lean * (1 - lean / 2)
            if step and count == most:
                share, log_mass[count] = 1.0, log_on
            else:
                share = _expit(log_on - log_mass[count])
                log_mass[count] += _softplus(log_on - log_mass[count])
            for a in range(j):
                on = mean[source, a] + lean * covariance[source, j, a] + coupling[a]
                gap[a] = min(on, ceiling[a]) - mean[count, a]
                mean[count, a] += share * gap[a]
            for a in range(j):
                mixing = share * (1 - share) * gap[a]
                row, source_row = covariance[count, a], covariance[source, a]
                for b in range(a + 1):
                    row[b] += share * (source_row[b] - row[b]) + mixing * gap[b]
    top = -np.inf
    for count in range(most + 1):
        top = max(top, log_mass[count])
    for count in range(most + 1):
        log_mass[count] = math.exp(log_mass[count] - top)
    return top, log_mass[: most + 1]


@_inlined
def _trim(law: Floats, low: int, high: int) -> tuple[int, int]:
    """Drop the far tails, which keeps a hub's law narrow and clear of slow subnormal numbers."""
    while low < high and law[low] < _NEGLIGIBLE:
        law[low] = 0.0
        low += 1
    while high > low and law[high] < _NEGLIGIBLE:
        law[high] = 0.0
        high -= 1
    return low, high


@_inner
def _normalise(masses: Floats) -> float:
    total = 0.0
    for mass in masses:
        total += mass
    for k in range(len(masses)):
        masses[k] /= total
    return total


@_inner
def _expit(x: float) -> float:
    return 1 / (1 + math.exp(-x))


@_inner
def _softplus(x: float) -> float:
    return max(x, 0.0) + math.log1p(math.exp(-abs(x)))
