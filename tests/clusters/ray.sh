# Two nodes with a pretend GPU each, which cannot see the sweep's files. The second dies in the middle of the sweep.
. "$(dirname "$0")/loopback.sh"
node() {
  name=$1; shift
  mkdir "/mnt/$name"
  XDG_CACHE_HOME=/mnt/$name exec unshare -m -u sh -c "hostname $name; mount -t tmpfs none $PWD; cd /; exec \"\$@\"" sh \
    ray start --block --num-gpus 1 --num-cpus 1 --object-store-memory 100000000 --disable-usage-stats "$@"
}
node first --head --port 6379 --node-ip-address 127.0.0.1 --include-dashboard false >first.log 2>&1 &
until_ "grep -q 'runtime started' first.log"
node second --address 127.0.0.1:6379 --node-ip-address 127.0.0.2 >second.log 2>&1 &
second=$!
until_ "grep -q 'runtime started' second.log"

python -m pipeline "$@" executor=ray executor.address=127.0.0.1:6379 2>&1 &
sweep=$!
until_ "grep -rqs --include result.json '\"host\": \"second\"' sweep"
kill -KILL $(cat /proc/$second/task/*/children) $second
wait $sweep
