# nginx with one page. Hiera supplies the parameters.
class profile::web (String $greeting, Integer $port = 8080) {
  package { 'nginx-light':
    ensure => installed,
  }

  file { '/etc/nginx/conf.d/site.conf':
    content => epp('profile/site.conf.epp', { greeting => $greeting, port => $port }),
    require => Package['nginx-light'],
    notify  => Service['nginx'],
  }

  service { 'nginx':
    ensure => running,
  }
}
