#!/bin/sh
# Usage: bare.sh salt|puppet
# Exits with 0 if the program in /program is sound, by what the agent alone says on this new container:
# it has something to apply, both runs succeed and log no error, the second changes nothing, and no unit fails.
set -ex
cd /tmp

salt_run() {
    salt-call --local --retcode-passthrough --file-root=/program/states --pillar-root=/program/pillar \
        --log-level=error --no-color state.apply >out 2>log || { cat out log; exit 1; }
    cat out log
    if grep -Eq '^\[(ERROR|CRITICAL)' log; then exit 1; fi
    grep -Eq '^Total states run: +[1-9]' out
}

puppet_run() {
    status=0
    puppet apply --detailed-exitcodes --color=false --environmentpath=/environments \
        /environments/production/manifests >out 2>&1 || status=$?
    cat out
    if grep -Eq '^Error: | ERROR ' out; then exit 1; fi
    [ $status = "$1" ]
}

if [ "$1" = salt ]; then
    printf 'enable_fqdns_grains: false\nmetadata_server_grains: false\n' >/etc/salt/minion
    salt_run
    salt_run
    if grep -q '^Succeeded: .*changed=' out; then exit 1; fi
else
    mkdir /environments
    ln -s /program /environments/production
    # Each program has something to change on a new host.
    puppet_run 2
    puppet_run 0
fi

if [ -d /run/systemd/system ]; then
    sleep 8
    [ -z "$(systemctl --failed --no-legend)" ]
    if systemctl show --property=NRestarts '*' | grep -q '=[1-9]'; then exit 1; fi
fi
