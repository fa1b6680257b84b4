#!/bin/sh
# Remove the service. Its configuration, its recordings and the user that owns them are kept.
set -eu

root=${DESTDIR:+$(realpath -m "$DESTDIR")}
unit=$root/etc/systemd/system/onboard.service

if [ -z "$root" ] && [ "$(id -u)" != 0 ]; then
    echo "error: uninstalling needs root. Run: sudo make uninstall" >&2
    exit 2
fi
if [ -e "$unit" ]; then
    [ -n "$root" ] || systemctl stop onboard
    systemctl ${root:+"--root=$root"} disable onboard.service
fi
rm -f "$unit" "$root/etc/sysusers.d/onboard.conf" \
    "$root/usr/local/bin/onboard" "$root/usr/local/sbin/onboard-check"
rm -rf "$root/opt/onboard" "$root/var/cache/onboard"
[ -n "$root" ] || systemctl daemon-reload

echo "Removed. Kept the configuration in $root/etc/onboard and the flights in $root/var/lib/onboard."
