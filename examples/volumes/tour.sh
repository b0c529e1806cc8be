#!/bin/sh
# A volume's life on the built-in driver: fill it, snapshot it, spoil it, get it back, and grow it.
# It needs a running berthd, as root.
set -eu
data=${1:-/mnt/notes}

berth volume create notes --size 32Mi
berth run -v "notes:$data" -- sh -c "echo important >'$data/file'"
berth snapshot create notes before
berth run -v "notes:$data" -- rm "$data/file"

berth volume create rescued --from-snapshot before
berth volume expand rescued --size 64Mi
berth run -v "rescued:$data" -- cat "$data/file"
berth volume list

berth snapshot delete before
berth volume delete notes
berth volume delete rescued
