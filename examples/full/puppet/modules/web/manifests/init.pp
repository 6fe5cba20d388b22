# A web server's page.
class web {
  file { '/srv/www':
    ensure => directory,
  }

  file { '/srv/www/index.html':
    content => "Welcome to ${trusted['certname']}\n",
  }
}
