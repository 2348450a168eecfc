"""A pytest plugin for machines without Icarus Verilog, which skips the tests that need it.

Tests reach the simulator through fixtures, the command line and worker processes. So a stand-in on PATH notes
that it was asked for, and a test that asked for it and then failed counts as skipped.
"""

import os
import shlex
import tempfile
from pathlib import Path

import pytest

REASON = "it needs Icarus Verilog; install it, as with `apt-get install iverilog`"


class MissingIcarus:
    def __init__(self):
        self._folder = tempfile.TemporaryDirectory(prefix="tilewright-no-icarus-")
        self._program, self._asked = Path(self._folder.name, "iverilog"), Path(self._folder.name, "asked")
        self._program.write_text(f"#!/bin/sh\n: > {shlex.quote(str(self._asked))}\n")
        self._program.chmod(0o755)
        os.environ["PATH"] = os.pathsep.join([self._folder.name, os.environ.get("PATH", os.defpath)])

    def pytest_unconfigure(self):
        self._folder.cleanup()

    def pytest_runtest_logstart(self):
        self._asked.unlink(missing_ok=True)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item):
        report = yield
        # A shared fixture asks only once, and its error is raised again for each later test.
        if report.failed and (self._asked.exists() or str(self._program) in report.longreprtext):
            report.outcome, report.longrepr = "skipped", (str(item.path), item.location[1] + 1, REASON)
        return report
