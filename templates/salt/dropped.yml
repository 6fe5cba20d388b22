# The modules of Salt 3007 that 3008 lacks, by the name that code calls them. Those that cannot load on Debian are left out.
states: >
  acme alternatives apt artifactory augeas aws_sqs bigip boto3_elasticache boto3_elasticsearch boto3_route53
  boto3_sns boto_apigateway boto_asg boto_cfn boto_cloudfront boto_cloudtrail boto_cloudwatch_alarm
  boto_cloudwatch_event boto_cognitoidentity boto_datapipeline boto_dynamodb boto_ec2 boto_elasticache
  boto_elasticsearch_domain boto_elb boto_elbv2 boto_iam boto_iam_role boto_iot boto_kinesis boto_kms
  boto_lambda boto_lc boto_rds boto_route53 boto_s3 boto_s3_bucket boto_secgroup boto_sns boto_sqs boto_vpc
  bower btrfs buildout cabal ceph chef chronos_job cimc cisconso composer consul cryptdev csf ddns dellchassis
  docker_container docker_image docker_network docker_volume drac dvs elasticsearch elasticsearch_index
  elasticsearch_index_template esxcluster esxdatacenter esxi esxvm ethtool gem github glance_image glassfish
  glusterfs gnomedesktop grafana grafana4_dashboard grafana4_datasource grafana4_org grafana4_user
  grafana_dashboard grafana_datasource heat helm hg icinga2 ifttt incron influxdb08_database influxdb08_user
  influxdb_continuous_query influxdb_database influxdb_retention_policy influxdb_user infoblox_a
  infoblox_cname infoblox_host_record infoblox_range ipmi jboss7 jenkins junos kapacitor kernelpkg keystone
  keystone_domain keystone_endpoint keystone_group keystone_project keystone_role keystone_role_grant
  keystone_service keystone_user keystore kubernetes ldap libcloud_dns libcloud_loadbalancer libcloud_storage
  lvs_server lvs_service lxc lxd lxd_container lxd_image lxd_profile marathon_app memcached modjk modjk_worker
  mongodb_database mongodb_user monit mssql_database mssql_login mssql_role mssql_user msteams mysql_database
  mysql_grants mysql_query mysql_user napalm_yang neutron_network neutron_secgroup neutron_secgroup_rule
  neutron_subnet nexus nfs_export npm nxos openstack_config openvswitch_bridge openvswitch_db openvswitch_port
  opsgenie pagerduty pagerduty_escalation_policy pagerduty_schedule pagerduty_service pagerduty_user panos pbm
  pcs pdbedit pecl powerpath probes pushover pyrax_queues rbenv redis restconf rsync rvm serverdensity_device
  slack smtp snapper solrcloud splunk splunk_search sqlite3 statuspage supervisord svn telemetry_alert
  testinfra tomcat trafficserver tuned vagrant vault vbox_guest victorops virt webutil wordpress xml xmpp
  zabbix_action zabbix_host zabbix_hostgroup zabbix_mediatype zabbix_template zabbix_user zabbix_usergroup
  zabbix_usermacro zabbix_valuemap zenoss zfs zk_concurrency zookeeper zpool
modules: >
  acme apcups aptly augeas aws_sqs bamboohr bigip bluetooth boto3_elasticache boto3_elasticsearch
  boto3_route53 boto3_sns boto_apigateway boto_asg boto_cfn boto_cloudfront boto_cloudtrail boto_cloudwatch
  boto_cloudwatch_event boto_cognitoidentity boto_datapipeline boto_dynamodb boto_ec2 boto_efs
  boto_elasticache boto_elasticsearch_domain boto_elb boto_elbv2 boto_iam boto_iot boto_kinesis boto_kms
  boto_lambda boto_rds boto_route53 boto_s3 boto_s3_bucket boto_secgroup boto_sns boto_sqs boto_ssm boto_vpc
  bower btrfs buildout cabal capirca ceph chassis cimc ciscoconfparse cisconso composer consul
  container_resource cpan csf daemontools datadog ddns django dnsmasq docker dockercompose drac dracr drbd
  elasticsearch esxcluster esxdatacenter esxi esxvm freezer gcp gem genesis github glanceng glassfish
  glusterfs gnome google_chat grafana4 grub guestfs hadoop haproxy heat helm hg hue icinga2 ifttt ilo influxdb
  influxdb08 infoblox inspector introspect ipmi jboss7 jboss7_cli jenkins jira k8s kapacitor kerberos keystone
  keystoneng keystore kubeadm kubernetes ldap ldap3 libcloud_compute libcloud_dns libcloud_loadbalancer
  libcloud_storage lvs lxc lxd mandrill marathon mattermost memcached modjk mongodb monit moosefs mssql
  msteams munin nagios nagios_rpc namecheap_domains namecheap_domains_dns namecheap_domains_ns namecheap_ssl
  namecheap_users netbox netmiko netscaler neutron neutronng nexus nginx nix nova nspawn omapi openscap
  openstack_config openstack_mng openvswitch opsgenie pagerduty pagerduty_util panos pcs pdbedit pecl
  peeringdb postfix powerpath purefa purefb pushbullet pushover qemu_img qemu_nbd rallydev random_org rbenv
  redis restconf riak runit rvm s3 s6 sensehat sensors serverdensity_device servicenow smtp solr solrcloud
  splunk splunk_search statuspage svn swarm swift sysbench telegram telemetry testinfra tomcat trafficserver
  travisci tuned twilio uptime uwsgi varnish vault vbox_guest vboxmanage vcenter victorops virt wordpress xmpp
  zabbix zenoss zfs znc zookeeper zpool
pillar: >
  cmd_yamlex cobbler confidant consul csv digicert django_orm ec2_pillar etcd foreman hg hiera http_json
  http_yaml libvirt makostack mongo mysql nacl netbox neutron pepa pillar_ldap puppet redis rethinkdb s3
  saltclass sqlcipher sqlite3 svn varstack vault venafi virtkey vmware
renderers: >
  aws_kms cheetah dson genshi hjson json5 pass pydsl wempy
