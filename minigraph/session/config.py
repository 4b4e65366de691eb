"""TF1's settings for a Session. Only the thread count has an effect: the rest concern devices."""

from dataclasses import dataclass, field
from types import SimpleNamespace

from ..core.errors import InvalidArgumentError, refuse

__all__ = ["ConfigProto", "GPUOptions", "GraphOptions", "OptimizerOptions"]


class GPUOptions(SimpleNamespace):
    """Any setting is accepted, and has no effect."""


class OptimizerOptions(SimpleNamespace):
    """Likewise. `Session(kernels=...)` says when minigraph compiles."""

    L1, L0, DEFAULT, OFF, ON_1, ON_2 = 0, -1, 0, -1, 1, 2


@dataclass(slots=True, kw_only=True)
class GraphOptions:
    optimizer_options: OptimizerOptions = field(default_factory=OptimizerOptions)


@dataclass(slots=True, kw_only=True)
class ConfigProto:
    """For `Session(config=...)`. A thread count of 0 leaves the choice to minigraph."""

    intra_op_parallelism_threads: int = 0
    """How many threads share a kernel."""
    inter_op_parallelism_threads: int = 0
    """The most ops that may run at once. One runs at a time, so any count is kept to."""
    use_per_session_threads: bool = False
    allow_soft_placement: bool = False
    log_device_placement: bool = False
    device_count: dict[str, int] = field(default_factory=dict)
    gpu_options: GPUOptions = field(default_factory=GPUOptions)
    graph_options: GraphOptions = field(default_factory=GraphOptions)
    operation_timeout_in_ms: int = 0


def threads_of(config: object) -> int:
    if not isinstance(config, ConfigProto):
        raise InvalidArgumentError(f"A Session's config is a ConfigProto, not {config!r}.")
    refuse("ConfigProto", operation_timeout_in_ms=config.operation_timeout_in_ms or None)
    count = config.intra_op_parallelism_threads or 0
    if not hasattr(count, "__index__") or count < 0:
        raise InvalidArgumentError(f"A number of threads is a whole number from 0, not {count!r}.")
    return int(count)
