"""The one module that imports llvmlite. It knows the machine, and turns text into machine code."""

import os
import platform
import weakref
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from functools import cache
from typing import Any, NamedTuple

from ....core.errors import InvalidArgumentError
from ....support.caches import LRUCache
from ...compiling import lock, undisturbed

# Code that has fallen out of use is freed by the next compile. In a finalizer, that could swallow
# a Ctrl-C, and would not hold the lock.
_parts_of: dict[weakref.ref["Compiled"], ExitStack] = {}
_unused: list[weakref.ref["Compiled"]] = []
_compiled: LRUCache["Compiled"] = LRUCache(32)
_MOST_LINES = 10_000
_TOO_WIDE = {"128": ("avx", "fma", "f16c", "vaes", "vpclmul"), "256": ("avx512", "avx10")}


class Machine(NamedTuple):
    triple: str
    cpu: str
    features: str
    vector_bytes: int
    registers: int
    threads: int = 1


def host() -> Machine:
    """This machine. `MINIGRAPH_VECTOR_BITS` sets the width of the vectors, which is for testing."""
    return _host(os.environ.get("MINIGRAPH_VECTOR_BITS", ""))


@cache
def _host(bits: str) -> Machine:
    if bits not in ("", "128", "256", "512"):
        raise InvalidArgumentError(f"MINIGRAPH_VECTOR_BITS is 128, 256 or 512, not {bits!r}.")
    llvm = _llvm()
    with undisturbed():
        features = dict(llvm.get_host_cpu_features())
        triple, cpu = llvm.get_process_triple(), llvm.get_host_cpu_name()
    features |= {name: False for name in features if name.startswith(_TOO_WIDE.get(bits, ()))}
    widest = 512 if features.get("avx512f") else 256 if features.get("avx2") else 128
    registers = 16 if platform.machine().lower() in ("x86_64", "amd64") and widest < 512 else 32
    flags = sorted(("+" if on else "-") + name for name, on in features.items())  # "-" goes last.
    return Machine(triple, cpu, ",".join(flags), int(bits or widest) // 8, registers)


@cache
def _llvm() -> Any:
    import llvmlite.binding as llvm

    if llvm.llvm_version_info < (20,):
        raise ImportError("kernels need llvmlite 0.45 or later")
    with undisturbed():
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        llvm.check_jit_execution()
    return llvm


def target_machine(machine: Machine) -> Any:
    target = _llvm().Target.from_triple(machine.triple)
    return target.create_target_machine(
        machine.cpu, machine.features, opt=2, codemodel="jitdefault", jit=True
    )


def module_texts(declarations: Collection[str], functions: Mapping[str, str]) -> list[str]:
    """The functions in modules that each compile in about half a second. Callees come first."""
    batches: list[list[str]] = []
    lines, earlier = _MOST_LINES, list[str]()
    for text, name in functions.items():
        if lines >= _MOST_LINES:
            batches.append([*sorted(declarations), *earlier])
            lines = 0
        batches[-1].append(f"define i32 {name}{text}")
        earlier.append(f"declare i32 {name}{text.partition(' {')[0]}")
        lines += text.count("\n")
    return ["\n".join(batch) for batch in batches]


class Compiled:
    """Machine code, which lasts as long as this. A Ctrl-C is heard between its modules."""

    def __init__(self, texts: Sequence[str], machine: Machine) -> None:
        self._engine: Any = None
        # The parts must be freed last first, and the garbage collector would take any order.
        self._parts = ExitStack()
        _parts_of[weakref.ref(self, _unused.append)] = self._parts
        with undisturbed():
            while _unused:
                _parts_of.pop(_unused.pop()).close()
            # A context of its own lets the modules' constants and names be freed too.
            context = self._parts.enter_context(_llvm().create_context())
        for text in texts:
            with undisturbed():
                module = self._parts.enter_context(_llvm().parse_assembly(text, context))
                module.triple = machine.triple
                module.verify()
                if self._engine is None:
                    engine = _llvm().create_mcjit_compiler(module, target_machine(machine))
                    self._engine = self._parts.enter_context(engine)
                else:
                    self._engine.add_module(module)
                self._engine.finalize_object()

    def address(self, function: str) -> int:
        with undisturbed():
            return int(self._engine.get_function_address(function.lstrip("@")))


def compiled(texts: Sequence[str], machine: Machine) -> Compiled:
    """Another Session of the same graph, or a graph built again, finds its code here."""
    key = (machine, *texts)
    with lock:
        return _compiled.recall(key) or _compiled.keep(key, Compiled(texts, machine))
