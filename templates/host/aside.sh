# Usage: save|restore ID. Keeps what a container loses when the engine takes it off its networks.
notes=/dev/shm/.dnsb-aside-$2
if [ "$1" = save ]; then
    mkdir -p "$notes" && cd "$notes" || exit
    cp /etc/hosts hosts
    ip -o address show scope global >addresses
    ip -4 route >routes-4
    ip -6 route >routes-6
    # The engine removes an interface by the name that it gave it.
    ip -o link | sed -n 's/^[0-9]*: \([^@:]*\).* alias engine=\([^ \\]*\).*/\1 \2/p' | while read -r name given; do
        ip link set "$name" down && ip link set "$name" name "$given"
    done
    exit
fi

cd "$notes" || exit
# Subnets went with the interface that carried them.
[ ! -e /etc/dnsb-network/setup ] || sh /etc/dnsb-network/setup true
# The engine drops the lines that name other services.
cmp -s hosts /etc/hosts || cat hosts >/etc/hosts
while read -r _ name family address _; do
    # Before Docker 28, eth0 comes back as eth1.
    now=$(ip -o address show to "${address%/*}" | cut -d ' ' -f 2)
    if [ -n "$now" ] && ! ip link show "$name"; then
        ip link set "$now" down && ip link set "$now" name "$name" alias "engine=$now"
        ip link set "$name" up || ip link set "$now" up
    elif [ -z "$now" ] && [ "$family" = inet ]; then
        ip address add "$address" dev "$name"
    elif [ -z "$now" ]; then
        # As at the start, this turns IPv6 on: see images/network_setup.py.
        if [ "$(cat "/proc/sys/net/ipv6/conf/$name/disable_ipv6")" = 1 ]; then
            mtu=$(cat "/sys/class/net/$name/mtu")
            ip link set "$name" mtu 1279 && ip link set "$name" mtu "$mtu"
        fi
        ip address add "$address" dev "$name" nodad
    fi
done <addresses
for family in 4 6; do
    # A route through a gateway needs the route to that gateway first.
    { grep -v ' via ' "routes-$family"; grep ' via ' "routes-$family"; } | while read -r route; do
        ip "-$family" route add $route
    done
done
rm -r "$notes"
