# What every node has. The type ini_setting comes from puppetlabs-inifile.
class profile::base {
  ini_setting { 'rack':
    path    => '/etc/site.ini',
    section => 'location',
    setting => 'rack',
    value   => $facts['rack'].lest || { 'unknown' },
  }
}
