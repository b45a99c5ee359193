# shellcheck shell=bash
# needs: chromium
# threads: Chromium's zygote insists on having one
options=(--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync --user-data-dir=profile)
[ "$UID" != 0 ] || options+=(--no-sandbox)
run timeout 60 chromium "${options[@]}" --dump-dom \
    'data:text/html,<script>document.write(6 * 7)</script>' 2>/dev/null
