"""A PostgreSQL database is dumped under load, and moved to the NAS and back."""

from steps import run_nas_driver

BIN = "cd /; setpriv --reuid postgres --regid postgres --init-groups /usr/lib/postgresql/15/bin"
DATA = "/var/lib/postgresql/15/main"
MOUNT_UNIT = "var-lib-postgresql-15-main.mount"
BALANCES = """select count(distinct total) from (
    select sum(abalance) from pgbench_accounts union all select sum(tbalance) from pgbench_tellers
    union all select sum(bbalance) from pgbench_branches
    union all select sum(delta) from pgbench_history) as totals(total)"""


def query(guest, sql):
    return guest.run(f"{BIN}/psql -qAt", input=sql)


def stop(guest):
    guest.run(f"systemctl stop postgresql@15-main {MOUNT_UNIT}")


def start_and_check(guest, filesystem):
    """Returns the number of transactions so far."""
    guest.run("systemctl start postgresql@15-main")
    guest.wait_for(f"{BIN}/pg_isready")
    assert guest.run(f"findmnt -no FSTYPE {DATA}") == filesystem
    guest.run(f"{BIN}/pg_amcheck --install-missing --heapallindexed -t 'pgbench_*' postgres")
    assert query(guest, BALANCES) == "1"
    return int(query(guest, "select count(*) from pgbench_history"))


def test_database_survives_a_dump_under_load_and_a_move_to_nfs_and_back(guest):
    run_nas_driver(guest, "nfs")
    guest.run(f"""berth volume create pgdata --size 512Mi --from-dir {DATA}
        mv {DATA} {DATA}.old
        echo 'pgdata {DATA} berth nofail 0 0' >>/etc/fstab
        systemctl daemon-reload; systemctl start postgresql@15-main""")
    guest.run(f"{BIN}/pgbench -iq; {BIN}/pgbench -nt 50")

    guest.run(f"berth volume move pgdata --plugin nfs --timeout 1s && exit 1; "
              f"systemd-run --unit load sh -c '{BIN}/pgbench -n -c 2 -T 100000'")
    guest.wait_for(f"[ $({BIN}/psql -Atc 'select count(*) from pgbench_history') -gt 60 ]")
    guest.run("berth volume dump pgdata >/srv/pgdata.tar; systemctl stop load")
    stop(guest)
    done = start_and_check(guest, "ext4")

    for plugin, filesystem in ("nfs", "nfs4"), ("local", "ext4"):
        stop(guest)
        guest.run(f"berth volume move pgdata --plugin {plugin}")
        assert start_and_check(guest, filesystem) == done
        guest.run(f"{BIN}/pgbench -nt 20")
        done += 20

    stop(guest)
    guest.run("""berth volume rename pgdata lost
        berth volume create pgdata --size 512Mi --from-archive /srv/pgdata.tar""")
    assert 60 < start_and_check(guest, "ext4") <= done - 40
