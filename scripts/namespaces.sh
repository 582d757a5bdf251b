# Sourced: makes two hosts, $first at 10.77.0.1 and $second at 10.77.0.2, and a $scratch folder. All go at exit.
scratch=$(mktemp -d) first=wavesmith-a-$$ second=wavesmith-b-$$

stop() { ip netns pids "$1" | xargs -r kill -9; }
trap 'for host in $first $second; do stop $host; ip netns delete $host; done; rm -r "$scratch"' EXIT

ip netns add $first && ip netns add $second
ip link add wire netns $first type veth peer name wire netns $second
number=1
for host in $first $second; do
  ip -n $host address add 10.77.0.$((number++))/24 dev wire
  ip -n $host link set wire up && ip -n $host link set lo up
done
