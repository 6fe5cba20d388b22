# Compiled once before the first fork, for what Ruby and Puppet do only the first time. See warm_up.rb.
define rehearsal_part (Optional[Variant[String[1], Array[Integer]]] $text = undef, Enum['a', 'b'] $kind = 'a') {
  file { "/${title}": ensure => file, content => $text, owner => 'rehearsal', mode => '0644' }
}
class rehearsal {
  ['a', 'b'].each |$name| {
    rehearsal_part { $name: text => inline_template('<%= @name %>'), notify => Service['rehearsal'] }
  }
  case $facts['os']['family'] {
    /^D/, default: { $text = inline_epp('<%= $facts["kernel"] %>') }
  }
  group { 'rehearsal': ensure => present }
  -> user { 'rehearsal': ensure => present }
  -> package { 'rehearsal': ensure => installed }
  -> exec { '/bin/true': unless => '/bin/true' }
  ~> service { 'rehearsal': ensure => running, enable => true }
}
node default { include rehearsal }
