"""berth-csi-local, called directly: group snapshots."""

import shutil
import uuid

import pytest

from support import csi
from support.local_driver import LocalDriver, failure
from support.messages import define
from support.server import Client, Method

pb = define("groups", """
    Empty:
    Snapshot: 2 snapshot_id string, 3 source_volume_id string, 5 ready_to_use bool,
        6 group_snapshot_id string
    Group: 1 group_snapshot_id string, 2 snapshots []Snapshot, 4 ready_to_use bool
    Create: 1 name string, 2 source_volume_ids []string
    Existing: 1 group_snapshot_id string, 2 snapshot_ids []string
    Reply: 1 group_snapshot Group
""")
METHODS = {f"/csi.v1.GroupController/{verb}VolumeGroupSnapshot": Method(request, reply)
           for verb, request, reply in [("Create", pb.Create, pb.Reply),
                                        ("Get", pb.Existing, pb.Reply),
                                        ("Delete", pb.Existing, pb.Empty)]}


@pytest.fixture
def rpc(local):
    with Client(local.socket, {**csi.METHODS, **METHODS}) as client:
        yield client


def test_group_is_whole_or_absent_and_every_call_can_be_repeated(local, rpc):
    volumes = [local.create(name) for name in ("a", "b")]
    for volume in volumes:
        (volume.home / "data/day").write_text("monday")

    def create(*ids):
        return rpc.CreateVolumeGroupSnapshot(name="g", source_volume_ids=ids).group_snapshot
    for code, ids in [("NOT_FOUND", "ac"), ("INVALID_ARGUMENT", "aa"), ("INVALID_ARGUMENT", "")]:
        failure(code, create, *ids)
    group = create("a", "b")
    ids = [each.snapshot_id for each in group.snapshots]
    named = {"group_snapshot_id": group.group_snapshot_id, "snapshot_ids": ids}
    assert [(each.source_volume_id, each.group_snapshot_id) for each in group.snapshots] == [
        ("a", "g"), ("b", "g")]
    assert create("b", "a") == group == rpc.GetVolumeGroupSnapshot(**named).group_snapshot
    failure("ALREADY_EXISTS", create, "a")
    failure("INVALID_ARGUMENT", rpc.DeleteVolumeGroupSnapshot, group_snapshot_id="g",
            snapshot_ids=ids[:1])

    # What a driver leaves that is killed between two members.
    shutil.rmtree(local.data / "snapshots" / ids[1])
    failure("NOT_FOUND", rpc.GetVolumeGroupSnapshot, **named)
    for volume in volumes:
        (volume.home / "data/day").write_text("tuesday")
    for number, snapshot in enumerate(create("a", "b").snapshots):
        restored = local.restore(f"copy{number}", snapshot.snapshot_id)
        assert (restored.home / "data/day").read_text() == "tuesday"

    for _ in range(2):
        rpc.DeleteVolumeGroupSnapshot(**named)
    assert list(rpc.ListSnapshots().entries) == [] and local.rubbish() == []


def test_driver_on_another_directory_does_not_call_a_group_deleted(lab, tmp_path):
    def call(method, **fields):
        local.start()
        try:
            with Client(local.socket, METHODS) as rpc:
                return getattr(rpc, method)(**fields)
        finally:
            local.stop()
    local = LocalDriver(lab).start()
    local.create("a")
    local.stop()
    group = call("CreateVolumeGroupSnapshot", name=f"group-{uuid.uuid4()}",
                 source_volume_ids=["a"]).group_snapshot
    named = {"group_snapshot_id": group.group_snapshot_id,
             "snapshot_ids": [each.snapshot_id for each in group.snapshots]}

    first, local.data = local.data, tmp_path
    assert "never held" in failure("FAILED_PRECONDITION", call, "DeleteVolumeGroupSnapshot",
                                   **named)
    local.data = first
    for _ in range(2):
        call("DeleteVolumeGroupSnapshot", **named)
