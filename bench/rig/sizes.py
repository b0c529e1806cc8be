"""How much of everything is measured."""

import dataclasses


@dataclasses.dataclass
class Sizes:
    runs: int = 200
    peer_runs: int = 10
    many: int = 100
    claims: tuple[int, int, int] = (100, 1000, 10000)
    cycles: int = 100000
    devices: tuple[int, int] = (10, 1000)
    burst: int = 1000
    settle_s: float = 3
    idle_s: float = 30  # two of berth's probe intervals
    peer_idle_s: float = 5
    dump_mib: int = 512
    dump_files: int = 5000
    backup_mib: int = 256
    pause_mib: tuple[int, int] = (1024, 10240)
    fio_mib: int = 256
    fio_s: float = 1
    pgbench_scale: int = 10
    pgbench_s: int = 3
    usual: int = 200  # of each kind; ten times that is the limit of claims on one volume


QUICK = Sizes(3, 2, 5, (4, 8, 16), 64, (2, 4), 20, 0, 0.1, 0.1, 16, 10, 8, (16, 32), 8, 0.1, 1, 1,
              usual=4)
