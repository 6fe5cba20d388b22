# What every node has.
class common {
  file { '/etc/motd':
    content => "${trusted['certname']} is managed by Puppet\n",
  }
}
