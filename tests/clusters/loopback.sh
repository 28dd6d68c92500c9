# Sets up an empty network namespace, and runs its arguments there.
set -eu
[ "$(ip -o link | grep -cv 'lo:\|state DOWN')" = 0 ] || { echo "not in a namespace of its own"; exit 1; }
ip link set lo up
ip address add 127.0.0.2/8 dev lo
hostname localhost
unset http_proxy https_proxy HTTP_PROXY HTTPS_PROXY
mkdir -p short && mount --bind short /mnt  # a socket's path may have only 107 characters
export RAY_TMPDIR=/mnt RAY_USAGE_STATS_ENABLED=0 RAY_AUTH_TOKEN_PATH=/mnt/token
od -An -N16 -tx1 /dev/urandom | tr -d ' \n' >/mnt/token
finished() { find sweep -name result.json 2>/dev/null | wc -l; }
until_() { for _ in $(seq 1500); do eval "$1" && return; sleep 0.1; done; echo "never true: $1"; exit 1; }
[ "${BASH_SOURCE[0]}" != "$0" ] || "$@"
