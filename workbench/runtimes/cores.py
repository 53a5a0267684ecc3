"""Which CPU cores a model's threads should use."""

import re
from dataclasses import dataclass

from workbench.inventory.facts import Cluster, Facts
from workbench.planning.plan import Plan
from workbench.setups.setup import Setup

_EFFICIENCY_CORE = re.compile(r"A(35|53|55|510|520)\b|Silver", re.IGNORECASE)
_LEFT_FOR_THE_SYSTEM = 2


@dataclass(frozen=True)
class Cores:
    """A thread count and a CPU mask. None leaves the choice to the runtime."""

    threads: int | None = None
    mask: str | None = None


def choose_cores(facts: Facts, setup: Setup) -> Cores:
    """Take the setup's cores, or else put one thread on each fast core, since all wait for the slowest."""
    if setup.cpu_mask:
        return Cores(setup.threads or int(setup.cpu_mask, 16).bit_count(), setup.cpu_mask)
    clusters = facts.cpu_clusters.value
    if setup.threads or not clusters:
        return Cores(setup.threads)
    every = [core for cluster in clusters for core in cluster.cores]
    if len(clusters) == 1:
        return Cores(len(every))
    fast = [core for cluster in clusters if not _is_little(cluster, clusters) for core in cluster.cores]
    if len(fast) >= 8:
        fast = fast[_LEFT_FOR_THE_SYSTEM:]
    if len(fast) in (0, len(every)):
        return Cores(len(every))
    return Cores(len(fast), hex(sum(1 << core for core in fast)))


def cores_used(plan: Plan) -> Cores:
    """The threads and cores that a plan's runtime is told to use. Unknown if the user's own arguments set them."""
    runtime, setup = plan.runtime, plan.setup
    if runtime and not set(runtime.core_flags).isdisjoint(setup.args):
        return Cores()
    return choose_cores(plan.facts, setup) if runtime and runtime.pins_cores else Cores(setup.threads)


def _is_little(cluster: Cluster, clusters: tuple[Cluster, ...]) -> bool:
    if cluster.name:
        return bool(_EFFICIENCY_CORE.search(cluster.name))
    return len(clusters) > 2 and cluster == clusters[0]
