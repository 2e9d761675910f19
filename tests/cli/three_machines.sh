#!/usr/bin/env bash
# Stands in for three machines on a switch. Run it inside namespaces of its own (unshare), so that
# the addresses reach nothing else and all of it vanishes at the end.
#   wire COMMAND...        runs the command on 10.0.0.1, then prints the bytes that each other sent
#   enter HOST COMMAND...  what mpirun calls in place of ssh
set -euo pipefail

if [[ $1 == enter ]]; then
  exec ip netns exec "$2" unshare --uts sh -c "hostname machine${2##*.}; ${*:3}"
fi

mount -t tmpfs none /run
hostname machine1
ip link set lo up
ip link add name switch type bridge
ip address add 10.0.0.1/24 dev switch
ip link set switch up
for n in 2 3; do
  host=10.0.0.$n
  ip netns add $host
  ip link add name cable$n type veth peer name eth0 netns $host
  ip link set cable$n master switch up
  ip -n $host address add $host/24 dev eth0
  ip -n $host link set eth0 up
  ip -n $host link set lo up
done
"${@:2}"
awk '/cable/ { print $2 }' /proc/net/dev
