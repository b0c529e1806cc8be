executable('berth-bench-driver', 'driver.c', dependencies: parts['csi'])
executable('berth-bench-floor', 'floor.c', dependencies: [parts['csi'], parts['sqlite3']])
