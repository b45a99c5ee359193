# shellcheck shell=bash
PATH=$(printf '%s\n' /usr/lib/postgresql/*/bin | tail -1):$PATH
as_owner=()
[ "$UID" != 0 ] || as_owner=(setpriv --reuid=65534 --regid=65534 --clear-groups)
run "${as_owner[@]}" sh -e <<'END'
initdb -N -A trust data >/dev/null
pg_ctl -s -D data -l log -o "-k $PWD -h '' -F" start
psql -h "$PWD" -At postgres -c 'create table t as select generate_series(1, 500000) as n' \
    -c 'set parallel_setup_cost = 0' -c 'select sum(n) from t' \
    -c 'set statement_timeout = 100' -c 'select pg_sleep(60)' || true
pg_ctl -s -D data stop
END
