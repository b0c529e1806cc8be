"""Labels, protection against deletion, and `volume modify`."""


def test_labels_change_key_by_key_even_in_use_and_outlast_a_restart(node, driver):
    create = ("volume", "create", "db", "--plugin", "strict", "--label", "app=shop")
    node.cli(*create, "--label", "old=yes")
    node.acquire("w", "db")
    node.cli("volume", "modify", "db", "--label", "backup=a, b", "--remove-label", "old")
    node.restart()
    assert node.volume("db")["labels"] == {"app": "shop", "backup": "a, b"}

    assert "unchanged" in node.cli(*create).stdout
    assert "differs in: labels" in node.fails(*create, "--label", "new=1")
    assert "cannot name a label" in node.fails("volume", "modify", "db", "--label", "a b=c")


def test_nothing_removes_a_protected_volume(node, driver):
    node.cli("volume", "create", "db", "--plugin", "strict", "--protect")
    for removal in (["delete"], ["delete", "--force"], ["deregister"]):
        assert "--unprotect" in node.fails("volume", *removal, "db")
    node.cli("volume", "modify", "db", "--unprotect")
    node.cli("volume", "delete", "db")
    assert node.volume("db") is None


def test_a_temporary_volume_is_not_promised_protection(node, driver):
    node.create("db")
    node.acquire("w", "db")
    node.create("scratch", holder="w")
    assert "cannot be protected" in node.fails("volume", "modify", "scratch", "--protect")
    body = {"plugin": "strict", "holder": "w", "protected": True}
    assert node.api.request("PUT", "volumes/other", body).status == 400


def test_what_shapes_a_mount_changes_only_while_the_volume_is_free(node, driver):
    node.cli("volume", "create", "db", "--plugin", "strict", "--mount-option", "noatime")
    change = ("volume", "modify", "db", "--access", "ReadWriteOnce", "--unset", "mount-option")
    node.acquire("w", "db")
    assert "in use by workload w" in node.fails(*change)
    node.release("w")

    changed = node.json(*change)
    assert (changed["accessMode"], changed["mountOptions"]) == ("single-node-multi-writer", [])
    node.acquire("a", "db")
    node.acquire("b", "db")


def test_a_change_that_cannot_work_changes_nothing(node, driver):
    node.create("db")
    modify = ("volume", "modify", "db", "--label", "a=b")
    driver.fail("ValidateVolumeCapabilities", "INVALID_ARGUMENT", "one node only")
    assert "one node only" in node.fails(*modify, "--access", "ReadWriteMany")
    assert "fsType of volume db cannot" in node.fails(*modify, "--fs-type", "xfs")
    assert "missing" in node.fails(*modify, "--secret", "missing")
    reply = node.api.request("POST", "volumes/db/settings", {"plugin": "x"})
    assert "plugin of volume db cannot" in reply.error["message"]
    assert "say what to change" in node.fails("volume", "modify", "db", status=2)
    assert "labels" not in node.volume("db")
