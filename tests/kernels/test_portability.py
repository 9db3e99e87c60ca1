"""The vector and prefetch primitives are not tied to x86."""

import llvmlite.binding as llvm
import pytest
from numba import njit

from pe_kernels.ilstd import ilstd_steps
from pe_kernels.jit import OPTIONS
from pe_kernels.saddle import saddle_steps
from support import MC, ROOT, run

ARM = "aarch64-unknown-linux-gnu"


@pytest.mark.parametrize(
    ("kernel", "algo", "data"),
    [
        (saddle_steps, "saga", MC),
        (saddle_steps, "saga", ROOT / "data" / "boyan.h5"),
        (ilstd_steps, "ilstd", MC),
    ],
    ids=["k-hot", "dense", "tournament"],
)
def test_kernels_compile_for_arm(kernel, algo, data, monkeypatch):
    # Cached kernels keep no IR, so the run uses a fresh one.
    fresh = njit(**OPTIONS)(kernel.py_func)
    adapter = "online.ilstd" if algo == "ilstd" else "saddle_point"
    monkeypatch.setattr(f"pe_cli.solvers.{adapter}.{kernel.__name__}", fresh)
    run(data, algo=algo, epochs=1)
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple(ARM).create_target_machine()
    module = llvm.parse_assembly(fresh.inspect_llvm(fresh.signatures[0]))
    module.triple, module.data_layout = ARM, str(machine.target_data)
    assembly = machine.emit_assembly(module)
    assert "prfm" in assembly
    assert ".2d" in assembly
