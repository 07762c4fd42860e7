#!/bin/sh
# Usage: intruder.sh OWN OTHER, two commands.
# Starts OWN as rank 0, lets OTHER try to be its rank 1, and then starts the real one.
ip link set lo up
export WORLD_SIZE=2 MASTER_ADDR=127.0.0.1
RANK=0 sh -c "$1" &
RANK=1 sh -c "$2" 2>&1
echo "status $?"
RANK=1 sh -c "$1" && wait $!
