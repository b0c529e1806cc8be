"""Judges the order and exclusion of CSI calls by what their caller can know.

A step is YES once the caller has been told OK, and NO before it was tried or once its inverse was
answered with OK. In between it is MAYBE, whatever really happened: a caller that stages after an
attach whose reply was lost is wrong even if it is lucky.
"""

import collections
import contextlib
import threading
from dataclasses import dataclass, field

from support import kernel
from support.csi import Mode
from support.script import Status

NO, MAYBE, YES = "no", "maybe", "yes"
ATTACH, STAGE = "attach", "stage"  # the step of a publish is its target path

FORWARD = {"ControllerPublishVolume": ATTACH, "NodeStageVolume": STAGE, "NodePublishVolume": None}
INVERSE = {"ControllerUnpublishVolume": ATTACH, "NodeUnstageVolume": STAGE,
           "NodeUnpublishVolume": None}
EXCLUSIVE = {*FORWARD, *INVERSE, "NodeExpandVolume", "CreateVolume", "DeleteVolume",
             "ControllerExpandVolume", "ControllerModifyVolume", "CreateSnapshot", "DeleteSnapshot"}
UNCERTAIN_CODES = {"CANCELLED", "DEADLINE_EXCEEDED", "UNAVAILABLE", "RESOURCE_EXHAUSTED", "ABORTED"}

# How long the news that a caller has given up may trail that caller's next call.
CANCELLATION_LAG_S = 3


@dataclass
class Use:
    """One volume on one node."""
    steps: dict = field(default_factory=dict)  # those that are not NO
    writers: set = field(default_factory=set)

    def targets(self):
        return [step for step in self.steps if step not in (ATTACH, STAGE)]

    def mounted_steps(self):
        return [step for step in self.steps if step != ATTACH]


class Referee:
    def __init__(self):
        self.lock = threading.RLock()
        self.uses = collections.defaultdict(lambda: collections.defaultdict(Use))
        self.in_flight = collections.defaultdict(list)
        self.overtaken = set()

    def lose_mounts(self, node_id):
        with self.lock:
            for nodes in self.uses.values():
                for step in nodes[node_id].mounted_steps():
                    del nodes[node_id].steps[step]

    @contextlib.contextmanager
    def watch(self, call):
        if call.method not in EXCLUSIVE:
            yield
            return
        request = call.request
        subject = next(getattr(request, name) for name in ("volume_id", "name", "snapshot_id")
                       if hasattr(request, name))
        on_node = call.method.startswith("Node")
        node_id = call.server.node_id if on_node else getattr(request, "node_id", None)
        with self._alone(call, (subject, node_id)) as busy, self._track(call, subject, node_id):
            if busy:
                raise Status("ABORTED", f"another operation on {subject} is in progress")
            yield

    @contextlib.contextmanager
    def _alone(self, call, key):
        """Yields whether a call that was given up on is still being worked on."""
        with self.lock:
            earlier = list(self.in_flight[key])
            self.overtaken.update(earlier)
            self.in_flight[key].append(call)
        try:
            for other in earlier:
                if not other.abandoned.wait(CANCELLATION_LAG_S) and not call.abandoned.is_set():
                    call.server.breach(f"{call} overlaps {other}")
            yield any(not other.late and other in self.in_flight[key] for other in earlier)
        finally:
            with self.lock:
                self.in_flight[key].remove(call)
            # A reply would look like a cancellation to the call that is judging this one.
            if call in self.overtaken:
                call.abandoned.wait(CANCELLATION_LAG_S + 1)

    @contextlib.contextmanager
    def _track(self, call, handle, node_id):
        forward = call.method in FORWARD
        with self.lock:
            for problem in judge(call, self.uses[handle], node_id):
                call.server.breach(f"{call.method} of {handle}: {problem}")
        if not forward and call.method not in INVERSE:
            yield
            return

        use = self.uses[handle][node_id]
        step = {**FORWARD, **INVERSE}[call.method] or call.request.target_path
        before = use.steps.get(step, NO)
        self._note(use, step, before if before == (YES if forward else NO) else MAYBE)
        if call.method == "NodePublishVolume" and not call.request.readonly:
            use.writers.add(step)
        try:
            yield
        except Status as status:
            if forward and status.code.name not in UNCERTAIN_CODES:
                self._hear(call, use, step, before)
            elif not forward and step != ATTACH and status.code.name == "NOT_FOUND":
                # Drivers say this of what is already gone, so the mount table decides.
                if not kernel.is_mounted(step if step != STAGE
                                         else call.request.staging_target_path):
                    self._hear(call, use, step, NO)
            raise
        self._hear(call, use, step, YES if forward else NO)

    def _hear(self, call, use, step, fact):
        if not call.abandoned.is_set():
            self._note(use, step, fact)

    def _note(self, use, step, fact):
        with self.lock:
            if fact == NO:
                use.steps.pop(step, None)
                use.writers.discard(step)
            else:
                use.steps[step] = fact


def judge(call, nodes, node_id):
    """Yields what is wrong with making this call now."""
    driver, method, use = call.server, call.method, nodes[node_id]
    if method in ("NodeStageVolume", "NodePublishVolume"):
        if driver.attaches and use.steps.get(ATTACH) != YES:
            yield "the attach is not certain"
    if method in ("NodePublishVolume", "NodeExpandVolume"):
        if driver.stages and use.steps.get(STAGE) != YES:
            yield "the stage is not certain"
    if method == "NodeUnstageVolume" and use.targets():
        yield f"still in use at {use.targets()}"
    if method == "ControllerUnpublishVolume" and use.mounted_steps():
        yield f"still in use at {use.mounted_steps()}"
    offline = method == "ControllerExpandVolume" and driver.expansion == "OFFLINE"
    if method == "DeleteVolume" or offline:
        if users := [node for node, other in nodes.items() if other.steps]:
            yield f"still in use on {users}"
    if method in FORWARD:
        yield from judge_exclusion(call, nodes, node_id)


def judge_exclusion(call, nodes, node_id):
    request = call.request
    if request.volume_capability.access_mode.mode not in list(Mode):
        yield "no access mode"
        return
    mode = Mode(request.volume_capability.access_mode.mode)
    elsewhere = [node for node, use in nodes.items() if node != node_id and use.steps]
    if mode.name.startswith("SINGLE_NODE") and elsewhere:
        yield f"{mode.name} is exceeded: also in use on {elsewhere}"
    if call.method != "NodePublishVolume":
        return

    others = [(target, target in use.writers) for use in nodes.values() for target in use.targets()
              if target != request.target_path]
    alone = [Mode.SINGLE_NODE_READER_ONLY, Mode.SINGLE_NODE_SINGLE_WRITER]
    # Without this capability, SINGLE_NODE_WRITER also has to stand for several writers on a node.
    if "SINGLE_NODE_MULTI_WRITER" in call.server.node_capabilities:
        alone.append(Mode.SINGLE_NODE_WRITER)
    if mode in alone and others:
        yield f"{mode.name} is exceeded: also published at {others[0][0]}"
    if mode.name.endswith("READER_ONLY") and not request.readonly:
        yield f"{mode.name} is exceeded: published for writing"
    if mode == Mode.MULTI_NODE_SINGLE_WRITER and not request.readonly:
        if any(writes for _, writes in others):
            yield f"{mode.name} is exceeded: a second writer"
