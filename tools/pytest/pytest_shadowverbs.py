"""Gives a test an RDMA fabric of its own.

A process gets its device from its environment as it starts, and keeps it. So each test that has the
marker or a fixture of this plugin runs in a pytest of its own under `shadowverbs run`, which hands
its reports back.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Generator
from pathlib import Path
from typing import Any

import pytest

# In the inner pytest, the file that gets its reports.
REPORTS_VARIABLE = "SHADOWVERBS_PYTEST_REPORTS"


def _command() -> str:
    """That of the installation which this file is part of, or else the one on PATH."""
    own = Path(__file__).resolve().parent / "../../../bin/shadowverbs"
    return str(own.resolve()) if own.exists() else "shadowverbs"


class Fabric:
    """The fabric that this test, and every process that it starts, is on."""

    def inject(self, *rules: dict[str, Any] | str) -> list[int]:
        """Arms rules, or those of a trace's file or shipped name, and gives their ids."""
        texts = [rule if isinstance(rule, str) else json.dumps(rule) for rule in rules]
        return [int(word) for word in self._call("inject", "--", *texts).split()]

    def remove(self, rule: int | str) -> None:
        """Takes a rule's id or name."""
        self._call("inject", f"--remove={rule}")

    def wait(self, rule: int | str, timeout: str = "60s") -> None:
        """Returns once the rule has fired."""
        self._call("inject", f"--wait={rule}", f"--timeout={timeout}")

    def status(self) -> Any:
        """Its entry in `shadowverbs status --json`."""
        return json.loads(self._call("status", "--json"))["fabrics"][0]

    @staticmethod
    def _call(*words: str) -> str:
        result = subprocess.run([_command(), *words], capture_output=True, text=True, check=False)
        if result.returncode != 0:
            raise RuntimeError(result.stderr.strip())
        return result.stdout


@pytest.fixture
def fabric() -> Fabric:
    """A fresh fabric, with the flags of the test's `shadowverbs` markers."""
    return Fabric()


@pytest.fixture
def inject(fabric: Fabric) -> Callable[..., list[int]]:
    """Arms rules on the test's fabric."""
    return fabric.inject


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "shadowverbs(trace=None, **flags): run on a fresh fabric, with these flags of `shadowverbs run`",
    )


def _needs_fabric(item: pytest.Item) -> bool:
    # Another plugin's fixture, or the project's own, may have the name.
    definitions = getattr(getattr(item, "_fixtureinfo", None), "name2fixturedefs", {}).get("fabric", ())
    is_ours = any(each.func.__module__ == __name__ for each in definitions[-1:])
    return is_ours or item.get_closest_marker("shadowverbs") is not None


def _text_of(value: Any) -> str:
    if isinstance(value, list):
        value = {"faults": value}
    if isinstance(value, dict):
        return json.dumps({"version": 1, **value})
    return str(value)


def _flags_of(item: pytest.Item) -> list[str]:
    settings: dict[str, Any] = {}
    for marker in reversed(list(item.iter_markers("shadowverbs"))):
        settings.update(zip(["trace"], marker.args), **marker.kwargs)
    flags = []
    for name, value in settings.items():
        flag = "--" + name.replace("_", "-")
        if value is None or isinstance(value, bool):
            flags += [flag] if value else []
            continue
        text = _text_of(value)
        beside_test = item.path.parent / text
        is_file = name in ("trace", "profile", "suppressions") and os.path.isfile(beside_test)
        flags.append(f"{flag}={beside_test if is_file else text}")
    return flags


def _inner_pytest(item: pytest.Item, folder: str) -> list[str]:
    config = item.config
    options = [word for word in config.invocation_params.args if word not in config.args]
    if config.pluginmanager.has_plugin("xdist"):
        options += ["-n0", "--dist=no"]
    test = f"{item.path}::{item.nodeid.partition('::')[2]}"
    # What the outer pytest keeps in these folders must stay.
    apart = [f"--basetemp={folder}/tmp", "-o", f"cache_dir={folder}/cache"]
    return [sys.executable, "-m", "pytest", *options, *apart, f"--rootdir={config.rootpath}", test]


def _run_on_fabric(item: pytest.Item) -> list[pytest.TestReport]:
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder, "reports")
        saved.touch()
        with open(Path(folder, "account"), "w+", errors="replace") as account:
            command = [_command(), "run", *_flags_of(item), "--", *_inner_pytest(item, folder)]
            status = subprocess.call(
                command,
                cwd=item.config.invocation_params.dir,
                env={**os.environ, REPORTS_VARIABLE: str(saved)},
                stdout=subprocess.DEVNULL,
                stderr=account,
            )
            account.seek(0)
            # That line would repeat the inner pytest, whose folders are gone.
            said = "".join(line for line in account if "; to repeat: " not in line)
        restore = item.config.hook.pytest_report_from_serializable
        lines = saved.read_text().splitlines()
    reports = [restore(config=item.config, data=json.loads(line)) for line in lines]
    for report in reports:
        report.nodeid = item.nodeid
        if report.failed:
            report.sections.append(("shadowverbs", said))
    if (status == 0 and reports) or any(report.failed for report in reports):
        return reports

    # A finding, a rule that never fired, a crash or a time-out.
    def report_of(when: Any, failure: str | None) -> pytest.TestReport:
        outcome: Any = "passed" if failure is None else "failed"
        return pytest.TestReport(item.nodeid, item.location, {}, outcome, failure, when)

    verdict = f"shadowverbs run ended with status {status}\n{said}"
    return [report_of("setup", None), report_of("call", verdict), report_of("teardown", None)]


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
    if REPORTS_VARIABLE in os.environ or not _needs_fabric(item):
        return None
    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    for report in _run_on_fabric(item):
        item.ihook.pytest_runtest_logreport(report=report)
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
    # The fixtures of earlier tests were kept up for this one.
    item.session._setupstate.teardown_exact(nextitem)
    return True


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    outcome = yield
    if path := os.environ.get(REPORTS_VARIABLE):
        data = item.config.hook.pytest_report_to_serializable(
            config=item.config, report=outcome.get_result()
        )
        with open(path, "a") as reports:
            print(json.dumps(data, default=str), file=reports)
