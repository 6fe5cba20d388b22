#!/bin/sh
# Salt calls this with a minion's id, and adds the classes to what top.sls gives that minion.
case "$1" in
web-*) echo 'classes: [nginx]' ;;
preview) printf 'classes: [nginx]\nenvironment: dev\n' ;;
db-*) echo 'classes: [database]' ;;
*) echo 'classes: []' ;;
esac
