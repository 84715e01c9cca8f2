#!/bin/sh
# Runs a command with an empty /tmp, in a mount namespace that the caller has made.
# The working folder and the command's installation stay, since either may lie in /tmp.
set -e
program=$(realpath "$(command -v "$1")")
prefix=${program%/*/*}
shift
exec 3< . 4< "$prefix"
mount -t tmpfs tmpfs /tmp
mkdir -p "$PWD" "$prefix"
[ "$prefix" = /tmp ] || mount --no-canonicalize --rbind /proc/self/fd/4 "$prefix"
mount --no-canonicalize --bind /proc/self/fd/3 "$PWD"
cd "$PWD"
exec "$program" "$@" 3<&- 4<&-
