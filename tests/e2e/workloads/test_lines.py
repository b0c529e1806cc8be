"""Workloads that wait for one volume stand in line, and only its head is looked at."""

import re

WAITERS = [f"w{number}" for number in range(20)]


def test_a_long_line_is_served_in_order_and_its_tail_is_left_alone(node, driver):
    node.stop()
    node.start("--log-level", "debug")
    node.create("db")
    for name in WAITERS:
        node.acquire(name, "db", wait=name == WAITERS[0])

    def looks_at_tail():
        return len(re.findall(rf"msg=pass workload=default/{WAITERS[-1]}\b", node.log))

    node.wait_waiting(WAITERS[-1], "workload w0 ")
    before = looks_at_tail()
    assert before > 0
    for leaving, coming in zip(WAITERS[:5], WAITERS[1:]):
        node.release(leaving)
        node.wait_ready(coming)
        node.wait_waiting(WAITERS[-1], f"workload {coming} ")
    assert looks_at_tail() == before


def test_a_head_that_waits_for_another_volume_lets_the_next_one_pass(node, driver):
    node.create("a")
    node.create("b")
    node.acquire("has-a", "a")
    node.acquire("has-b", "b")
    node.acquire("both", "a", "b", wait=False)
    node.acquire("one", "a", wait=False)
    node.wait_waiting("one", "has-a")
    node.release("has-a")
    node.wait_ready("one")
    node.wait_waiting("both", "has-b")


def test_readers_do_not_wait_behind_a_writer(node, driver):
    node.create("db", accessMode="multi-node-single-writer")
    node.acquire("writer", "db")
    node.acquire("second", "db", wait=False)
    readers = [node.cli_in_background("acquire", name, "-v", "db:ro") for name in WAITERS[:8]]
    for reader in readers:
        reader.wait()
    node.wait_waiting("second", "in use by workload writer")
