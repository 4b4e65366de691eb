"""The Session: it owns the variables' values, and runs parts of one graph."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from typing import Any, Literal, NoReturn, Self, cast

from ..compiler.cache import MAX_PLANS, PlanCache
from ..compiler.program import Runner
from ..core import Array, Operation, Tensor, Variable
from ..core import graph as core
from ..core.context import defaults, pushed
from ..core.errors import DTypeError, InvalidArgumentError, UnsupportedError, refuse
from ..ops.graphs import Graph, get_default_graph
from ..support.caches import LRUCache
from ..support.dask_values import on_dask
from ..support.extras import require
from ..support.nests import map_leaves
from . import feeds
from .call import Call
from .fetches import as_fetch, as_tensor, frozen
from .store import VariableStore

_NOTHING_FED: dict[Any, Any] = {}
_SEQUENCES = {list, tuple}


class Session:
    """Runs a graph, by default the default one. Any number of threads may share it.

    `check_numerics=False` lets optimizers step to NaN or infinity. `kernels` says when plans move
    from NumPy code to compiled kernels: "auto" once that pays, "always" or "never".
    `compile=False` makes no plans at all, and runs every node on the plain interpreter.
    """

    def __init__(
        self,
        target: str = "",
        graph: core.Graph | None = None,
        config: Any = None,
        *,
        check_numerics: bool = True,
        kernels: Literal["auto", "always", "never"] = "auto",
        compile: bool = True,
    ) -> None:
        if isinstance(target, Graph):
            raise DTypeError("Pass the graph by name: Session(graph=graph).")
        refuse("Session", target=target or None)
        if kernels not in ("auto", "always", "never"):
            raise InvalidArgumentError(f'kernels is "auto", "always" or "never", not {kernels!r}.')
        if kernels == "always":
            if not compile:
                raise InvalidArgumentError('kernels="always" needs compile=True.')
            require("llvmlite.binding", 'Session(kernels="always")')
            from ..compiler.kernels.objects import check_layout

            check_layout()
        self.graph = get_default_graph() if graph is None else cast(Graph, graph)
        self.store, self._compile = VariableStore(), compile
        threads = 0
        if config is not None:
            from .config import threads_of

            threads = threads_of(config)
        self._plans = PlanCache(self.store, check_numerics, kernels, threads)
        self.lock = self.store.lock
        """Hold it to make several calls one step that no other thread can come between."""
        self._calls: LRUCache[Call] = LRUCache(2 * MAX_PLANS)
        self._exits = ExitStack()

    def run(
        self,
        fetches: Any,
        feed_dict: Mapping[Any, Any] | None = None,
        options: None = None,
        run_metadata: None = None,
    ) -> Any:
        """The values of `fetches`: tensors or their names, alone or in lists, tuples and dicts.

        Reads see the variables as they were when the run began. Updates are stored together at its
        end, or after an error not at all. An operation gives None.
        """
        if options is not None or run_metadata is not None:
            refuse("run", options=options, run_metadata=run_metadata)
        if feed_dict is None:
            feed_dict = _NOTHING_FED
        try:
            if type(fetches) in _SEQUENCES:
                key = (type(fetches), len(fetches), *fetches, *feed_dict)
            else:
                key = (fetches, *feed_dict)
            call = self._calls[key]
        except (KeyError, TypeError):
            if (flat := feeds.unnested(feed_dict)).keys() != feed_dict.keys():
                return Session.run(self, fetches, flat)
            with self.lock:
                call = self._call(fetches, feed_dict)
                # The key does not tell one type of nest from another, so it serves flat fetches.
                items = fetches if type(fetches) in _SEQUENCES else [fetches]
                if all(isinstance(x, Tensor | Operation | str) for x in items):
                    self._calls.keep(key, call)
        return (call.entry or call.look_up)(*feed_dict.values())

    def make_callable(
        self, fetches: Any, feed_list: Sequence[Any] | None = None, accept_options: bool = False
    ) -> Callable[..., Any]:
        """A function that takes a value for each of `feed_list` and runs `fetches`.

        It is the cheapest way to run one step many times.
        """
        refuse("make_callable", accept_options=accept_options)
        if not isinstance(feed_list, list | tuple | None):
            raise DTypeError("feed_list is a list of the tensors to feed, such as [x, y].")
        call, count = self._call(fetches, feed_list or ()), len(feed_list or ())

        def step(*values: Any) -> Any:
            return ((len(values) == count and call.entry) or call.look_up)(*values)

        return step

    def run_epochs(
        self,
        fetches: Any,
        data: Mapping[Any, Any],
        *,
        epochs: int = 1,
        batch_size: int | None = None,
        shuffle: bool = False,
        seed: int | None = None,
        feed_dict: Mapping[Any, Any] | None = None,
        progress: bool | None = None,
    ) -> Any:
        """One `run` for each batch of rows of `data`, inside compiled code where it can be.

        `batch_size=None` is all the rows, and a short last batch is kept. Each epoch of a shuffle
        is the next `permutation` of `numpy.random.default_rng(seed)`. `feed_dict` is fed to every
        step alike. `progress=None` shows a bar for long work on a terminal.

        The result has the structure of `fetches`: None for an operation, an array with a value
        for each step for a scalar, and a list for any other tensor.
        """
        from .epochs import run_epochs

        data, alike = feeds.unnested(data), feeds.unnested(feed_dict)
        call = self._call(fetches, [*data, *alike])
        return run_epochs(call, data, alike, epochs, batch_size, shuffle, seed, progress)

    def explain(self, fetches: Any, feed_dict: Mapping[Any, Any] | None = None) -> str:
        """What `run` would do now for these arguments, as Python source. Nothing is run."""
        return self.plan(fetches, feed_dict).source

    def plan(self, fetches: Any, feed_dict: Mapping[Any, Any] | None = None) -> Runner:
        """The compiled plan behind `explain`. Its attributes may change in any release."""
        fed = feeds.unnested(feed_dict)
        if any(map(on_dask, fed.values())):
            raise UnsupportedError(
                "A run on Dask has a plan for each chunk. To see one, feed a chunk in memory, such "
                "as value.blocks[0].compute()."
            )
        with self.lock:
            call = self._call(fetches, fed)
            plan, sizes, _ = call.choose(call.converted(list(fed.values())), insist=True)
            if plan is None:
                raise UnsupportedError(
                    "This run has no plan. It goes through the interpreter, because it calls "
                    "py_func, or a shape inside a loop or a branch depends on a value."
                )
            return plan.runner(*sizes)

    def load(self, values: Mapping[Variable, Any]) -> None:
        """Set these variables: all of them or, after an error, none."""
        with self.lock:
            self.store.check_open()
            arrays: dict[Tensor, Array] = {}
            for key, value in values.items():
                variable = as_tensor(key, self.graph, "variable")
                if not isinstance(variable, Variable):
                    raise DTypeError(f"Only a Variable can be loaded, not {variable}.")
                arrays[variable] = feeds.to_dtype_of(variable, value)
                feeds.check_shape(variable, arrays[variable].shape)
            self.store.load(arrays)

    def _call(self, fetches: Any, fed: Iterable[Any]) -> Call:
        with self.lock:
            self.store.check_open()
            nest = map_leaves(lambda item: as_fetch(item, self.graph, "fetch"), fetches)
            fed = tuple(as_fetch(item, self.graph, "key of the feeds") for item in fed)
            key = (None, frozen(nest), fed)
            call = self._calls.get(key) or Call(self._plans, self._compile, nest, fed)
            return self._calls.keep(key, call)

    def as_default(self) -> AbstractContextManager[Self]:
        """Within the `with` block, `eval()` and `run()` use this Session. It stays open after."""
        return pushed(defaults.sessions, self)

    def close(self) -> None:
        """Free the variables and the plans."""
        with self.lock:
            self._plans.invalidate()
            self._plans.plans.clear()
            self._calls.clear()
            self.store.close()

    def __enter__(self) -> Self:
        self.store.check_open()
        self._exits.enter_context(self.graph.as_default())
        self._exits.enter_context(self.as_default())
        return self

    def __exit__(self, *_: object) -> None:
        self._exits.close()
        self.close()

    def __reduce__(self) -> NoReturn:
        raise DTypeError(
            "A Session cannot be pickled. Send the graph or its tensors, which can, and make a new "
            "Session there. Values travel by train.Saver, or by run() and load()."
        )


def get_default_session() -> Session | None:
    """The Session of the innermost `with` block, if any."""
    return defaults.sessions[-1] if defaults.sessions else None


class InteractiveSession(Session):
    """A Session that is the default one until it is closed, for shells and notebooks."""

    def __init__(
        self, target: str = "", graph: Graph | None = None, config: Any = None, **options: Any
    ) -> None:
        super().__init__(target, graph, config, **options)
        self._exits.enter_context(self.as_default())
        if graph is not None:
            self._exits.enter_context(graph.as_default())

    def close(self) -> None:
        self._exits.close()
        super().close()
