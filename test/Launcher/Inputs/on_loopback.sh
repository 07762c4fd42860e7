#!/bin/sh
# Runs a command in a network of its own, since mpirun listens on every interface.
exec unshare --map-root-user --net sh -c 'ip link set lo up && exec "$@"' - "$@"
