"""Compiles Verilog for cocotb or with a C++ program, cached by content."""

import logging
import os
import re
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import cocotb_tools.config

from tilewright.isa.errors import InputError
from tilewright.isa.resources import check_memory, check_room, temporary_folder, working_in
from tilewright.sim.cache import cache_folder, cached, content_key
from tilewright.sim.errors import BuildError, log_tail
from tilewright.sim.processes import child
from tilewright.sim.progress import Progress, wait_for
from tilewright.sim.sharing import SHARING_FLAGS, with_shared_modules
from tilewright.sim.tools import Tool, install_prefix

log = logging.getLogger(__name__)

TIMESCALE = "1ns/1ps"


@dataclass(frozen=True)
class Build:
    tool: Tool
    top: str
    executable: Path

    @property
    def command(self) -> list[str]:
        if self.tool.name == "verilator":
            return [str(self.executable)]
        vvp = self.tool.companion("vvp")
        if vvp is None:
            raise InputError(f"{self.tool.path} came without vvp; run `tilewright doctor --install`")
        return [vvp, "-n", "-m", cocotb_tools.config.lib_entry("vpi", "icarus"), str(self.executable)]


def build(
    tool: Tool,
    sources: Mapping[str, str],
    top: str,
    *,
    visible: Sequence[str] = ("*",),
    waves: bool = False,
    coverage: bool = False,
    main: Path | None = None,
) -> Build:
    """Compiles `sources`, given as file name to text. cocotb can reach the `visible` signals of `top`.

    Under Verilator, the C++ file `main` can take the place of cocotb's loop.
    """
    loop = main or _cocotb_main()
    if tool.name == "verilator":
        # Every visible signal is one that Verilator cannot optimise away; all of them cost a factor of 8.
        rules = "".join(f'public_flat_rw -module "{top}" -var "{signal}"\n' for signal in visible)
        files = {"visible.vlt": f"`verilator_config\n{rules}", **sources}
        commands = _verilator_commands(list(files), top, waves, coverage)
        if not coverage:
            _share_code(files, commands[0])
        if coverage:
            files["visible.vlt"] += 'coverage_off -file "tb*.v"\n'
            commands[0] += ["--coverage-line", "--coverage-toggle"]
    else:
        files = {"timescale.f": f"+timescale+{TIMESCALE}\n", **sources}
        commands = [["iverilog", "-g2012", "-f", "timescale.f", "-s", top, "-o", "simulation", *sources]]
    key = content_key(
        tool.banner,
        str(tool.path),
        str(cocotb_tools.config.libs_dir),
        loop.read_bytes(),
        repr(commands),
        *files.values(),
    )
    files["cocotb_main.cpp"] = loop.read_text(encoding="utf-8")
    executable = cached("builds", key, "simulation", lambda target: _compile(tool, files, commands, target))
    return Build(tool, top, executable)


def build_program(tool: Tool, sources: Mapping[str, str], top: str) -> Path:
    """Verilator's model of `top`, as class `Vtop`, linked with the C++ files among `sources`."""
    commands = [
        [*_verilate(top), "--no-timing", *sources],
        ["make", "-f", "Vtop.mk", "OPT_FAST=-O1", "OPT_GLOBAL=-O1"],
    ]
    key = content_key(tool.banner, str(tool.path), repr(commands), *sources.values())
    return cached("builds", key, "simulation", lambda target: _compile(tool, sources, commands, target))


def _verilate(top: str) -> list[str]:
    return [
        *("verilator", "-cc", "--exe", "-Mdir", ".", "--prefix", "Vtop", "-o", "simulation"),
        *("--top-module", top, "--timescale", TIMESCALE, "-Wno-fatal", "-Wno-lint", "-Wno-style"),
        # Each file that is compiled costs a second or more for the model's header alone.
        *("--output-groups", "4"),
    ]


def _share_code(files: dict[str, str], verilate: list[str]) -> None:
    if shared := {name: marked for name, text in files.items() if (marked := with_shared_modules(text))}:
        files.update(shared)
        verilate += SHARING_FLAGS


def _cocotb_main() -> Path:
    return Path(cocotb_tools.config.share_dir, "lib", "verilator", "verilator.cpp")


