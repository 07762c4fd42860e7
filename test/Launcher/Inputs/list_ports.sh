#!/bin/sh
# Stands in for mpirun: runs the real one, and lists the ports from a rank.
PATH=${PATH#*:}
exec mpirun --oversubscribe -n 1 ss --no-header --listening --tcp --udp --numeric
