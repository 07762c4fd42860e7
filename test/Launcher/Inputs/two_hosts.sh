#!/bin/sh
# Usage: unshare --map-root-user --mount --net two_hosts.sh COMMAND...
#
# Makes two network namespaces with a cable between them, and runs COMMAND under
# mpirun with four ranks in each. Nothing else can be reached from either.
set -eu

# mpirun calls this script in place of ssh.
if [ "${1#10.0.0.}" != "$1" ]; then
  shift
  exec ip netns exec second unshare --uts sh -c "hostname second; $*"
fi

mount -t tmpfs none /run
ip netns add second
ip link add cable type veth peer name cable netns second
ip address add 10.0.0.1/24 dev cable
ip -n second address add 10.0.0.2/24 dev cable
for link in lo cable; do
  ip link set $link up
  ip -n second link set $link up
done

mpirun --host 10.0.0.1:4,10.0.0.2:4 --bind-to none --mca plm rsh --mca plm_rsh_agent "$0" \
  --mca btl self,tcp --mca btl_tcp_if_include cable --mca oob_tcp_if_include cable "$@"
awk '$1 == "cable:" { print int($10 / 1000), "kB left by the cable" }' /proc/net/dev
