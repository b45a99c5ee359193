# shellcheck shell=bash
# needs: sqlite3
run sqlite3 data.db 'pragma journal_mode = wal; pragma threads = 4;
    create table t as select value, value * 7919 % 10007 as key from generate_series(1, 300000);
    create index i on t(key); select count(distinct key), sum(value) from t; pragma integrity_check'
