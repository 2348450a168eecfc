"""The C driver, in firmware that gcc compiles, against the Verilated RTL."""

import json
import os
import shutil
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import tilewright
from tests.support.paths import DIGITS
from tilewright.compiler.frontends.tflite.litert import run_reference
from tilewright.compiler.frontends.tflite.model import Model, Operator, Tensor
from tilewright.compiler.frontends.tflite.writer import write_model
from tilewright.fpga.driver.c_array import c_array
from tilewright.fpga.driver.sources import driver_files
from tilewright.isa.asm.assembler import assemble
from tilewright.isa.binary import twx
from tilewright.isa.binary.program import HostStep
from tilewright.isa.spec.header import c_header
from tilewright.sim.cache import cached, content_key
from tilewright.sim.design import accelerator_verilog
from tilewright.sim.tools import find_simulator
from tilewright.verification.fuzz.networks.builder import random_inputs

pytestmark = [pytest.mark.full, pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")]

HERE = Path(__file__).parent
STRICT = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic"]
OK = "no error"

#: Stays busy on the bus, so that it is stopped with transfers outstanding.
ENDLESS = """
.scratch 4096
again:
    load segment=scratch offset=0 sram=0 size=2048
    store segment=scratch offset=2048 sram=4096 size=2048
    branch target=again
"""
STORE_TO_INPUT = """
.input x i8[8]
    load segment=x offset=0 sram=0 size=8 signal=store
    store segment=x offset=0 sram=0 size=8 wait=load
    halt
"""
UNBOUND_SEGMENT = "load segment=3 offset=0 sram=0 size=1\nhalt"
SHARED_SEGMENTS = """
.input a i8[8] segment=3 offset=5
.input b i8[8] segment=3 offset=100
.output sum i8[8] segment=4 offset=64
.output copy i8[8] segment=scratch offset=3
.output fixed i8[2] segment=constants offset=1
.scratch 16
    load segment=3 offset=5 sram=0 size=8
    load segment=3 offset=100 sram=8 size=8 signal=vector
    vadd d=16 a=0 b=8 n0=8 wait=load signal=store
    store segment=4 offset=64 sram=16 size=8 wait=vector
    store segment=scratch offset=3 sram=8 size=8
    halt
.data i8 1, 2, 3
"""
DOUBLE = """
.input {0} i8[8]
.output {1} i8[8]
    load segment={0} offset=0 sram=0 size=8 signal=vector
    vadd d=8 a=0 b=0 n0=8 wait=load signal=store
    store segment={1} offset=0 sram=8 size=8 wait=vector
    halt
"""


def simulated_system(machine):
    """The accelerator and its memory as a shared library, which does not depend on the driver."""
    tool = find_simulator("verilator")
    files = {name: (HERE / name).read_text() for name in ("c_driver_system.cpp", "c_driver_system.h")}
    files["top.v"] = accelerator_verilog(machine)
    commands = [
        [
            *("verilator", "-cc", "--exe", "-Mdir", ".", "--prefix", "Vtop", "-o", "libsystem.so"),
            *("--top-module", "tilewright_top", "-CFLAGS", "-fPIC", "-LDFLAGS", "-shared"),
            *("-Wno-fatal", "-Wno-lint", "top.v", "c_driver_system.cpp"),
        ],
        ["make", "-j2", "-f", "Vtop.mk", "OPT_FAST=-O0", "OPT_GLOBAL=-O0", "VM_PARALLEL_BUILDS=0"],
    ]

    def build(target):
        with tempfile.TemporaryDirectory() as folder:
            for name, text in files.items():
                Path(folder, name).write_text(text)
            for command in commands:
                subprocess.run(command, cwd=folder, env=os.environ | {"PATH": tool.search_path}, check=True)
            shutil.move(Path(folder, target.name), target)

    key = content_key(tool.banner, str(tool.path), repr(commands), *files.values())
    return cached("builds", key, "libsystem.so", build)


class Firmware:
    """Holds `programs` as C arrays. The header is that of `machine`, as is the RTL without `hardware`."""

    def __init__(self, folder, machine, programs, *, hardware=None):
        self.names, self.executable = list(programs), folder / "firmware"
        files = driver_files() | {"tilewright.h": c_header(machine)}
        arrays = "".join(c_array(twx.dumps(program), name) for name, program in programs.items())
        rows = ", ".join(f"{{{name}_twx, sizeof {name}_twx}}" for name in programs)
        table = f"static const struct {{ const void *file; size_t bytes; }} programs[] = {{{rows}}};\n"
        for name, text in (files | {"programs.h": arrays + table}).items():
            (folder / name).write_text(text)
        sources = [HERE / "c_driver_firmware.c", "tilewright_driver.c", simulated_system(hardware or machine)]
        # The library finds its own C++ runtime, which may be newer than gcc's.
        link = ["-Wl,--allow-shlib-undefined", "-o", self.executable]
        subprocess.run(["gcc", *STRICT, "-O1", "-I.", *sources, *link], cwd=folder, check=True)

    def request(self, name, inputs=(), *, mode="poll", timeout=2_000_000, cycle_limit=0):
        data = "".join(array.tobytes().hex() for array in inputs)
        return f"{self.names.index(name)} {mode} {timeout} {cycle_limit} {data}\n"

    def run(self, *requests):
        """All on one machine, which every run must leave quiet."""
        printed = subprocess.check_output([self.executable], input="".join(requests), text=True, timeout=600)
        results = [json.loads(line) for line in printed.splitlines()]
        assert [(result["irq"], result["open_bursts"]) for result in results] == [(0, 0)] * len(requests)
        return results


def two_doublings(machine, *, negate_between):
    first = assemble(machine, DOUBLE.format("x", "twice"))
    second = assemble(machine, DOUBLE.format("negated" if negate_between else "twice", "y"))
    between = [HostStep("negate", 0, first.outputs, second.inputs)] if negate_between else []
    return replace(first, outputs=second.outputs, steps=(*first.steps, *between, *second.steps))


@pytest.fixture(scope="module")
def many_sums(tmp_path_factory):
    """A model with more inputs and outputs than the machine has segments."""
    tensors = tuple(Tensor(f"t{index}", (1, 5), "i8", (0.1 + index / 100,), (0,)) for index in range(24))
    plain = {"fused_activation_function": 0}
    operators = tuple(Operator("ADD", (index, 8 + index), (16 + index,), plain) for index in range(8))
    path = tmp_path_factory.mktemp("model") / "sums.tflite"
    path.write_bytes(write_model(Model(tensors, operators, tuple(range(16)), tuple(range(16, 24)))))
    return path


@pytest.fixture(scope="module")
def programs(solo, g1, many_sums):
    texts = {
        "endless": ENDLESS,
        "store_to_input": STORE_TO_INPUT,
        "unbound": UNBOUND_SEGMENT,
        "shared": SHARED_SEGMENTS,
    }
    return {name: assemble(solo, text) for name, text in texts.items()} | {
        "digits": tilewright.compile(DIGITS, solo),
        "many_sums": tilewright.compile(many_sums, solo),
        "two_kernels": two_doublings(solo, negate_between=False),
        "with_host": two_doublings(solo, negate_between=True),
        "foreign": assemble(g1, "halt"),
    }


@pytest.fixture(scope="module")
def firmware(tmp_path_factory, solo, programs):
    return Firmware(tmp_path_factory.mktemp("firmware"), solo, programs)


def litert_case(model, seed):
    """Random inputs, and LiteRT's outputs as the firmware prints them."""
    inputs = random_inputs(model.read_bytes(), seed)
    tensors, outputs = run_reference(model.read_bytes(), inputs, what=model.name)
    return inputs, "".join(tensors[index].tobytes().hex() for index in outputs)


@pytest.mark.parametrize("mode", ["poll", "interrupt"])
def test_a_model_equals_litert_twice_in_a_row(firmware, mode):
    digit = [np.load(DIGITS.with_name("digit.npy"))]
    tensors, (scores,) = run_reference(DIGITS.read_bytes(), digit, what="digits")
    cases = [(digit, tensors[scores].tobytes().hex()), litert_case(DIGITS, 1)]
    assert cases[0][1] != cases[1][1]
    results = firmware.run(*(firmware.request("digits", inputs, mode=mode) for inputs, _ in cases))
    assert [(r["error"], r["outputs"]) for r in results] == [(OK, expected) for _, expected in cases]
    for result in results:
        assert 0 < result["counters"]["mac_busy"] < result["counters"]["cycles"] < result["elapsed"]
        if mode == "interrupt":
            assert result["interrupts"] == 1 and result["status_reads"] < 10
        else:
            assert result["interrupts"] == 0 and result["status_reads"] > 100


def test_a_snapshot_during_a_run_is_of_one_cycle(firmware, solo):
    inputs, expected = litert_case(DIGITS, 2)
    (result,) = firmware.run(firmware.request("digits", inputs, mode="step"))
    midway, final = result["midway"], result["counters"]
    assert (result["error"], result["outputs"], list(final)) == (OK, expected, list(solo.counters))
    assert 1000 <= midway["mac_busy"] + midway["mac_idle"] == midway["cycles"] < final["cycles"]


@pytest.mark.parametrize("mode", ["poll", "interrupt"])
def test_a_fault_is_named_and_placed_and_the_next_run_is_good(firmware, programs, solo, mode):
    inputs, expected = litert_case(DIGITS, 3)
    fault, good, stale = firmware.run(
        firmware.request("store_to_input", [np.zeros(8, np.int8)], mode=mode),
        firmware.request("digits", inputs, mode=mode),
        firmware.request("unbound", mode=mode),
    )
    golden = tilewright.run(programs["store_to_input"], solo).fault
    assert (fault["error"], fault["fault"], fault["pc"]) == ("the kernel faulted", golden.name, golden.pc)
    assert golden.pc > 0
    assert (good["error"], good["fault"], good["outputs"]) == (OK, "none", expected)
    assert stale["fault"] == "segment_range"


@pytest.mark.parametrize("mode", ["poll", "interrupt"])
def test_after_a_time_out_the_machine_runs_a_model(firmware, mode):
    inputs, expected = litert_case(DIGITS, 4)
    endless, cut_short, good = firmware.run(
        firmware.request("endless", mode=mode, timeout=3000),
        firmware.request("digits", inputs, mode=mode, timeout=1500),
        firmware.request("digits", inputs, mode=mode),
    )
    for result in (endless, cut_short):
        assert (result["error"], result["fault"]) == ("the kernel did not end in time", "timeout")
    assert 3000 <= endless["counters"]["cycles"] < 3050 and cut_short["pc"] > 0
    assert (good["error"], good["outputs"]) == (OK, expected)


def test_a_cycle_limit_is_a_fault(firmware):
    (result,) = firmware.run(firmware.request("endless", cycle_limit=700))
    assert (result["error"], result["fault"]) == ("the kernel faulted", "timeout")
    assert result["counters"]["cycles"] == 700


def test_tensors_share_segments_at_their_offsets(firmware):
    a, b = np.arange(8, dtype=np.int8), np.arange(20, 28, dtype=np.int8)
    (result,) = firmware.run(firmware.request("shared", [a, b]))
    expected = np.concatenate([a + b, b, np.int8([2, 3])])
    assert (result["error"], result["outputs"]) == (OK, expected.tobytes().hex())


def test_a_model_with_more_tensors_than_segments_equals_litert(firmware, programs, many_sums):
    (kernel,) = programs["many_sums"].steps
    assert kernel.inputs[-1].offset and kernel.outputs[-1].offset
    inputs, expected = litert_case(many_sums, 5)
    (result,) = firmware.run(firmware.request("many_sums", inputs))
    assert (result["error"], result["outputs"]) == (OK, expected)


def test_kernels_run_in_order_and_host_steps_are_the_callers(firmware):
    x = np.arange(-4, 4, dtype=np.int8)
    chained, refused, stepped = firmware.run(
        firmware.request("two_kernels", [x]),
        firmware.request("with_host", [x]),
        firmware.request("with_host", [x], mode="step"),
    )
    assert (chained["error"], chained["step"], chained["outputs"]) == (OK, 1, (4 * x).tobytes().hex())
    assert (refused["error"], refused["elapsed"]) == ("the program has a step for the host", 0)
    assert (stepped["error"], stepped["step"], stepped["outputs"]) == (OK, 2, (-4 * x).tobytes().hex())


def test_a_program_for_another_machine_is_refused(firmware):
    (result,) = firmware.run(firmware.request("foreign"))
    assert (result["error"], result["elapsed"]) == ("the program was built for another machine", 0)


def test_a_driver_for_another_machine_is_refused(tmp_path, solo, g1, programs):
    firmware = Firmware(tmp_path, g1, {"foreign": programs["foreign"]}, hardware=solo)
    ending = subprocess.run([firmware.executable], input="", capture_output=True, text=True, timeout=60)
    assert ending.returncode == 1 and "not the one that tilewright.h describes" in ending.stderr


def test_keyword_spotting_equals_litert_on_g1(tmp_path, g1, models):
    model = models / "kws_ref_model.tflite"
    firmware = Firmware(tmp_path, g1, {"kws": tilewright.compile(model, g1)})
    inputs, expected = litert_case(model, 0)
    (result,) = firmware.run(firmware.request("kws", inputs, mode="interrupt"))
    assert (result["error"], result["outputs"]) == (OK, expected)
