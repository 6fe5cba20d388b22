#!/bin/sh
# Starts systemd in a container that has SYS_ADMIN, on a writable view of its own cgroup.
# An image has no host keys, without which sshd would count as a failed unit.
! command -v sshd || ssh-keygen -A
exec unshare --cgroup sh -ec '
    kind=$(stat -fc %T /sys/fs/cgroup)
    umount -R /sys/fs/cgroup
    if [ "$kind" = cgroup2fs ]; then
        mount -t cgroup2 none /sys/fs/cgroup
    else
        mount -t tmpfs none /sys/fs/cgroup
        mkdir /sys/fs/cgroup/systemd
        mount -t cgroup -o none,name=systemd none /sys/fs/cgroup/systemd
    fi
    exec /lib/systemd/systemd'
