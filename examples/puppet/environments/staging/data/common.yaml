profile::web::greeting: Hello from staging
profile::web::port: 8081
