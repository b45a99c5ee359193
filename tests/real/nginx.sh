# shellcheck shell=bash
cat >nginx.conf <<END
pid pid; worker_processes 2; events {}
http { access_log off; client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t;
    uwsgi_temp_path t; scgi_temp_path t; server { listen unix:$PWD/socket; return 200 "one\n"; } }
END
get() { curl -s --unix-socket socket http://localhost/; }
serves() { [ "$(get)" = "$1" ]; }
run nginx -p "$PWD" -c nginx.conf -e log
await serves one
sed -i s/one/two/ nginx.conf
await test -s pid
kill -HUP "$(cat pid)"
await serves two
kill -QUIT "$(cat pid)"
await test ! -e pid
grep -E 'alert|emerg|crit' log || echo "no alerts"
