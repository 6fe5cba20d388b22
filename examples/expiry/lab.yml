# Signatures that have expired for one resolver only. dnsb's last two years, and its clock is three ahead.
#
#   dnsb compare lab.yml www.shop.test
#   dnsb exec lab.yml future date
name: expiry
inet: 10.82.6.0/24
isolated: true

builds:
  root: {image: nsd, ref: std:auth, dnssec: true, behavior: . master shop.test NS shop}
  shop: {image: nsd, ref: std:auth, dnssec: true, behavior: shop.test master www A 192.0.2.80}

  today:  {image: unbound, ref: std:recursor}
  soon:   {image: unbound, ref: std:recursor, clock: +40d}
  future: {image: unbound, ref: std:recursor, clock: +3y}

checks:
  - {dns: www.shop.test A, via: [today, soon], expect: [192.0.2.80], secure: true}
  - {dns: www.shop.test A, via: future, rcode: SERVFAIL}
  - name: only validation fails
    node: future
    run: dig @127.0.0.1 +cd +short www.shop.test | grep -x 192.0.2.80
