# shellcheck shell=bash
cli() { redis-cli -s socket "$@"; }
run redis-server --port 0 --unixsocket socket --appendonly yes --logfile log &
await cli ping
redis-benchmark -s socket -n 20000 -P 16 -t incr,lpush >/dev/null
cli eval 'return redis.call("llen", "mylist")' 0
cli bgsave schedule >/dev/null
await test -e dump.rdb
cli shutdown
wait
