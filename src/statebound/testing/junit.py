"""Results as JUnit XML."""

import re
from collections import Counter
from collections.abc import Iterable
from xml.etree import ElementTree

from statebound.testing.results import Result

_NOT_XML = re.compile("[^\t\n\r\x20-\x7e\xa0-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def junit(results: Iterable[Result]) -> bytes:
    """One suite for each machine and kind. A suite's name has no hash, so that CI can follow it through changes."""
    suites: dict[str, list[Result]] = {}
    for result in results:
        suites.setdefault(f"{result.machine.partition('@')[0]}.{result.kind}s", []).append(result)
    root = ElementTree.Element("testsuites", _counts([result for suite in suites.values() for result in suite]))
    for name, members in suites.items():
        suite = _add(root, "testsuite", name=name, **_counts(members))
        _add(_add(suite, "properties"), "property", name="machine", value=members[0].machine)
        for result in members:
            case = _add(suite, "testcase", classname=name, name=result.name, file=result.file, line=result.line)
            if result.status != "passed":
                tag = "failure" if result.status == "failed" else "skipped"
                _add(case, tag, message=result.message).text = _text(result)
    ElementTree.indent(root)
    document: bytes = ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)
    return document + b"\n"


def _counts(results: list[Result]) -> dict[str, str]:
    counts = Counter(result.status for result in results)
    return {"tests": str(len(results)), "failures": str(counts["failed"]), "skipped": str(counts["skipped"])}


def _add(parent: ElementTree.Element, tag: str, /, **attributes: object) -> ElementTree.Element:
    given = {name: _text(value) for name, value in attributes.items() if value is not None}
    return ElementTree.SubElement(parent, tag, given)


def _text(value: object) -> str:
    """XML has no way to hold a control character, so it is written as an escape."""
    return _NOT_XML.sub(lambda found: found[0].encode("unicode_escape").decode(), str(value))
