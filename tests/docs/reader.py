"""Does what a page says, in a folder of its own."""

import os
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from tests.dask_cluster import dask_cluster
from tests.doc_pages import run_cell
from tests.docs import stand_ins
from tests.docs.parsing import MAKE, check_mention
from tests.docs.steps import File, Python
from tests.support.paths import ROOT
from tilewright.cli import main
from tilewright.sim.cache import cache_root
from tilewright.sim.tools import find_simulator
from tilewright.verification.regress.workloads import NETWORKS

#: Commands that are parsed and not run, and why.
ONLY_PARSED = {
    "make test": "it would run this test again",
    "dask ": "it would listen on every interface; `dask_cluster` starts the same programs on loopback",
}
_SERIAL_PORT, _CLUSTER = "/dev/ttyUSB0", "tcp://HOST:8786"
_SHELL_SYNTAX = re.compile(r"[|<>;&$*~]")


class Reader(ExitStack):
    def __init__(self, request):
        super().__init__()
        self._fixture, self._names = request.getfixturevalue, {}
        self._capture, self._patch = self._fixture("capfd"), self._fixture("monkeypatch")
        self._aside = self._fixture("tmp_path")
        self.folder = self._aside / "reader"
        self.folder.mkdir()
        self._patch.chdir(self.folder)
        stand_ins.own_files(self.folder)
        variables = {
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
            "PYTHONPATH": ROOT,
            "OPENFPGALOADER": stand_ins.loader(self._aside),
            "HF_HUB_OFFLINE": 1,
            "HF_HUB_CACHE": self._aside / "hub",
        }
        for name, value in variables.items():
            self._patch.setenv(name, str(value))

    def do(self, step):
        if isinstance(step, File):
            (self.folder / step.name).write_text(step.text, encoding="utf-8")
        elif isinstance(step, Python):
            _assert_shown(step, run_cell(self._prepared(step.text), step, self._names))
        elif step.text.startswith(tuple(ONLY_PARSED)):
            check_mention(step.words)
        else:
            self._capture.readouterr()
            status = self._run(self._prepared(step.text))
            printed = "".join(self._capture.readouterr())
            assert status == step.status, f"{step}: {step.text}\n{printed}"
            _assert_shown(step, printed)

    def _prepared(self, text):
        """Sets up what the text names, and points it at stand-ins."""
        for name in NETWORKS:
            path = self.folder / f"{name}.tflite"
            if (name in text or "*.tflite" in text) and not path.exists():
                path.symlink_to(self._fixture("models") / path.name)
        if "my_rtl" in text:
            stand_ins.own_rtl(self.folder)
        if "python examples/" in text and not (self._aside / "hub").exists():
            stand_ins.hub_cache(self._aside / "hub")
        if text.startswith("fusesoc"):
            self._patch.setenv("PATH", find_simulator("verilator").search_path, prepend=os.pathsep)
        if "--install-completion" in text:
            self._patch.setenv("TILEWRIGHT_CACHE", str(cache_root()))
            self._patch.setenv("HOME", str(self._aside))
        text = text.replace(_SERIAL_PORT, "sim")
        assert not re.search("://|/dev/", text.replace(_CLUSTER, "")), f"this needs a stand-in: {text}"
        if _CLUSTER in text:
            text = text.replace(_CLUSTER, self.enter_context(dask_cluster(self._aside)).address)
        return text

    def _run(self, text):
        program, *arguments = shlex.split(text, comments=True)
        if program == "tilewright" and not _SHELL_SYNTAX.search(" ".join(arguments)):
            return main(arguments)
        command = [*MAKE, *arguments] if program == "make" else ["bash", "-o", "pipefail", "-c", text]
        return subprocess.call(command, stdin=subprocess.DEVNULL)


def _assert_shown(step, printed):
    at = 0
    for line in step.shown:
        at = printed.find(line, at)
        assert at >= 0, f"{step} does not print {line!r}, but:\n{printed}"
        at += len(line)
