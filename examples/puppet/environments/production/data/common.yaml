profile::web::greeting: Hello from production
