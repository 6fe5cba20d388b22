# Salt's settings in a lab, by role. A service's `salt.config` is merged over them.
master:
  worker_threads: 2
  # New and renamed state files show at once.
  fileserver_list_cache_time: 0
  # A lab's minions may be told why their pillar failed.
  pillar_safe_render_error: false
  # Neither reverse lookups nor a cloud's metadata service have a place in a lab.
  enable_fqdns_grains: false
  metadata_server_grains: false

minion:
  # Keep trying, and often: a lab's master comes and goes.
  master_tries: -1
  acceptance_wait_time: 1
  retry_dns: 1
  auth_timeout: 10
  random_reauth_delay: 1
  recon_default: 200
  recon_max: 1000
  recon_randomize: false
  enable_fqdns_grains: false
  metadata_server_grains: false

masterless:
  file_client: local
  master_type: disable
  pillar_safe_render_error: false
  fileserver_list_cache_time: 0
  enable_fqdns_grains: false
  metadata_server_grains: false
