"""The one module that imports llvmlite. It knows the machine, and turns text into code that runs."""

import os
import platform
import threading
import weakref
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from functools import cache
from typing import Any, NamedTuple

from ....support.errors import InvalidArgumentError
from ....support.recent import Recent

# llvmlite does not guard LLVM's shared state against a fork, or against two threads that compile.
lock = threading.RLock()
_compiled: Recent["Compiled"] = Recent(32)


class Machine(NamedTuple):
    triple: str
    cpu: str
    features: str
    vector_bytes: int
    registers: int


def host() -> Machine:
    """This machine. `MINIGRAPH_VECTOR_BITS` sets the width of the vectors, which is for testing."""
    return _host(os.environ.get("MINIGRAPH_VECTOR_BITS", ""))


@cache
def _host(bits: str) -> Machine:
    if bits not in ("", "128", "256", "512"):
        raise InvalidArgumentError(f"MINIGRAPH_VECTOR_BITS is 128, 256 or 512, not {bits!r}.")
    llvm = _llvm()
    features = dict(llvm.get_host_cpu_features())
    too_wide = {"128": ("avx", "fma", "f16c", "vaes", "vpclmul"), "256": ("avx512", "avx10")}.get(
        bits, ()
    )
    features |= {name: False for name in features if name.startswith(too_wide)}
    widest = 512 if features.get("avx512f") else 256 if features.get("avx2") else 128
    registers = 16 if platform.machine().lower() in ("x86_64", "amd64") and widest < 512 else 32
    flags = ",".join("-+"[on] + name for name, on in sorted(features.items(), key=lambda x: -x[1]))
    return Machine(
        llvm.get_process_triple(),
        llvm.get_host_cpu_name(),
        flags,
        int(bits or widest) // 8,
        registers,
    )


@cache
def _llvm() -> Any:
    import llvmlite.binding as llvm

    if llvm.llvm_version_info < (20,):
        raise ImportError("kernels need llvmlite 0.45 or later")
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    llvm.check_jit_execution()
    return llvm


def target_machine(machine: Machine) -> Any:
    target = _llvm().Target.from_triple(machine.triple)
    return target.create_target_machine(
        machine.cpu, machine.features, opt=2, codemodel="jitdefault", jit=True
    )


def module_text(declarations: Collection[str], functions: Sequence[tuple[str, str]]) -> str:
    """The last function is the one that can be called from outside."""
    defined = [f"define internal i32 {name}{text}" for name, text in functions[:-1]]
    return "\n".join([*sorted(declarations), *defined, "define i32 {}{}".format(*functions[-1])])


class Compiled:
    """Machine code, which is freed with this."""

    def __init__(self, text: str, machine: Machine) -> None:
        llvm = _llvm()
        # The parts must be freed last first, and the garbage collector would take any order.
        parts = ExitStack()
        weakref.finalize(self, parts.close).atexit = False
        with lock:
            # A context of its own lets the module's constants and names be freed too.
            context = parts.enter_context(llvm.create_context())
            module = parts.enter_context(llvm.parse_assembly(text, context))
            module.triple = machine.triple
            module.verify()
            engine = llvm.create_mcjit_compiler(module, target_machine(machine))
            self._engine = parts.enter_context(engine)
            engine.finalize_object()

    def address(self, function: str) -> int:
        return int(self._engine.get_function_address(function.removeprefix("@")))


def compiled(text: str, machine: Machine) -> Compiled:
    """Another Session of the same graph, or a graph built again, finds its code here."""
    with lock:
        return _compiled.recall((text, machine)) or _compiled.keep(
            (text, machine), Compiled(text, machine)
        )


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
    )
