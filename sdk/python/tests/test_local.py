"""The life of the server that Guard.local starts."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from conftest import ALICE, DESK, SDK, vote

import bridle

START = f"""
import multiprocessing, os, sys, time, bridle
guard = bridle.Guard.local({str(DESK)!r})

@guard.guarded(action="refunds.issue", key=lambda order_id, amount: order_id)
def issue_refund(order_id: str, amount: int):
    os.write(1, b"ran\\n")

def refund(order_id):
    with guard.acting_as({ALICE!r}, run="thread"):
        try:
            issue_refund(order_id, 40)
        except bridle.ActionBlocked as error:
            assert error.refusal == "OutcomeUnknown", error
"""


def python(program):
    environment = {**os.environ, "PYTHONPATH": str(SDK / "python" / "src")}
    return subprocess.Popen([sys.executable, "-c", START + program], env=environment, stdout=subprocess.PIPE, text=True)


def child_of(guard):
    return guard._dispatcher.transport._child.process


def has_ended(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return not state or state.startswith("Z")


def test_the_server_ends_with_a_parent_that_is_killed_although_its_fork_lives():
    parent = python("""
fork = os.fork()
if fork:
    print(guard._dispatcher.transport._child.process.pid, fork, flush=True)
time.sleep(120)
""")
    server, fork = map(int, parent.stdout.readline().split())
    assert not has_ended(server)
    parent.kill()
    parent.wait()
    try:
        deadline = time.monotonic() + 60
        while not has_ended(server):
            assert time.monotonic() < deadline
            time.sleep(0.05)
    finally:
        os.kill(fork, signal.SIGKILL)


def test_forks_and_other_workers_share_the_keys():
    program = """
refund("before")
with multiprocessing.get_context("fork").Pool(3) as pool:
    pool.map(refund, ["raced"] * 12, chunksize=1)
refund("after")
"""
    workers = [python(program) for _ in range(2)]
    assert "".join(worker.communicate()[0] for worker in workers) == "ran\n" * 3
    assert [worker.returncode for worker in workers] == [0, 0]


def test_a_request_outlives_a_restart():
    refund = ("issue_refund", {"order_id": "ord-0042", "amount": 900})
    with bridle.Guard.local(DESK, store="other.db") as guard, guard.acting_as(ALICE):
        request_id = guard.propose(*refund).request_id
    vote("approve", request_id, store="other.db")
    with bridle.Guard.local(DESK, store="other.db") as guard, guard.acting_as(ALICE):
        assert guard.spend(*refund).request_id == request_id
    assert not Path("bridle.db").exists()


def test_a_server_that_dies_is_started_again_on_the_same_store(guard, monkeypatch):
    with guard.acting_as(ALICE):
        request_id = guard.propose("issue_refund", {"order_id": "ord-0042", "amount": 900}).request_id
        child_of(guard).kill()
        child_of(guard).wait()
        Path("elsewhere").mkdir()
        monkeypatch.chdir("elsewhere")
        assert guard.status(request_id)["status"] == "pending"


def test_the_socket_is_private_and_goes_with_the_guard(guard):
    folder = Path(guard._dispatcher.transport._child.url.removeprefix("unix:")).parent
    assert folder.stat().st_mode & 0o777 == 0o700
    guard.close()
    assert child_of(guard).returncode == 0
    assert not folder.exists()
    with guard.acting_as(ALICE), pytest.raises(bridle.GuardUnavailable, match="closed"):
        guard.manifest()


def test_flags_reach_the_server():
    with bridle.Guard.local(DESK, flags=["--audit=audit.jsonl"]) as guard, guard.acting_as(ALICE):
        guard.spend("issue_refund", {"order_id": "ord-0042", "amount": 40})
    assert "ord-0042" in Path("audit.jsonl").read_text()


def test_a_start_that_fails_names_the_cause(guard_under, monkeypatch):
    with pytest.raises(bridle.GuardUnavailable, match=r"test\.cedar:1"):
        guard_under("permit (principal")
    monkeypatch.setenv("BRIDLE_BINARY", "no-such-bridle")
    with pytest.raises(bridle.GuardUnavailable, match="no-such-bridle"):
        bridle.Guard.local(DESK)
