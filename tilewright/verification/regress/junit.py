"""A regression's report as JUnit XML, with a suite for each machine and simulator."""

import re
from collections.abc import Sequence
from itertools import groupby
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from tilewright.verification.regress.report import Finding, RegressionReport

_TAGS = {
    "mismatch": "failure",
    "fault": "failure",
    "slower": "failure",
    "error": "error",
    "skipped": "skipped",
}
# XML has no way to hold most of these, not even as references.
_UNWRITABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def junit_xml(report: RegressionReport) -> bytes:
    root = Element("testsuites", {"name": "tilewright regress", **_totals(report.tests)})
    for name, group in groupby(report.tests, lambda test: f"{test.arch}.{test.simulator}"):
        tests = list(group)
        suite = SubElement(root, "testsuite", {"name": _text(name), **_totals(tests)})
        suite.extend(_case(name, test) for test in tests)
    indent(root)
    return bytes(tostring(root, encoding="utf-8", xml_declaration=True)) + b"\n"


def _case(suite: str, test: Finding) -> Element:
    tier, _, title = test.workload.partition("/")
    case = Element(
        "testcase", classname=_text(f"{suite}.{tier}"), name=_text(title), time=f"{test.seconds:.3f}"
    )
    facts = {"cycles": test.cycles, "baseline": test.baseline, "host_ops": ", ".join(test.host_ops) or None}
    if known := {name: value for name, value in facts.items() if value is not None}:
        SubElement(case, "properties").extend(
            Element("property", name=name, value=_text(str(value))) for name, value in known.items()
        )
    if test.result in _TAGS:
        ending = SubElement(case, _TAGS[test.result], message=_text(test.details.partition("\n")[0]))
        if not test.ok:
            ending.set("type", test.result)
            ending.text = _text(test.details)
    return case


def _totals(tests: Sequence[Finding]) -> dict[str, str]:
    tags = [_TAGS.get(test.result) for test in tests]
    return {
        "tests": str(len(tests)),
        "failures": str(tags.count("failure")),
        "errors": str(tags.count("error")),
        "skipped": str(tags.count("skipped")),
        "time": f"{sum(test.seconds for test in tests):.3f}",
    }


def _text(text: str) -> str:
    return _UNWRITABLE.sub(lambda found: ascii(found[0])[1:-1], text)
