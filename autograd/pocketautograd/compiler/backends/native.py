"""All use of llvmlite: LLVM IR to object code, and object code into this process."""

import ctypes
import sys
from functools import cache
from typing import Any, NamedTuple

import llvmlite
import llvmlite.binding as llvm

from pocketautograd.compiler.target import AVX2, AVX512, NEON, SSE, Target

VERSION: str = llvmlite.__version__
_LIBM = ("exp", "log", "log1p", "pow", "sin", "cos", "tan", "tanh", "fmod", "floor", "sqrt", "fma")
_THREADS = ("PyThread_start_new_thread", "PyThread_acquire_lock", "PyThread_release_lock")


class Processor(NamedTuple):
    """A processor in LLVM's terms."""

    triple: str
    name: str
    features: str

    @property
    def target(self) -> Target:
        if not self.triple.startswith("x86"):
            return NEON
        features = self.features.split(",")
        return AVX512 if "+avx512vl" in features else AVX2 if "+avx2" in features else SSE

    def machine(self) -> Any:
        return llvm.Target.from_triple(self.triple).create_target_machine(self.name, self.features, opt=2, jit=True)


@cache
def host() -> Processor:
    """The processor that we run on."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    if sys.platform == "win32":  # LLVM would take each of these from whichever DLL was loaded last
        for name in (base + suffix for base in _LIBM for suffix in ("", "f")):
            llvm.add_symbol(name, ctypes.cast(ctypes.CDLL("ucrtbase")[name], ctypes.c_void_p).value)
    for name in _THREADS:
        llvm.add_symbol(name, ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p).value)
    if sys.platform == "win32":
        llvm.add_symbol("sched_yield", ctypes.cast(ctypes.CDLL("kernel32").SwitchToThread, ctypes.c_void_p).value)
    return Processor(llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())


def assemble(text: str, processor: Processor, *, readable: bool = False) -> Any:
    """Object code for the IR in `text`, or assembly if `readable`."""
    machine = processor.machine()
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()  # LLVM aborts the process on bad IR
        # The loops arrive tiled and vectorised, so all that is left is to move accumulators into registers.
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=1)))
        return machine.emit_assembly(module) if readable else machine.emit_object(module)


class Code:
    """Loaded object code. `run(table)` is valid for as long as this object lives.

    It needs `arena` bytes, and has that many `regions`, whose `tasks` are JSON.
    """

    def __init__(self, data: bytes, arena: int = 0, regions: int = 0, tasks: bytes = b"") -> None:
        self.arena, self.regions, self.tasks = arena, regions, tasks
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), host().machine())
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(data))
        self._engine.finalize_object()
        self.run = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p)(self.address("run"))

    def address(self, name: str) -> int:
        """Of one of its functions."""
        return int(self._engine.get_function_address(name))
