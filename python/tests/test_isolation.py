"""No input ends the interpreter, and the package works again afterwards."""

import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from programs import BLOCK, ROOT, identity

import meshwright as mw
from meshwright import Mesh, P, _worker
from meshwright._tools import run_tool

# Device 1 never reaches the collective, and with %all = true, neither does device 0.
STALL = """
mw.mesh @mesh = <["x"=2]>
func.func @main(%x: tensor<i32>, %all: i1) -> tensor<i32> attributes {mw.partitioned = @mesh} {
  %device = mw.axis_index @mesh {"x"}
  %one = arith.constant 1 : index
  %is_one = arith.cmpi eq, %device, %one : index
  %stalls = arith.ori %is_one, %all : i1
  %last = scf.while (%i = %one) : (index) -> index {
    scf.condition(%stalls) %i : index
  } do {
  ^bb0(%i: index):
    %next = arith.addi %i, %one : index
    scf.yield %next : index
  }
  %count = arith.index_cast %last : index to i32
  %local = tensor.insert %count into %x[] : tensor<i32>
  %sum = mw.all_reduce sum %local @mesh {"x"} : tensor<i32>
  return %sum : tensor<i32>
}"""


@pytest.fixture(scope="module")
def copy():
    return mw.compile(identity("tensor<2xi32>"), Mesh(x=2), in_shardings=P("x"))


def test_a_crash_of_the_compiler_costs_no_array(copy):
    array = copy([1, 2])
    nested = "module attributes {a.b = affine_map<(i) -> (" + "- " * 10**6 + "i)>} {}"
    with pytest.raises(mw.CrashError, match="the compiler ended with the signal 'Segmentation"):
        mw.compile(nested, Mesh(x=2))
    assert "mw.mesh" in copy.ir()
    assert array.numpy().tolist() == [1, 2]


def test_a_program_past_a_limit_is_refused():
    nested = "module attributes {a.b = " + "[" * 10**6 + "]" * 10**6 + "} {}"
    with pytest.raises(mw.CompileError, match="brackets are nested more than 1000 deep"):
        mw.compile(nested, Mesh(x=2))
    with pytest.raises(mw.CompileError, match=r"more than 2\^56 elements"):
        mw.run_passes(identity(f"tensor<{2**40}x{2**40}xf32>"), "cse")


def test_damaged_bytecode_is_an_exception(tmp_path):
    run_tool("mw-opt", BLOCK, "--emit-bytecode", "-o", tmp_path / "block")
    chance = random.Random(0)
    refused = 0
    for _ in range(20):
        data = bytearray((tmp_path / "block").read_bytes())
        data[chance.randrange(len(data))] ^= 1 << chance.randrange(8)
        try:
            mw.run_passes(bytes(data), "cse")
        except mw.MeshwrightError:
            refused += 1
    assert refused > 0


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("%y = arith.divsi %x, %x : i32", "<string>:1:.*division by zero"),
        ("%y = call @endless(%x) : (i32) -> i32", "nested too deeply"),
        (
            "%i = arith.index_cast %x : i32 to index %t = tensor.empty(%i) : tensor<?xi32> "
            "%y = tensor.extract %t[%i] : tensor<?xi32>",
            "out of range",
        ),
    ],
)
def test_a_fault_on_a_device_costs_no_array(copy, body, message):
    array = copy([1, 2])
    code = f"""func.func @main(%x: i32) -> i32 {{ {body} return %y : i32 }}
    func.func private @endless(%x: i32) -> i32 {{
      %y = call @endless(%x) : (i32) -> i32
      return %y : i32
    }}"""
    program = mw.compile(code, Mesh(x=2))
    with pytest.raises(mw.RunError, match=message):
        program(0)
    assert array.numpy().tolist() == [1, 2]


def test_a_tensor_too_large_for_memory_is_refused():
    with pytest.raises(mw.CompileError, match="too large for memory"):
        mw.compile(identity("tensor<1000000x1000000x1000xf32>"), Mesh(x=2)).random_inputs()


def test_a_wild_pointer_costs_the_arrays_but_no_program(copy):
    array = copy([1, 2])
    code = """
    func.func @main(%address: i64) -> i32 {
      %pointer = llvm.inttoptr %address : i64 to !llvm.ptr
      %value = llvm.load %pointer : !llvm.ptr -> i32
      return %value : i32
    }"""
    with pytest.raises(mw.CrashError, match="the devices' process ended with the signal"):
        mw.compile(code, Mesh(x=2))(8)
    with pytest.raises(mw.RunError, match="the array is lost"):
        array.numpy()
    assert copy([3, 4]).numpy().tolist() == [3, 4]


def test_a_stalled_device_times_out(copy):
    with pytest.raises(mw.RunError, match=r"(?s)ncclAllReduce.*waiting for device 1"):
        mw.compile(STALL, verify=False).run({"arg0": 0, "arg1": False}, timeout=0.05)
    assert copy([3, 4]).numpy().tolist() == [3, 4]


def interrupt(call):
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.2)
    try:
        with pytest.raises(KeyboardInterrupt):
            call()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


def test_an_interrupt_stops_an_endless_loop(copy, monkeypatch):
    monkeypatch.setattr(_worker, "GRACE_SECONDS", 0.1)
    program = mw.compile(STALL, verify=False)
    inputs = program.put({"arg0": 0, "arg1": True})
    interrupt(lambda: program(**inputs))
    assert copy([3, 4]).numpy().tolist() == [3, 4]


def test_an_interrupt_of_a_short_call_costs_no_array(copy):
    array = copy([1, 2])
    interrupt(lambda: _worker.devices.call(time.sleep, 0.6))
    assert array.numpy().tolist() == [1, 2]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_gets_its_own_workers(copy):
    array = copy([1, 2])
    if (child := os.fork()) == 0:
        try:
            os._exit(sum(copy([3, 4]).numpy().tolist()))
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
    assert array.numpy().tolist() == [1, 2]


def test_a_worker_that_ends_during_a_request_raises_no_signal():
    script = """if True:
        import signal
        from meshwright import _worker
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        _worker._START = "import os, sys; os.close(int(sys.argv[1])); os._exit(3)"
        _worker.compiler.call(len, bytes(2**24))
    """
    run = subprocess.run([sys.executable, "-c", script], cwd=ROOT / "python", capture_output=True)
    assert b"CrashError: the compiler ended with exit status 3" in run.stderr


def test_a_busy_worker_ends_with_a_killed_interpreter():
    script = """if True:
        import os, signal, time
        from meshwright._worker import devices
        print(devices.call(os.getpid), flush=True)
        signal.setitimer(signal.ITIMER_REAL, 0.1)
        devices.call(time.sleep, 600)
    """
    run = subprocess.run([sys.executable, "-c", script], cwd=ROOT / "python", capture_output=True)
    assert run.returncode == -signal.SIGALRM
    status = Path(f"/proc/{int(run.stdout)}/status")
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        try:
            if "(zombie)" in status.read_text():
                return
        except OSError:
            return
        time.sleep(0.05)
    pytest.fail("the worker is still running")
