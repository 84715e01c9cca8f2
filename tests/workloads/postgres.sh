# shellcheck shell=bash
# Source this as root. It starts Debian's PostgreSQL on loopback, as `nobody` and in the current folder, and sets $server
# and what its clients need. The server, and the processes in $clients, end with the shell.
PATH=$PATH:/usr/lib/postgresql/15/bin
PGPORT=$(python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])')
export PGHOST=127.0.0.1 PGPORT PGUSER=nobody PGDATABASE=postgres
as_nobody=(setpriv --reuid=65534 --regid=65534 --clear-groups)
chmod 777 .
"${as_nobody[@]}" initdb --no-sync --auth trust data > /dev/null
"${as_nobody[@]}" postgres -D data -h 127.0.0.1 -k "$PWD" -c autovacuum=off 2> log &
server=$!
clients=
trap '[[ -z $clients ]] || kill -KILL $clients; kill -QUIT $server; wait' EXIT
until pg_isready -q; do
    kill -0 $server || exit
    sleep 0.1
done
