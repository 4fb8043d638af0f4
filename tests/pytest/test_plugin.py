"""Runs pytest with the plugin, on tests such as a user writes."""

PROLOGUE = """
import os, subprocess, pytest
from pyverbs.device import Context
from pyverbs.pd import PD
from pyverbs.pyverbs_error import PyverbsRDMAError

NO_PD = {"on": "call", "match": {"verb": "ibv_alloc_pd"}, "do": "errno", "errno": "ENOMEM"}

def make_pd():
    with Context(name="shadow0") as context:
        PD(context).close()
"""


def run(pytester, tests, *options):
    pytester.makepyfile(PROLOGUE + tests)
    return pytester.runpytest_subprocess(*options)


def test_each_test_has_a_fresh_fabric_and_others_have_none(pytester):
    tests = """
@pytest.fixture(scope="module")
def shared(): yield

def test_before(shared): assert "SHADOWVERBS_FABRIC_DIR" not in os.environ

@pytest.mark.parametrize("name", ["a b", "c::d"])
def test_injected(inject, fabric, name):
    make_pd()
    [rule] = inject(NO_PD)
    with pytest.raises(PyverbsRDMAError): make_pd()
    fabric.wait(rule)
    assert fabric.status()["ports"]

def test_removed(fabric):
    fabric.inject({"name": "down", "on": "time", "do": "port_down"})
    assert b"PORT_DOWN" in subprocess.check_output("ibv_devinfo")
    fabric.remove("down")
    assert b"PORT_ACTIVE" in subprocess.check_output("ibv_devinfo")
"""
    pytester.makepyfile(test_zz="def test_after(): pass")
    run(pytester, tests).assert_outcomes(passed=5)


def test_a_marker_takes_rules_a_file_beside_the_test_and_flags(pytester):
    pytester.makefile(".json", two='{"version": 1, "devices": ["left", "right"]}')
    tests = """
pytestmark = pytest.mark.shadowverbs(profile="roce", check=True)

@pytest.mark.shadowverbs([NO_PD])
def test_rules():
    with pytest.raises(PyverbsRDMAError): make_pd()

@pytest.mark.shadowverbs(trace="two.json")
def test_file():
    assert subprocess.check_output("ibv_devinfo").count(b"Ethernet") == 2

@pytest.mark.skip
def test_skipped(): pass

@pytest.mark.xfail
def test_known(): assert False
"""
    run(pytester, tests).assert_outcomes(passed=2, skipped=1, xfailed=1)


def test_a_failure_says_why(pytester):
    tests = """
@pytest.mark.shadowverbs([NO_PD])
def test_refused(): make_pd()

@pytest.mark.shadowverbs([NO_PD])
def test_idle_rule(): pass

@pytest.mark.shadowverbs("no-such-trace")
def test_bad_trace(): pass

def test_crash(fabric): os.abort()
"""
    result = run(pytester, tests)
    result.assert_outcomes(failed=4)
    result.stdout.fnmatch_lines(
        ["*ibv_alloc_pd failed with ENOMEM*", "*never fired*", "*no-such-trace*", "*status 134*"]
    )


def test_a_fixture_of_the_projects_own_is_left_alone(pytester):
    tests = """
@pytest.fixture
def fabric(): return "ours"

def test_own(fabric): assert "SHADOWVERBS_FABRIC_DIR" not in os.environ
"""
    run(pytester, tests).assert_outcomes(passed=1)