def _verilator_commands(files: Sequence[str], top: str, waves: bool, coverage: bool) -> list[list[str]]:
    # A waveform covers few cycles, so there the time to compile counts for more than speed. With coverage's
    # many counters, even -O1 takes four times as long to compile as -Og.
    level = "-Og" if coverage else "-O0" if waves else "-O2"
    return [
        [
            *_verilate(top),
            *("--vpi", "-LDFLAGS", "-Lcocotb_libs -lcocotbvpi_verilator"),
            *(["--trace"] if waves else []),
            # On long functions -O2 takes nearly twice as long as -O1; on short ones, a tenth more.
            *(["--output-split-cfuncs", "2000"] if level == "-O2" else []),
            *("cocotb_main.cpp", *files),
        ],
        ["make", "-f", "Vtop.mk", f"OPT_FAST={level}", "OPT_GLOBAL=-O1", f"VM_TRACE={int(waves)}"],
    ]


def _compile(tool: Tool, files: Mapping[str, str], commands: Sequence[Sequence[str]], target: Path) -> None:
    if tool.name == "verilator":
        log.info("Building the Verilator simulation; later runs reuse it")
    try:
        _run_commands(tool, files, commands, target)
    except BuildError:
        _check_installation(tool)
        raise


def _check_installation(tool: Tool) -> None:
    """A design is not to blame if an empty one fails too."""
    files = {"empty.v": "module empty; endmodule\n"}
    commands = [["iverilog", "-g2012", "-o", "simulation", *files]]
    if tool.name == "verilator":
        commands = [[*_verilate("empty"), "--main", *files], ["make", "-f", "Vtop.mk", "OPT_GLOBAL=-O0"]]
    try:
        _run_commands(tool, files, commands, None)
    except BuildError as error:
        ours = tool.path.is_relative_to(install_prefix())
        raise InputError(
            f"{tool.path} cannot build even an empty design; {error}\n  hint: "
            + (f"delete {install_prefix()}, and " if ours else "install it again, or ")
            + "run `tilewright doctor --install`"
        ) from None


def _run_commands(
    tool: Tool, files: Mapping[str, str], commands: Sequence[Sequence[str]], target: Path | None
) -> None:
    # make cannot work in a folder with a space in its name, which the cache may have.
    with temporary_folder("build", "/tmp" if " " in tempfile.gettempdir() else None) as folder:
        for file, text in files.items():
            (folder / file).write_text(text, encoding="utf-8")
        (folder / "cocotb_libs").symlink_to(cocotb_tools.config.libs_dir)
        environment, kept = _environment(tool) | {"TMPDIR": str(folder)}, folder / "build.log"
        progress = Progress("building", lambda: f"{len(list(folder.glob('*.o')))} files compiled")
        for program, *arguments in commands:
            found = tool.companion(program)
            if found is None:
                raise InputError(f"{tool.path.name} needs {program}; run `tilewright doctor --install`")
            with (
                kept.open("ab") as output,
                child([found, *arguments], folder, environment, output) as process,
            ):
                status = wait_for(process, progress.tick)
            said = kept.read_text(errors="replace") if status else ""
            if (objects := environment.get("CCACHE_DIR")) and re.search(
                rf"ccache: error.*{re.escape(objects)}", said
            ):
                check_room(Path(objects), said)
            # Icarus ends well even if its output was cut off.
            check_room(folder, said)
            if status:
                check_memory(said)
                raise BuildError(f"{program} failed:\n{log_tail(kept)}")
        if target:
            with working_in(target.parent.parent):
                shutil.move(folder / "simulation", target)


def _environment(tool: Tool) -> dict[str, str]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    environment = {**os.environ, "PATH": tool.search_path, "MAKEFLAGS": f"-j{cores}"}
    # Verilator's scripts run on a Python of its own, which a worker's path to our library would break.
    environment.pop("PYTHONPATH", None)
    if tool.companion("ccache"):
        environment["MAKEFLAGS"] += " OBJCACHE=ccache"
        environment.setdefault("CCACHE_DIR", str(cache_folder("ccache")))
        environment["CCACHE_NOHASHDIR"] = "1"
    return environment
